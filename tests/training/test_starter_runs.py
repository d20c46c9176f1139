import json
from pathlib import Path

import numpy as np
import pytest
from line_scenes import QUICK, photo_of, wire, write_shot, write_shots
from msgspec.structs import replace

import powerdata
from powerdata.cables.starter import starter_probabilities
from powerdata.photos import encode, read_photo

torch = pytest.importorskip("torch")

from powerdata.tasks.lines.task import LineTask
from powerdata.tasks.loading import load_predictor
from powerdata.tasks.run_record import RunRecord, read_run
from powerdata.tasks.side_by_side import side_by_side

pytestmark = pytest.mark.usefixtures("one_thread")
WIDE = (3001, 150)


def converted(folder):
    return powerdata.open_dataset(powerdata.convert(folder / "in", output=folder / "dataset").dataset)


def fitted(folder, **choices):
    dataset, task = converted(folder), LineTask()
    settings = task.settings(**{"model": "lite", "paper": False, "gpu": False} | choices)
    run = task.fitted(dataset, dataset.coco(), RunRecord(settings=settings, classes=["cable"]))
    return run.format_version, run.shrink, run.only_cables


@pytest.fixture(scope="module")
def wide_run(tmp_path_factory):
    home = tmp_path_factory.mktemp("wide")
    write_shot(home / "in/a", [wire((0, 40), (WIDE[0], 110), width=10)], WIDE)
    return powerdata.train(converted(home).root, output=home / "run", steps=2, **QUICK).run


def test_lite_starts_as_the_starter_that_prelabels():
    pixels, settings = (
        photo_of([wire((0, 20), (160, 90))], (160, 120)),
        LineTask().settings("lite", paper=False, gpu=False),
    )
    network = LineTask().network(settings, ["cable"], pretrained=True)
    predictor = LineTask().predictor(RunRecord(settings=settings, classes=["cable"]), network, torch.device("cpu"))
    ours, theirs = predictor.line_map(pixels), starter_probabilities(pixels)
    assert (theirs > 0.5).sum() > 500 and np.abs(ours.seen - theirs).max() < 0.05


@pytest.mark.parametrize(
    ("size", "width", "shrink"), [(WIDE, 8, 2), (WIDE, 2, 1), ((2000, 150), 8, 1), ((8000, 90), 5, 3)]
)
def test_large_photos_are_shrunk_only_as_far_as_their_cables_stay_resolved(tmp_path, size, width, shrink):
    write_shot(tmp_path / "in/a", [], size, labels=[wire((0, 20), (size[0], 70), width=width)])
    assert fitted(tmp_path) == (2, shrink, True)


def test_labels_that_do_not_trace_as_cables_keep_their_masks_unfiltered(tmp_path):
    write_shot(tmp_path / "in/a", [], (800, 600), labels=[wire((x, 300), (x + 20, 330)) for x in range(100, 700, 100)])
    assert fitted(tmp_path) == (2, 1, False)


@pytest.mark.parametrize("choices", [{"weights": "none"}, {"paper": True}, {"model": "gunets"}])
def test_other_trainings_start_from_nothing_and_predict_plainly(tmp_path, choices):
    write_shot(tmp_path / "in/a", [], WIDE, labels=[wire((0, 20), (WIDE[0], 70), width=8)])
    assert fitted(tmp_path, **choices) == (1, 1, False)
    assert LineTask().settings(**{"model": "lite", "paper": False, "gpu": False} | choices).weights == "none"


def test_a_scoring_keeps_what_was_found_in_its_worst_shots(tmp_path, wide_run):
    cables = [wire((0, y), (WIDE[0], y + 20), width=8) for y in (20, 60, 100)]
    for unlabelled in (1, 2, 0):
        write_shot(tmp_path / f"in/{unlabelled}", cables, WIDE, labels=cables[unlabelled:])
    dataset, predictor = converted(tmp_path), load_predictor(wide_run, "cpu")
    kept = predictor.score(dataset, dataset.coco(), keep=2).detections
    assert kept == {name: predictor.detect(dataset.pixels(dataset[name])) for name in ("1", "2")}
    assert all(kept.values())


