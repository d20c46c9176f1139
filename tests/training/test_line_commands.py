import json
import shutil
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from line_scenes import QUICK, box, photo_of, wire, write_shot, write_shots
from msgspec.structs import replace

import powerdata
from powerdata.photos import encode, read_photo
from powerdata.store.suspects import read_suspects
from powerdata.store.verdicts import Verdict, write_verdicts

torch = pytest.importorskip("torch")

from powerdata.tasks.lines.task import LineTask
from powerdata.tasks.loading import load_predictor
from powerdata.tasks.run_record import RunRecord, read_run
from powerdata.tasks.weights import read_tensors
from powerdata.training import launch, loop
from powerdata.training.batches import Batches
from powerdata.training.validate import halves_of

FLAGS = [f"--{name}={value}" for name, value in QUICK.items()]

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    home = tmp_path_factory.mktemp("lines")
    options = {"tile": 128, "ratio": "4:1:1", "folds": 2, "group_by": "shot", "workers": 1}
    return Path(powerdata.build(write_shots(home / "source", 12), output=home / "dataset", **options).dataset)


@pytest.fixture(scope="module")
def run(dataset):
    return powerdata.train(dataset, output=dataset.parent / "run", steps=120, **QUICK).run


@pytest.fixture
def own(run, tmp_path):
    """A copy of the sources, the dataset and the run, in the folder where `cli` runs."""
    shutil.copytree(run.parent, tmp_path, dirs_exist_ok=True)
    return tmp_path


def printed(result):
    return json.loads(result.stdout)


def test_a_run_folder_holds_weights_settings_fingerprint_and_curves(run, dataset):
    names = {path.name for path in run.iterdir() if path.is_file() and not path.name.startswith(".")}
    assert names == {"run.json", "weights.safetensors", "curves.csv", "curves.svg"}
    stored = read_run(run)
    assert (stored.settings.model, stored.steps, stored.finished) == ("lite", 120, True)
    assert stored.fingerprint == powerdata.open_dataset(dataset).fingerprint
    curve = np.genfromtxt(run / "curves.csv", delimiter=",", names=True)
    assert curve["loss"][-20:].mean() < curve["loss"][:3].mean() * 0.7
    assert curve["val_iou"][-1] == pytest.approx(stored.validation["iou"], abs=1e-4)
    assert len(ElementTree.parse(run / "curves.svg").findall(".//{*}polyline")) == 2


def test_the_loss_halves_from_random_weights(dataset, tmp_path):
    run = powerdata.train(dataset, output=tmp_path / "run", steps=120, weights="none", **QUICK).run
    curve = np.genfromtxt(run / "curves.csv", delimiter=",", names=True)
    assert curve["loss"][-1] < curve["loss"][0] / 2


def test_eval_scores_the_test_list_and_draws_the_worst(cli, run, dataset):
    result = printed(cli("eval", run, "--json"))
    assert result["iou"] > 0.7
    assert result["f1"] == pytest.approx(2 * result["iou"] / (1 + result["iou"]))
    assert (result["split"], result["shots"], result["fingerprint"]) == ("test", 2, read_run(run).fingerprint)
    assert result["parameters"] > 0 and result["milliseconds"] > 0
    assert read_photo(Path(result["worst"][0]["picture"])).shape == (120, 320, 3)


def test_folds_give_a_mean_and_runs_give_one_table(cli, run, dataset):
    trained = printed(cli("train", dataset, "--fold", "all", "--steps", 30, *FLAGS, "-o", "folds", "--json"))
    ious = [each["validation"]["iou"] for each in trained["runs"]]
    assert (trained["mean"]["iou"], trained["deviation"]["iou"]) == pytest.approx((np.mean(ious), np.std(ious, ddof=1)))
    assert printed(cli("eval", "folds", "--worst", 0, "--json"))["iou"] == pytest.approx(np.mean(ious))
    header, first, second, starter = cli(
        "eval", run, "folds", dataset, "--split", "test", "--worst", 0
    ).stdout.splitlines()
    assert "completeness" in header and "+-" not in first and "+-" in second and "starter" in starter


