import json
import pickle
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")

import pycocotools.mask
from pycocotools.coco import COCO
from safetensors.torch import save_file
from torchvision.ops import masks_to_boxes

import powerdata
from powerdata import photos, synthetic
from powerdata.geometry.raster import rings_of
from powerdata.geometry.trace import trace
from powerdata.models.instances.rcnn import Detections
from powerdata.models.registry import model_names
from powerdata.options import Edit
from powerdata.shots import Detection
from powerdata.tasks import instances
from powerdata.tasks.instances import InstanceTask, simplified
from powerdata.tasks.loading import load_predictor
from powerdata.tasks.run_record import RunRecord, TrainSettings
from powerdata.training.batches import Batches
from powerdata.training.train import settings_for

TASK, INSTANCE_MODELS = InstanceTask(), model_names("instances")
TINY = {"backbone": "tiny", "size": 128, "rate": 2e-3}
QUICK = ["--backbone", "tiny", "--size", 64, "--steps", 1]

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sites") / "source"
    synthetic.write_worksite(folder, 4, size=(160, 120))
    return folder


@pytest.fixture(scope="module")
def dataset(source):
    """Four scenes, listed for training, which is the one list that a model may be scored on after seeing it."""
    return powerdata.split(source, output=source.parent / "dataset", ratio="1:0:0").dataset


@pytest.fixture(scope="module")
def run(dataset):
    return powerdata.train(dataset, output=dataset.parent / "run", model="ms-rcnn-mirwm", steps=200, **TINY).run


def settings_of(recipe="default", **options):
    return settings_for(TASK, "ms-rcnn-mirwm", False, Edit(TrainSettings, options | {"recipe": recipe}))


@pytest.mark.parametrize("model", INSTANCE_MODELS)
def test_each_model_overfits_a_few_scenes(model, run, dataset, cli):
    if model != "ms-rcnn-mirwm":
        run = powerdata.train(dataset, model=model, steps=200, **TINY).run
    scores = json.loads(cli("eval", run, "--split", "train", "--json").stdout)
    assert min(scores["box_ap50"], scores["mask_ap50"]) > 0.75
    assert min(scores["box_ap"], scores["mask_ap"]) > 0.35
    assert set(scores["per_class"]) == {"Human", "Helmet", "Safety belt", "Seine"}
    assert scores["parameters"] > 0


def test_a_shot_that_was_trained_on_is_refused(run, dataset, cli):
    assert "was trained on 4 shots" in cli("eval", run, dataset, "--split", "all", code=1).stderr


@pytest.mark.parametrize("size", [(5184, 3888), (333, 251)])
def test_predict_answers_in_the_photos_own_pixels(size, run, dataset, cli, tmp_path):
    data = powerdata.open_dataset(dataset)
    shot = next(iter(data.shots.values()))
    (tmp_path / "photo.jpg").write_bytes(photos.encode(cv2.resize(data.pixels(shot), size)))
    cli("predict", run, "photo.jpg", "-o", "out")
    [human] = [
        geometry for shape, geometry in zip(shot.shapes, shot.geometries(), strict=True) if shape.label == "Human"
    ]
    human = shapely.transform(human, lambda points: points * size / (160, 120))
    truth = pycocotools.mask.merge(pycocotools.mask.frPyObjects(rings_of(human), *size[::-1]))

    index = COCO("out/images.json")
    assert (tmp_path / "out" / index.imgs[1]["file_name"]).samefile(tmp_path / "photo.jpg")
    masks, boxes = (index.loadRes(f"out/{kind}_results.json") for kind in ("mask", "box"))
    mask, box = (each.loadAnns(each.getAnnIds(catIds=index.getCatIds(["Human"])))[0] for each in (masks, boxes))
    assert pycocotools.mask.iou([mask["segmentation"]], [truth], [0]).item() > 0.5
    assert pycocotools.mask.iou([box["bbox"]], [pycocotools.mask.toBbox(truth)], [0]).item() > 0.5
    assert mask["score"] < box["score"]
    labels = json.loads((tmp_path / "out/labels/photo.json").read_text())
    assert (labels["imageWidth"], labels["imageHeight"], labels["flags"]["unreviewed"]) == (*size, True)
    assert "Human" in {shape["label"] for shape in labels["shapes"]}
    assert (tmp_path / "out/overlays/photo.jpg").is_file()


