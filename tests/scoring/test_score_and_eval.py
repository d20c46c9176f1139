"""`eval` and `score` are one comparison, so what `predict` writes scores as its run does."""

import shutil
from pathlib import Path

import pytest
import shapely
from line_scenes import QUICK, box, wire, write_shot, write_shots
from making import shots_in
from predicting import counts, printed

import powerdata
from powerdata.shots import Detection

pytest.importorskip("torch")

from powerdata.tasks import instances
from powerdata.tasks.lines.predictor import LinePredictor

pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.fixture
def sees_dark(monkeypatch):
    """Stand in for a line model that has learnt the scenes."""
    monkeypatch.setattr(LinePredictor, "_predict", lambda _, window: (window[0, ..., 0] < 90).astype("float32"))


def test_a_line_run_and_its_predictions(cli, sees_dark):
    seen, unseen, unlabelled = wire((0, 20), (160, 40)), wire((0, 100), (160, 90)), wire((30, 0), (140, 120))
    write_shot(Path("new/a"), [seen, unlabelled], labels=[seen, unseen])
    cli("convert", write_shots(Path("source"), 1)), cli("convert", "new", "-o", "other")
    powerdata.train("dataset", output="run", steps=1, **QUICK)
    [run] = powerdata.evaluate("run", "other", split="all", worst=0).runs
    powerdata.predict("run", "new", output="out")
    scored = powerdata.score("out", "other")
    assert (run.scores, run.objects, run.list_fingerprint) == (scored.scores, scored.objects, scored.list_fingerprint)
    assert counts(run) == counts(powerdata.score("out/labels", "other")) == (1, 1, 1)
    about_the_run = {"run", "runs", "model", "trained_fingerprint", "parameters", "milliseconds", "device"}
    keys = printed(cli("eval", "run", "other", "--split", "all", "--worst", 0, "--json")).keys()
    assert keys - printed(cli("score", "out", "other", "--json")).keys() == about_the_run | {
        "deviation",
        "folds",
        "starter",
    }


def test_an_instance_run_and_its_predictions(cli, monkeypatch):
    labels = [box(10, 10, 40, 60, "person"), box(80, 20, 50, 50, "person")]
    write_shot(Path("source/a"), [], labels=labels), write_shot(Path("new/b"), [], labels=labels, seed=1)
    cli("convert", "source"), cli("convert", "new", "-o", "other")
    powerdata.train("dataset", output="run", steps=1, backbone="tiny", size=64, batch=1)
    found = [
        Detection("person", 0.9, shapely.Polygon(), (100.0, 90.0, 150.0, 110.0), 0.1),
        Detection("person", 0.8, shapely.box(12, 10, 50, 66), (10.0, 10.0, 50.0, 70.0), 0.3),
        Detection("person", 0.4, shapely.box(80, 20, 130, 70), (80.0, 20.0, 130.0, 70.0), 0.9),
    ]
    monkeypatch.setattr(instances, "detect_instances", lambda *_: found)
    [run] = powerdata.evaluate("run", "other", split="all", worst=0).runs
    powerdata.predict("run", "new", output="out")
    scored = powerdata.score("out", "other")
    assert (run.scores, run.per_class, run.objects) == (scored.scores, scored.per_class, scored.objects)
    assert counts(run) == (1, 1, 0) and 0 < run.scores["mask_ap"] < 1


def test_eval_tells_of_a_change_only_in_the_list_that_it_scores(cli, sees_dark):
    options = {"tile": 128, "ratio": "2:1:1", "group_by": "shot", "copies": 0, "mosaic": 0, "workers": 1}
    powerdata.build(write_shots(Path("source"), 4), **options)
    powerdata.train("dataset", output="run", steps=1, **QUICK)
    for name, changed in (("val", False), ("test", True)):
        shot = min(shots_in("dataset", name))
        shutil.copy(f"source/{shot}.png", "photo.png")
        write_shot(Path("source", shot), [], labels=[wire((0, 50), (160, 50))])
        shutil.copy("photo.png", f"source/{shot}.png")
        cli("build")
        assert ("test list of the dataset has changed" in cli("eval", "run", "--worst", 0).stderr) == changed