def test_a_shot_that_was_trained_on_is_refused_after_a_new_split_or_under_a_new_name(cli, own):
    cli("split", "dataset", "--ratio", "1:0:5")
    assert "was trained on" in cli("eval", "run", code=1).stderr
    shutil.copytree("source", "elsewhere/renamed")
    cli("convert", "elsewhere", "-o", "copy")
    assert "was trained on 8 shots" in cli("eval", "run", "copy", "--split", "all", code=1).stderr


def test_another_dataset_is_scored_whole_under_its_own_fingerprint(cli, run, tmp_path):
    cli("resize", write_shots(tmp_path / "new", 3, seed=50), "--size", 96, "-o", "other")
    result = printed(cli("eval", run, "other", "--split", "all", "--worst", 0, "--json"))
    assert result["shots"] == 3 and result["iou"] > 0.6
    assert result["fingerprint"] == powerdata.open_dataset("other").fingerprint != result["trained_fingerprint"]


def test_draws_differ_by_epoch_and_not_by_the_number_of_workers(dataset):
    data = powerdata.open_dataset(dataset)
    coco, settings = data.coco("test"), LineTask().settings("lite", paper=False, gpu=False)
    settings = type(settings)(model="lite", rate=1, batch=len(coco.images), size=64)
    batches = Batches(LineTask().examples(data, coco, RunRecord(settings=settings, classes=["cable"])), settings)
    alone, shared = ([next(stream)[0] for _ in range(2)] for stream in (batches.stream(0, 0), batches.stream(0, 2)))
    assert all(map(torch.equal, alone, shared))
    assert not any(torch.equal(first, second) for first in alone[0] for second in alone[1])