def test_no_array_of_the_photos_size_is_made_for_an_object(run, dataset, tmp_path):
    data, predictor = powerdata.open_dataset(dataset), load_predictor(run)
    pixels = cv2.resize(data.pixels(next(iter(data.shots.values()))), (5184, 3888))
    tracemalloc.start()
    with torch.profiler.profile(profile_memory=True) as profile, predictor.outputs(tmp_path) as predict:
        found, _, record = predict(pixels)
        record("photo", "photo.jpg")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert len(found) >= 2
    assert max(peak, *(event.self_cpu_memory_usage for event in profile.events())) < 5184 * 3888 / 2


@pytest.mark.parametrize("size", [(1, 1), (700, 3), (3, 700)])
def test_a_sliver_of_a_photo_is_no_trouble(size, run):
    found = load_predictor(run).detect(np.zeros((*size[::-1], 3), np.uint8))
    assert all(shapely.box(0, 0, *size).covers(each.geometry) for each in found)


def labelled_square(folder, name, shapes):
    """Write a dark photo on which the one Human is white, and that has `shapes` as further labels."""
    pixels = np.zeros((150, 200, 3), np.uint8)
    pixels[30:100, 20:70] = 255
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.png").write_bytes(photos.encode(pixels, ".png"))
    boxes = {"Human": [[20, 30], [70, 100]], **shapes}
    drawn = [{"label": label, "shape_type": "rectangle", "points": points} for label, points in boxes.items()]
    document = {"imagePath": f"{name}.png", "imageWidth": 200, "imageHeight": 150, "shapes": drawn}
    (folder / f"{name}.json").write_text(json.dumps(document))


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_labels_move_with_the_pixels(recipe, tmp_path):
    labelled_square(tmp_path / "source", "a", {"void": [[120, 0], [200, 150]]})
    data = powerdata.open_dataset(powerdata.convert(tmp_path / "source", output=tmp_path / "dataset").dataset)
    examples = TASK.examples(
        data, data.coco(), RunRecord(settings=settings_of(recipe, size=256), classes=TASK.classes(data))
    )
    images, truths = examples.batch([0] * 12, np.random.default_rng(0))
    for image, truth in zip(images, truths, strict=True):
        [mask], white = truth.masks.bool(), image[0] > 160
        assert (mask & white).sum() / (mask | white).sum() > 0.93
        assert mask.sum() == (truth.boxes[0, 2:] - truth.boxes[0, :2]).prod()
        assert truth.ignored.any() and not (truth.ignored & white).any()
    assert len({tuple(truth.boxes[0].tolist()) for truth in truths}) == (2 if recipe == "paper" else 12)


@pytest.mark.parametrize("tiles", [{}, {"tile": 64, "overlap": 24}, {"tile": 256}])
def test_overlapping_and_padded_tiles_count_an_object_once_and_void_never(tiles, run, tmp_path, monkeypatch):
    labelled_square(tmp_path / "source", "a", {"void": [[120, 0], [200, 150]]})
    powerdata.convert(tmp_path / "source", output=tmp_path / "dataset")
    if tiles:
        powerdata.tile(tmp_path / "dataset", size=tiles["tile"], overlap=tiles.get("overlap"))
    boxes = {0.9: (130, 10, 180, 90), 0.8: (20, 30, 70, 100)}
    found = [Detection("Human", score, shapely.box(*box)) for score, box in boxes.items()]
    monkeypatch.setattr(instances, "detect_instances", lambda *_: found)
    [result] = powerdata.evaluate(run, tmp_path / "dataset", split="all").runs
    assert (result.scores["box_ap"], result.scores["mask_ap"]) == pytest.approx((1, 1))


