"""`convert` puts off describing small photos. Whatever comes next finds what it would have found at once."""

import shutil
from pathlib import Path

import pytest
from copying import assignments, ground, write
from making import save

import powerdata
from powerdata import photos
from powerdata.curate.issues import duplicate_sets
from powerdata.pipeline import run
from powerdata.similarity.features import extract_features
from powerdata.store.features import load_features, stored_features
from powerdata.store.verdicts import Verdict, write_verdicts

pytestmark = pytest.mark.usefixtures("cli")
DATASET = Path("dataset")


@pytest.fixture
def features(cli):
    """Convert six photos, of which the first two overlap, and return the features of each by its digest."""
    wide = ground(9, 480, 240)
    for name, pixels in zip(
        "abcdef", [wide[:, :400], wide[:, 80:], *(ground(n, 400, 240) for n in range(4))], strict=True
    ):
        write(f"source/{name}", pixels, suffix=".png" if name == "f" else ".jpg")
    powerdata.convert("source")
    assert set(load_features(DATASET).values()) == {b""}
    dataset = powerdata.open_dataset()
    return {shot.photo.digest: extract_features(dataset.pixels(shot)) for shot in dataset}


@pytest.mark.parametrize("gone", ["", "source", "dataset/images"])
def test_the_first_split_describes_the_photos(features, gone):
    if gone:
        shutil.rmtree(gone)
    powerdata.split(DATASET)
    assert load_features(DATASET) == features
    assert [name for name, place in assignments().items() if place.group == assignments()["a"].group] == ["a", "b"]


def test_they_are_described_before_their_copies_go(features):
    powerdata.resize(DATASET, size=64)
    assert load_features(DATASET) == features


def test_readers_get_them_without_the_sources(features):
    write("source/g", ground(0, 400, 240), quality=80)
    powerdata.convert(DATASET)
    shutil.rmtree("source")
    assert not any(load_features(DATASET).values())
    assert stored_features(DATASET).items() > features.items()
    assert duplicate_sets(powerdata.open_dataset()) == [["c", "g"]]


def test_a_verdict_follows_a_photo_that_was_saved_again_under_another_name(features):
    shot = powerdata.open_dataset()["c"]
    write_verdicts(DATASET, [Verdict(shot.photo.digest, "reject", "c", shot.labels_digest)])
    for file in Path("source").glob("c.*"):
        file.unlink()
    write("source/z", ground(0, 400, 240), quality=70)
    powerdata.convert(DATASET)
    assert powerdata.open_dataset().status["z"] == "rejected"


def test_a_split_describes_what_an_interrupted_convert_wrote(monkeypatch):
    for number, name in enumerate("abc"):
        write(f"source/{name}", ground(number, 400, 240))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(run.BuildRun, "_split", lambda *_: 1 / 0)
        powerdata.convert("source")
    powerdata.split("source", ratio="1:1:1")
    assert list(map(bool, load_features(DATASET).values())) == [True] * 3


def test_damage_in_the_middle_of_a_photo_still_stops_convert():
    write("source/a", ground(0, 400, 240))
    data = Path("source/a.jpg").read_bytes()
    save("source/a.jpg", data := data[: len(data) // 2] + data[-2:])
    photos.probe_whole(data)
    with pytest.raises(powerdata.PowerdataError, match="cut short or damaged"):
        powerdata.convert("source")