def test_an_interrupted_run_resumes_to_the_same_weights(cli, dataset, monkeypatch):
    command = "train", dataset, "--steps", 10, *FLAGS
    cli(*command, "-o", "whole")
    learn = loop.Training._learn

    def interrupted(training, *arguments):
        if training.step == 6:
            training._save(training.folder / "checkpoint.safetensors")
            raise KeyboardInterrupt
        return learn(training, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(loop.Training, "_learn", interrupted)
        cli(*command, code=1)
    assert "has not finished" in cli("eval", "runs/lite", code=1).stderr
    assert "Resuming at step 6" in cli(*command).stderr
    whole, resumed = (read_tensors(Path(folder, "weights.safetensors")) for folder in ("whole", "runs/lite"))
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
    assert "runs/lite-2" in cli(*command).stdout.replace("\\", "/")


def test_a_killed_process_leaves_a_run_that_resumes(cli, dataset):
    script = (
        "import sys, powerdata, powerdata.training.loop as loop; loop.CHECKPOINT_SECONDS = 0;"
        "powerdata.train(sys.argv[1], output='run', steps=25, batch=8, size=64)"
    )
    with subprocess.Popen([sys.executable, "-c", script, dataset]) as process:
        while process.poll() is None and not Path("run/checkpoint.safetensors").exists():
            time.sleep(0.01)
        process.kill()
    assert "Resuming" in cli("train", dataset, "-o", "run", "--steps", 25, *FLAGS).stderr
    assert read_run(Path("run")).steps == 25


def test_minutes_drive_the_schedule_and_bound_all_folds(dataset, tmp_path, monkeypatch):
    now, learn = [0.0], loop.Training._learn

    def slow(training, *arguments):
        now[0] += 4
        return learn(training, *arguments)

    monkeypatch.setattr(loop.Training, "_learn", slow)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(launch, "seconds_per_image", lambda *_: 0.01)
    powerdata.train(dataset, output=tmp_path / "run", fold="all", minutes=2, **QUICK)
    assert 110 <= now[0] <= 120
    rates = np.genfromtxt(tmp_path / "run/fold2/curves.csv", delimiter=",", names=True)["rate"]
    assert rates[-1] < rates.max() / 10


def test_two_processes_on_the_cpu_share_an_epoch(cli, dataset):
    images = len(powerdata.open_dataset(dataset).coco("train").images)
    result = printed(cli("train", dataset, "--processes", 2, "--device", "cpu", "--epochs", 8, *FLAGS, "--json"))
    assert result["runs"][0]["steps"] == 8 * images / 16
    assert result["mean"]["iou"] > 0.3


def test_the_papers_recipe_is_one_option_and_an_unsplit_dataset_trains(cli, dataset):
    cli("convert", dataset.parent / "source", "-o", "unsplit")
    result = cli("train", "unsplit", "--recipe", "paper", "--size", 64, "--steps", 2, "-o", "run")
    assert "not split" in result.stderr and "Next: powerdata predict" in result.stdout
    run = read_run(Path("run"))
    assert (run.settings.rate, run.settings.batch, run.settings.loss, run.validation) == (1e-4, 4, "hybrid", {})
    assert LineTask().settings("gunets", paper=True, gpu=False).epochs == 80


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["train", "--model", "unet"], 2, "Choose from lite"),
        (["train", "--size", 100], 2, "multiple of 32"),
        (["train", "--size", 5], 2, "--size"),
        (["train", "--minutes", "nan"], 2, "--minutes"),
        (["train", "--backbone", "resnet50"], 2, "lite has no option --backbone"),
        (["train", "--weights", "imagenet"], 2, "lite takes --weights starter or none"),
        (["train", "--model", "gunets", "--weights", "starter"], 2, "gunets takes --weights none"),
        (["train", "--fold", "first"], 2, "--fold"),
        (["train", "--fold", 3], 1, "only 2 folds"),
        (["train", "--device", "tpu"], 2, "no device"),
        (["train", "--device", "cuda:99"], 1, "no such GPU"),
        (["train", "-o", "source"], 1, "not a run"),
        (["train", "-o", "run", "--steps", 7, *FLAGS], 1, "steps 120, not 7"),
        (["train", "source"], 1, "not a dataset"),
        (["eval", "source"], 1, "not a run"),
        (["eval", "run", "source"], 1, "powerdata convert"),
        (["eval", "run", "--split", "tests"], 1, "no list"),
        (["predict", "run"], 2, "name the photos"),
        (["predict", "run", "absent"], 1, "no such file"),
        (["predict", "run", "source", "-o", "source"], 1, "not empty"),
        (["predict", "run", "--onnx", "run/run.json"], 1, "exists already"),
        (["validate", "dataset", "-o", "other"], 2, "dataset already"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(cli, own, arguments, code, words):
    before = {path: path.stat().st_mtime_ns for path in own.rglob("*")}
    assert words in cli(*arguments, code=code).stderr
    assert {path: path.stat().st_mtime_ns for path in own.rglob("*")} == before


def test_a_damaged_or_newer_run_is_refused(cli, own):
    Path("run/weights.safetensors").write_bytes(b"\x80\x04 a pickle")
    assert "damaged" in cli("eval", "run", code=1).stderr
    Path("run/run.json").write_text(json.dumps({"format_version": 99}))
    assert "Upgrade" in cli("eval", "run", code=1).stderr


def test_a_loss_that_is_not_finite_stops_the_training(cli, dataset, monkeypatch):
    monkeypatch.setattr(LineTask, "loss", lambda *_: torch.tensor(float("nan")))
    assert "became nan at step 1" in cli("train", dataset, *FLAGS, code=1).stderr


def test_a_line_model_needs_a_line_class(cli, tmp_path):
    write_shot(tmp_path / "site" / "a", [], labels=[box(10, 10, 50, 50, "Human")])
    cli("convert", "site")
    assert "no line class" in cli("train", "--model", "lite", code=1).stderr


def test_predict_writes_masks_overlays_and_prelabels_that_count_once_reviewed(cli, run):
    Path("new/线路 3").mkdir(parents=True)
    Path("new/线路 3/塔.01.png").write_bytes(encode(photo_of([wire((0, 30), (2101, 170))], (2101, 203)), ".png"))
    assert printed(cli("predict", run, "new", "-o", "out", "--json"))["objects"] == 1
    assert read_photo(Path("out/masks/线路 3/塔.01.png")).shape == (203, 2101, 3)
    assert Path("out/overlays/线路 3/塔.01.jpg").exists()
    label = Path("out/labels/线路 3/塔.01.json")
    document = json.loads(label.read_bytes())
    [shape] = document["shapes"]
    assert document["flags"] == {"unreviewed": True} and "model-labelled" in shape["description"]
    assert np.ptp(shape["points"], axis=0)[0] > 2090 and (shape["shape_type"], len(shape["points"])) == ("linestrip", 2)
    cli("convert", "out/labels", "-o", "early", code=1)

    label.write_text(json.dumps(document | {"flags": {"unreviewed": False}}))
    reviewed = label.read_bytes()
    assert printed(cli("predict", run, "new", "-o", "out", "--json"))["labels_kept"] == 1
    assert label.read_bytes() == reviewed
    cli("convert", "out/labels", "-o", "late")
    assert len(powerdata.open_dataset("late").coco().annotations) == 1


def test_predict_keeps_photos_of_one_name_apart_and_goes_on_past_a_damaged_one(cli, run):
    for day in ("day1", "day2"):
        Path(day).mkdir()
        Path(day, "DJI_0001.jpg").write_bytes(encode(photo_of([], (40, 30))))
    Path("day1/DJI_0000.jpg").write_bytes(Path("day1/DJI_0001.jpg").read_bytes()[:700])
    assert "DJI_0000.jpg" in cli("predict", run, "day1", "day2", code=1).stderr
    assert sorted(path.name for path in Path("predictions/masks").glob("*.png")) == ["DJI_0001-2.png", "DJI_0001.png"]
    cli("predict", run, "day2", "-o", "twice")
    assert printed(cli("predict", run, "day1/DJI_0001.jpg", "-o", "twice", "--json"))["labels_kept"] == 0
    assert len(list(Path("twice/labels").glob("*.json"))) == 2


def test_predict_on_a_dataset_takes_its_unlabelled_photos(cli, own):
    Path("source/new.png").write_bytes(encode(photo_of([], (40, 30)), ".png"))
    cli("build", "dataset")
    assert printed(cli("predict", "run", "dataset", "--json"))["photos"] == 1


def test_memory_does_not_grow_with_the_number_of_photos(run, tmp_path):
    peaks = []
    for count in (2, 2, 30):
        photos = write_shots(tmp_path / f"photos{len(peaks)}", count)
        tracemalloc.start()
        powerdata.predict(run, photos, output=tmp_path / f"out{len(peaks)}")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 3 * 160 * 120 * 3


def test_onnx_runtime_gives_pytorchs_masks_at_any_size(cli, run):
    runtime = pytest.importorskip("onnxruntime")
    cli("predict", run, "--onnx", "model.onnx")
    session, predictor = runtime.InferenceSession("model.onnx"), load_predictor(run, "cpu")
    predictor.run.settings = replace(predictor.run.settings, mixed_precision=False)
    for size in [(160, 128), (333, 71), (20, 20)]:
        pixels = photo_of([wire((0, 5), size)], size)
        [[chances]], expected = session.run(None, {"pixels": pixels[None]}), predictor.line_map(pixels).seen
        assert np.allclose(chances, expected, atol=1e-4)
        assert (expected > 0.5).any() and np.array_equal(chances > 0.5, expected > 0.5)
    assert b"lite.py" not in Path("model.onnx").read_bytes()


def test_validate_points_at_missing_shifted_and_spurious_labels(cli, tmp_path):
    source, cable = write_shots(tmp_path / "source", 21), wire((0, 30), (160, 40))
    write_shot(source / "missing", [cable], labels=[], seed=100)
    write_shot(source / "shifted", [cable], labels=[wire((0, 45), (160, 55))], seed=101)
    write_shot(source / "spurious", [cable], labels=[cable, wire((0, 100), (160, 100))], seed=102)
    result = printed(cli("validate", source, "--steps", 100, *FLAGS, "--json"))
    assert len(result["suspects"]) == 24 and result["iou"] > 0.6
    assert {(each["shot"], each["kind"]) for each in result["suspects"][:3]} == {
        (kind, kind) for kind in ("missing", "shifted", "spurious")
    }
    assert [each.shot for each in read_suspects(Path("dataset"))] == [each["shot"] for each in result["suspects"]]
    assert "Look at these labels first" in cli("validate", "--steps", 40, *FLAGS).stdout


def test_a_model_that_learnt_nothing_judges_nothing(cli, own):
    assert "cannot judge 12 of the shots" in cli("validate", "--steps", 1, "--weights", "none", *FLAGS).stdout
    assert read_suspects(Path("dataset")) == []


def test_a_verdict_counts_before_the_next_build(cli, own):
    data = powerdata.open_dataset()
    shot = data.shots[data.coco("train").images[0].shots[0]]
    write_verdicts(data.root, [Verdict(shot.photo.digest, "reject", shot.id)])
    cli("train", "--steps", 1, *FLAGS, "-o", "new")
    assert set(read_run(Path("run")).trained_on) - set(read_run(Path("new")).trained_on) == {shot.photo.digest}
    assert len(printed(cli("validate", "--steps", 1, *FLAGS, "--json"))["suspects"]) == 11


def test_a_moved_run_is_scored_only_on_its_own_dataset(cli, own):
    Path("far").mkdir()
    shutil.move("run", "far")
    cli("eval", "far/run", "--worst", 0)
    cli("tile", "dataset", "--size", 96)
    assert "no longer at" in cli("eval", "far/run", code=1).stderr


def test_a_deleted_image_names_the_cure(cli, own):
    data = powerdata.open_dataset()
    data.image_path(data.coco("train").images[0]).unlink()
    assert "powerdata build" in cli("train", code=1).stderr


def test_predict_keeps_an_edited_mask_and_never_mixes_models(cli, own):
    cli("predict", "run", "source/shot0.png")
    Path("predictions/masks/shot0.png").write_bytes(b"edited")
    assert "kept as it is" in cli("predict", "run", "source/shot0.png").stderr
    assert Path("predictions/masks/shot0.png").read_bytes() == b"edited"
    cli("train", "--steps", 1, *FLAGS, "-o", "new")
    assert "another model" in cli("predict", "new", "source/shot0.png", code=1).stderr


def test_an_instance_model_keeps_earlier_results_and_needs_a_class_it_knows(cli, own):
    cli("train", "--model", "mask-rcnn", "--backbone", "tiny", "--size", 64, "--steps", 1, "-o", "boxes")
    for photo in ("shot0.png", "shot1.png"):
        cli("predict", "boxes", Path("source", photo))
    assert "shot0" in Path("predictions/images.json").read_text()
    assert "shot1" in Path("predictions/results-2/images.json").read_text()
    cli("build", "dataset", "--rename", "cable=rope")
    assert "none of the classes" in cli("eval", "boxes", code=1).stderr


def test_validate_keeps_groups_whole_and_needs_two_photos(cli, tmp_path):
    for number, clip in enumerate("abcd"):
        write_shots(tmp_path / "source" / clip, 3, seed=3 * number)
    cli("split", "source", "--group-by", "folder")
    data = powerdata.open_dataset()
    first, second = ({shot[0] for shot in half} for half in halves_of(data, data.coco(), 0))
    assert len(first) == len(second) == 2 and not first & second
    cli("convert", write_shots(tmp_path / "one", 1), "-o", "tiny")
    assert "two different labelled photos" in cli("validate", "tiny", code=1).stderr


def test_validate_stops_at_an_error_of_check(cli, own):
    next(Path("dataset/images").iterdir()).write_bytes(b"not a picture")
    assert "Nothing was trained" in cli("validate", code=1).stderr