def find_white(images):
    """Stand in for a network that has learnt `labelled_square` perfectly."""
    white = images[:, 0] > 127
    boxes = masks_to_boxes(white[white.flatten(1).any(dim=1)]) + torch.tensor([0, 0, 1, 1])
    ones = torch.ones(len(boxes))
    return [Detections(boxes, ones.long(), ones, torch.ones(len(boxes), 28, 28), ones)]


def test_a_model_that_learnt_from_tiles_finds_an_object_across_them_whole(tmp_path):
    labelled_square(tmp_path / "source", "a", {})
    powerdata.tile(tmp_path / "source", output=tmp_path / "dataset", size=64)
    predictor = load_predictor(powerdata.train(tmp_path / "dataset", output=tmp_path / "run", steps=2, **TINY).run)
    predictor.network.detect = find_white
    [found] = predictor.detect(photos.read_photo(tmp_path / "source/a.png"))
    assert found.geometry.equals(shapely.box(20, 30, 70, 100))


def test_draws_differ_by_epoch_and_not_by_the_worker_that_makes_them(dataset):
    data, settings = powerdata.open_dataset(dataset), settings_of(size=64, batch=4)
    batches = Batches(
        TASK.examples(data, data.coco(), RunRecord(settings=settings, classes=TASK.classes(data))), settings
    )
    epochs = [batches[step][0] for step in (0, 1)]
    # A worker gets a pickled copy, and makes only some of the steps.
    assert torch.equal(pickle.loads(pickle.dumps(batches))[1][0], epochs[1])
    assert not any(torch.equal(first, second) for first in epochs[0] for second in epochs[1])


def test_the_papers_recipe_is_one_option_away():
    paper = settings_of("paper")
    assert (paper.optimiser, paper.rate, paper.weight_decay, paper.batch) == ("sgd", 2e-4, 1e-4, 2)
    assert (paper.steps, paper.backbone, paper.schedule, paper.clip) == (100_000, "resnet50", "constant", None)


@pytest.mark.parametrize("backbone", ["resnet50", "resnet101"])
def test_the_deeper_backbones_give_a_loss(backbone, dataset):
    data, settings = powerdata.open_dataset(dataset), settings_of("paper", backbone=backbone, weights="none", size=64)
    classes = TASK.classes(data)
    batch = TASK.examples(data, data.coco(), RunRecord(settings=settings, classes=classes)).batch(
        [0, 1], np.random.default_rng(0)
    )
    with torch.no_grad():
        assert TASK.loss(TASK.network(settings, classes, pretrained=True), batch, settings).isfinite()


@pytest.mark.parametrize(("name", "save"), [("start.safetensors", save_file), ("start.pth", torch.save)])
def test_a_backbone_starts_from_a_file(name, save, tmp_path):
    tensors = timm.create_model("resnet18").state_dict()
    save(tensors, tmp_path / name)
    network = TASK.network(settings_of(weights=tmp_path / name), ["Human"], pretrained=True)
    assert all(torch.equal(value, tensors[key]) for key, value in network.backbone.body.state_dict().items())


def test_weights_that_cannot_be_used_are_refused_and_leave_no_run(dataset, cli, tmp_path, monkeypatch):
    save_file(timm.create_model("resnet34").state_dict(), "other.safetensors")
    torch.save([1, 2], "list.pth")
    for name in ("text.pth", "text.safetensors"):
        (tmp_path / name).write_text("not weights")
    create = timm.create_model

    def offline(name, pretrained=False, **options):
        if pretrained:
            raise ConnectionError
        return create(name, **options)

    monkeypatch.setattr(timm, "create_model", offline)
    for weights, cause in {
        "other.safetensors": "not weights of resnet18",
        "list.pth": "not a file of weights",
        "text.pth": "not a file of weights",
        "text.safetensors": "not a file of weights",
        "gone.pth": "no such file",
        "imagenet": "could not be downloaded",
    }.items():
        assert cause in cli("train", dataset, "--weights", weights, "-o", "run", code=1).stderr
    assert not (tmp_path / "run").exists()


