import json
from pathlib import Path

import pytest
from line_scenes import write_shot
from spoilt_cables import CABLES, ROWS, SIZE, write_spoilt

import powerdata
from powerdata.store.suspects import Dismissal, dismiss, read_doubts

pytest.importorskip("torch")

pytestmark = pytest.mark.usefixtures("one_thread")


def test_cables_are_named_even_where_the_model_learnt_nothing(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("powerdata.training.validate.LEAST_SCORE", 2)
    write_spoilt(tmp_path / "source/spoilt")
    write_shot(tmp_path / "source/right", CABLES[:2], SIZE, seed=1)
    options = ["--steps", 1, "--size", 64, "--batch", 2]

    result = json.loads(cli("validate", "source", *options, "--json").stdout)

    objects, [worst, right] = result["objects"], result["suspects"]
    assert {each["kind"] for each in objects} == ROWS.keys() - {"right"} and result["unjudged"] == 2
    assert all(each["shot"] == "spoilt" and len(each["points"]) > 1 for each in objects)
    assert (worst["shot"], worst["score"], worst["reason"]) == ("spoilt", objects[0]["score"], objects[0]["reason"])
    assert (right["shot"], right["kind"]) == ("right", "none")

    dataset = powerdata.open_dataset("dataset")
    first, second, *_ = read_doubts(dataset.root, dataset)
    dismiss(Path("dataset"), [Dismissal(dataset["spoilt"].photo.digest, first)])
    said = cli("validate", *options, "--top", 2).stdout
    assert first.reason not in said and second.reason in said and "the other 3" in said
    assert "{:.0f},{:.0f} to ".format(*second.points[0]) in said
