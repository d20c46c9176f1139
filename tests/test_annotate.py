import base64
import json
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from making import encoded, ground, write_shots
from PIL import Image

import powerdata
from powerdata.curate.verdicts import Verdict, write_verdicts
from powerdata.formats.labelme_writer import labelme_bytes
from powerdata.synthetic import write_aerial
from powerdata.viewers import labelme_window
from powerdata.viewers.labelme_drafts import FOLDER, deliver_drafts, write_drafts

SIZE = (320, 180)


@pytest.fixture
def windows(tmp_path, monkeypatch):
    """Put a user in front of the real Labelme, and return a function that gives what each window showed."""
    if not find_spec("labelme"):
        pytest.skip("Labelme is not installed")
    home, log = tmp_path / "home", tmp_path / "home/windows.log"
    home.mkdir()
    shutil.copy(Path(__file__).with_name("labelme_user.py"), home / "sitecustomize.py")
    for name in ("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "PYTHONPATH"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    monkeypatch.setenv("LABELME_USER_LOG", str(log))
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def marked(source, root, *photos, **options):
    """Convert a source, and mark the shots of these photos `relabel`."""
    powerdata.convert(source, output=root, workers=1, **options)
    dataset = powerdata.open_dataset(root)
    shots = [
        s for s in dataset.shots_as_read.values() if (dataset.photo_file(s) or dataset.annotation_file(s)) in photos
    ]
    assert len(shots) == len(photos)
    write_verdicts(root, [Verdict(shot.photo.digest, "relabel", shot.id, shot.labels) for shot in shots])
    return shots


def rebuilt(root):
    powerdata.build(root, workers=1)
    dataset = powerdata.open_dataset(root)
    assert set(dataset.status.values()) == {"ok"} and not dataset.unlabelled
    return {shot.photo.digest: shot for shot in dataset.shots_as_read.values()}


def test_labelme_shows_only_what_waits_and_what_it_saves_reaches_the_build(windows, tmp_path, monkeypatch, cli):
    source = tmp_path / "线路 [3]+🔌"
    wrong, _ = write_aerial(source / "day1", 2, size=SIZE)
    (source / "day2").mkdir()
    Image.new("RGB", SIZE, "grey").save(source / "day2/new (1).jpg")
    Image.new("RGB", SIZE, "white").save(source / "day2/guessed.png")
    (source / "day2/guessed.json").write_bytes(labelme_bytes([], "guessed.png", *SIZE, unreviewed=True))
    (shot,) = marked(source, tmp_path / "dataset", wrong)
    (tmp_path / "home/.labelmerc").write_text("epsilon: 3.0")
    monkeypatch.setenv("LABELME_USER_DRAWS", "1")

    saved = json.loads(cli("annotate", "--json").stdout)["saved"]

    shown = {wrong.name: [shape.label for shape in shot.shapes], "new (1).jpg": [], "guessed.png": []}
    assert windows() == [{"shown": shown, "classes": ["cable", "tower"], "epsilon": 3.0}]
    assert sorted(Path(path).stem for path in saved) == [wrong.stem, "guessed", "new (1)"]
    shots = rebuilt(tmp_path / "dataset")
    assert len(shots) == 4 and len(shots[shot.photo.digest].shapes) == len(shot.shapes) + 1
    assert "No shot is marked" in cli("annotate").stdout


def test_corrections_win_over_every_eiseg_layout_and_overwrite_nothing(windows, tmp_path, monkeypatch):
    source, root = tmp_path / "source", tmp_path / "dataset"
    layouts = ("eiseg", "eiseg-coco", "eiseg-lists")
    photos = [write_aerial(source / name, 2, size=SIZE, format=name, seed=i)[0] for i, name in enumerate(layouts)]
    for file in (source / "eiseg-lists").rglob("*.json"):
        file.rename(source / "eiseg-lists" / file.name)
    shots = marked(source, root, *photos, classes=["cable"])
    before = contents(source)

    assert powerdata.annotate(root).saved == []
    assert contents(source) == before and not (root / FOLDER).exists()
    monkeypatch.setenv("LABELME_USER_DRAWS", "1")
    saved = powerdata.annotate(root).saved

    assert sorted(map(len, windows()[0]["shown"].values())) == sorted(len(shot.shapes) for shot in shots)
    assert contents(source) == before | {file: file.read_bytes() for file in saved} and not before.keys() & set(saved)
    assert sorted(file.parent for file in saved) == sorted(photo.parent for photo in photos)
    after = rebuilt(root)
    assert len(after) == 6
    for shot in shots:
        labels = [shape.label for shape in after[shot.photo.digest].shapes]
        assert labels == [shape.label for shape in shot.shapes] + ["cable"]

    (again,) = marked(source, root, photos[2])
    assert powerdata.annotate(root).saved == [photos[2].with_name(f"{photos[2].stem}_labelme.json")]
    assert len(rebuilt(root)[again.photo.digest].shapes) == len(again.shapes) + 1
    assert before.items() <= contents(source).items()


def test_a_photo_that_exists_only_inside_its_annotation_survives(windows, tmp_path, monkeypatch):
    (photo,) = write_aerial(tmp_path / "source", 1, size=SIZE)
    file = photo.with_suffix(".json")
    embedded = {"imagePath": "..\\gone\\other.jpg", "imageData": base64.b64encode(photo.read_bytes()).decode()}
    file.write_text(json.dumps(json.loads(file.read_text()) | embedded))
    photo.unlink()
    (shot,) = marked(tmp_path / "source", tmp_path / "dataset", file)
    monkeypatch.setenv("LABELME_USER_DRAWS", "1")
    assert powerdata.annotate(tmp_path / "dataset").saved == [file]
    assert len(rebuilt(tmp_path / "dataset")[shot.photo.digest].shapes) == len(shot.shapes) + 1


def test_a_correction_wins_over_a_coco_file_even_when_labelme_crashes(windows, tmp_path, monkeypatch):
    write_aerial(tmp_path / "source", 2, size=SIZE)
    powerdata.convert(tmp_path / "source", output=tmp_path / "first", workers=1)
    powerdata.export(tmp_path / "first", format="coco", output=tmp_path / "coco")
    named = tmp_path / "coco/annotations/instances_all.json"
    (shot,) = marked(named, tmp_path / "dataset", min((tmp_path / "coco/images").iterdir()))
    monkeypatch.setenv("LABELME_USER_DRAWS", "1")
    monkeypatch.setenv("LABELME_USER_EXIT", "9")
    with pytest.raises(powerdata.PowerdataError, match="Labelme stopped with code 9"):
        powerdata.annotate(tmp_path / "dataset")
    assert len(rebuilt(tmp_path / "dataset")[shot.photo.digest].shapes) == len(shot.shapes) + 1


def test_a_draft_outlives_a_kill_and_never_replaces_a_file_that_appeared_meanwhile(tmp_path):
    photos = write_aerial(tmp_path / "source", 2, size=SIZE, format="eiseg-coco")
    marked(tmp_path / "source", tmp_path / "dataset")
    for copy in write_drafts(tmp_path / "dataset", dict.fromkeys(photos, ())):
        copy.with_suffix(".json").write_bytes(copy.with_suffix(".json").read_bytes() + b" ")
    theirs = labelme_bytes([], photos[1].name, *SIZE)
    photos[1].with_suffix(".json").write_bytes(theirs)

    assert powerdata.annotate(tmp_path / "dataset").saved == [photos[0].with_suffix(".json")]
    assert photos[1].with_suffix(".json").read_bytes() == theirs
    photos[1].with_suffix(".json").unlink()
    assert deliver_drafts(tmp_path / "dataset", None) == [photos[1].with_suffix(".json")]


def test_many_photos_are_shared_among_patterns_that_labelme_can_hold(tmp_path):
    photos = [tmp_path / f"飞行 {number % 7}" / f"DJI_{number:04}.JPG" for number in range(3000)]
    patterns = [window.search for window in labelme_window.windows_on(photos[1:])]
    assert len(patterns) > 1 and all(len(pattern) < 32_767 and pattern.isascii() for pattern in patterns)
    assert [sum(bool(re.search(p, str(photo))) for p in patterns) for photo in photos] == [0] + [1] * 2999


def test_what_stands_in_the_way_is_named(tmp_path, cli, monkeypatch):
    (photo,) = write_aerial(tmp_path / "source", 1, size=SIZE)
    file = photo.with_suffix(".json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"imagePath": "D:\\old\\a.jpg", "imageData": None}))
    marked(tmp_path / "source", tmp_path / "dataset", photo)
    assert str(photo) in cli("annotate", "--list").stdout
    monkeypatch.setattr(labelme_window, "find_spec", lambda name: True)
    assert "does not lead to the photo" in cli("annotate", code=1).stderr
    monkeypatch.setattr(labelme_window, "find_spec", lambda name: None)
    monkeypatch.setenv("PATH", "")
    assert 'pip install ".[annotate]"' in cli("annotate", code=1).stderr
    shutil.rmtree(tmp_path / "source")
    assert "the sources lack 1 photo" in cli("annotate", code=1).stderr


def test_a_photo_added_since_the_last_build_is_not_said_to_be_labelled(cli, tmp_path):
    write_shots(tmp_path / "source", 1)
    cli("convert", "source")
    (tmp_path / "source" / "new.jpg").write_bytes(encoded(ground("new")))
    assert "run `powerdata build` first" in cli("annotate", "--list").stdout
    cli("build")
    assert "new.jpg" in cli("annotate", "--list").stdout