def test_the_papers_protocol_runs_from_the_documented_commands(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("powerdata.inference.evaluate.milliseconds", lambda *_: 1.0)
    synthetic.write_worksite(tmp_path / "photos", 10, size=(320, 240))
    cli("resize", "photos", "-o", "site", "--size", 1024, "--fit", "keep")
    cli("clean", "site", "--apply", "--strict")
    cli("build", "site", "--ratio", "80:19:1", "--copies", 0, "--mosaic", 8, "--min-visible", 1, "--folds", 5)
    for model in INSTANCE_MODELS:
        cli("train", "site", "--recipe", "paper", "--fold", "all", "--model", model, "-o", model, *QUICK)
    data = powerdata.open_dataset("site")
    assert len(data.coco("train").images) == 9 * sum(place.split == "train" for place in data.assignments.values())
    rows = cli("eval", *INSTANCE_MODELS, "--worst", 0).stdout.splitlines()[1:4]
    assert [row.split()[0] for row in rows] == list(INSTANCE_MODELS)
    assert all("val of 5 folds" in row and row.count("+-") == 4 for row in rows)


def test_validate_picks_an_instance_model_and_ranks_planted_mistakes_first(cli, tmp_path):
    synthetic.write_worksite(tmp_path / "sites", 40, size=(160, 120), format="labelme")
    planted = {}
    for path, kind in zip(
        sorted(tmp_path.glob("sites/*.json"))[::13], ["missing", "wrong class", "spurious"], strict=False
    ):
        document = json.loads(path.read_text())
        [human] = [shape for shape in document["shapes"] if shape["label"] == "Human"]
        if kind == "missing":
            document["shapes"].remove(human)
        elif kind == "wrong class":
            human["label"] = "Seine"
        else:
            document["shapes"].append(human | {"points": [[2, 2], [22, 2], [22, 40], [2, 40]]})
        path.write_text(json.dumps(document))
        planted[path.stem] = kind
    options = ["--backbone", "tiny", "--size", 128, "--steps", 150, "--rate", 2e-3]
    result = json.loads(cli("validate", "sites", *options, "--json").stdout)
    assert (result["model"], len(result["suspects"])) == ("ms-rcnn-mirwm", 40)
    assert planted.items() <= {each["shot"]: each["kind"] for each in result["suspects"][:8]}.items()


def test_a_pre_label_has_few_vertices_and_keeps_the_objects_form():
    mask = np.zeros((400, 600), np.uint8)
    cv2.circle(mask, (150, 150), 100, 1, -1)
    cv2.circle(mask, (150, 150), 40, 0, -1)
    cv2.line(mask, (300, 20), (580, 380), 1, 7)
    mask[100:102, 90:92], mask[390:393, 10:13] = 0, 1
    outline = trace(mask)
    few = simplified(Detection("tower", 0.9, outline)).geometry
    assert sorted(len(part.interiors) for part in few.geoms) == [0, 1]
    assert shapely.get_num_coordinates(few) < 50 < shapely.get_num_coordinates(outline) / 20
    assert all((part & outline).area > 0.85 * part.area for part in few.geoms) and few.area > 0.85 * outline.area


def test_prelabel_with_an_instance_run_gives_the_polygons_that_predict_gives(cli, run, dataset):
    data = powerdata.open_dataset(dataset)
    Path("photo.jpg").write_bytes(data.photo_bytes(data[0]))
    assert "its own class" in cli("prelabel", "photo.jpg", "--model", run, "--class", "wire", code=2).stderr
    cli("prelabel", "photo.jpg", "--model", run)
    cli("predict", run, "photo.jpg", "-o", "out")
    beside, predicted = (
        json.loads(Path(name).read_bytes())["shapes"] for name in ("photo.json", "out/labels/photo.json")
    )
    assert beside == predicted and ("Human", "polygon") in {(each["label"], each["shape_type"]) for each in beside}