def test_eval_shows_what_the_labels_added_to_the_starter(cli, tmp_path):
    cli("split", write_shots(tmp_path / "in", 4), "--ratio", "1:0:1", "--group-by", "shot")
    for weights in ("starter", "none"):
        powerdata.train(output=weights, steps=1, weights=weights, **QUICK)
    started, blank = json.loads(cli("eval", "starter", "none", "--worst", 0, "--json").stdout)["runs"]
    assert started["starter"] == blank["starter"]
    assert started["iou"] == pytest.approx(started["starter"]["iou"], abs=0.05)
    assert blank["iou"] < 0.1 < 0.6 < started["iou"]


def test_a_run_of_an_earlier_version_counts_as_one_from_random_weights(cli, tmp_path):
    write_shots(tmp_path / "in", 1)
    command = "train", converted(tmp_path).root, "-o", "run", "--steps", 1, "--size", 64
    cli(*command, "--weights", "none")
    record = json.loads(Path("run/run.json").read_text())
    record["settings"]["weights"] = None
    Path("run/run.json").write_text(json.dumps(record))
    assert "finished already" in cli(*command, "--weights", "none").stderr
    assert "weights none, not starter" in cli(*command, code=1).stderr


def test_the_onnx_file_shrinks_a_large_photo_as_predict_does(wide_run, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    assert read_run(wide_run).shrink == 2
    session = runtime.InferenceSession(powerdata.predict(wide_run, onnx=tmp_path / "model.onnx").onnx)
    for size in [WIDE, (333, 71), (100, 6001)]:
        pixels = photo_of([wire((0, 5), size, width=10)], size)
        [[theirs]] = session.run(None, {"pixels": pixels[None]})
        ours = load_predictor(wide_run, "cpu").line_map(pixels).probabilities(size)
        assert ((ours > 0.5) & (theirs > 0.5)).sum() > 0.9 * ((ours > 0.5) | (theirs > 0.5)).sum() > 0


def test_photos_side_by_side_get_what_they_get_one_by_one(wide_run, tmp_path):
    (tmp_path / "new").mkdir()
    for number in range(5):
        pixels = photo_of([wire((0, 20 * number), (400, 100))], (400, 120), number)
        (tmp_path / f"new/{number}.png").write_bytes(encode(pixels, ".png"))
    for threads in (1, 2):
        torch.set_num_threads(threads)
        assert powerdata.predict(wide_run, tmp_path / "new", output=tmp_path / f"{threads}").objects == 5
        assert torch.get_num_threads() == threads
    for number in range(5):
        alone, together = (read_photo(tmp_path / f"{threads}/masks/{number}.png") for threads in (1, 2))
        assert np.array_equal(alone, together) and alone[20 * number, 0].all()


def test_an_error_in_one_lane_reaches_the_caller_and_gives_the_threads_back():
    torch.set_num_threads(2)
    with pytest.raises(ZeroDivisionError):
        list(side_by_side(lambda number: 1 / number, [2, 1, 0, 4, 5, 6], 8))
    assert torch.get_num_threads() == 2


@pytest.mark.parametrize(("batch", "size", "generated"), [(8, 64, 2), (1, 64, 0), (4, 544, 1)])
def test_a_quarter_of_each_batch_is_generated_and_follows_from_the_seed(tmp_path, batch, size, generated):
    write_shot(tmp_path / "in/a", [], (1200, 1200), labels=[wire((0, 20), (1200, 900))])
    (tmp_path / "in/a.png").write_bytes(encode(np.zeros((1200, 1200, 3), np.uint8), ".png"))
    dataset, task = converted(tmp_path), LineTask()
    run = RunRecord(settings=replace(task.settings("lite", paper=False, gpu=False), size=size), classes=["cable"])
    used, fresh = (task.examples(dataset, dataset.coco(), task.fitted(dataset, dataset.coco(), run)) for _ in range(2))
    used.batch([0] * batch, np.random.default_rng(1))
    first, again = (each.batch([0] * batch, np.random.default_rng(0)) for each in (used, fresh))
    assert all(map(torch.equal, first, again))
    pixels, targets, valid_masks = first
    assert targets.shape == valid_masks.shape == (batch, 1, size, size) and targets.max() <= 1
    # The real photo is blank, so most of a crop of it has one colour.
    painted = [
        (each[:512, :512] == each[:512, :512].flatten(0, 1).median(0).values).float().mean() < 0.4 for each in pixels
    ]
    assert painted == [True] * generated + [False] * (batch - generated)
    assert valid_masks[:generated].sum() == generated * min(size, 512) ** 2
