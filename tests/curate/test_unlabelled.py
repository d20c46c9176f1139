"""The commands that look, on photos that wait for labels."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from making import encoded, ground, labelme, save, shape, write_shot
from raw_flight import contents, write_flight, write_pre_label

import powerdata
from powerdata import photos

COMMANDS = ["check", "clean", "stats", "report"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Five photos: the first is labelled, and the second has a pre-label."""
    files = write_flight(tmp_path_factory.mktemp("flight"), 5, labelled=1)
    write_pre_label(files[1])
    return files


@pytest.fixture
def partly(original, cli):
    shutil.copytree(original[0].parent, "raw")
    return [Path("raw", file.name) for file in original]


@pytest.fixture
def raw(partly):
    partly[0].with_suffix(".json").unlink()
    return partly


def flags(*paths, **options):
    return {(flag.shot, flag.kind, flag.original) for flag in powerdata.clean(*paths, workers=1, **options).flags}


def test_check_says_in_one_line_how_many_wait(cli, raw, monkeypatch):
    waits, totals = cli("check", "raw").stdout.splitlines()
    assert waits.startswith("5 photos wait for labels. Run `powerdata annotate raw`") and "powerdata pick raw" in waits
    assert totals == "5 unlabelled photos: 0 errors, 0 warnings, 0 notes."
    assert all(file.name in cli("check", "raw", "--all").stdout for file in raw[:2])
    monkeypatch.chdir("raw")
    checked = json.loads(cli("check", "--json").stdout)
    assert (checked["ok"], checked["shots"], checked["shapes"], checked["unlabelled"]) == (True, 0, {}, 5)
    assert [finding["file"] for finding in checked["findings"]] == sorted(file.name for file in raw)


def test_damaged_photos_fail_check_and_stop_no_other_command(cli, raw):
    whole = encoded(ground("a"), "PNG")
    save("raw/cut.jpg", raw[2].read_bytes()[:4000])
    save("raw/empty.jpg", b"")
    save("raw/inside.png", whole[:200] + bytes(400) + whole[600:])
    checked = json.loads(cli("check", "raw", "--json", code=1).stdout)
    damaged = [finding["file"] for finding in checked["findings"] if finding["severity"] == "error"]
    assert (damaged, checked["unlabelled"]) == (["cut.jpg", "empty.jpg", "inside.png"], 5)
    cleaned = cli("clean", "raw")
    assert "cut.jpg, empty.jpg, inside.png" in cleaned.stderr and "Looked at 5 unlabelled photos" in cleaned.stdout
    assert "cut.jpg" in cli("stats", "raw").stdout
    cli("report", "raw")


def test_a_pre_label_for_another_size_is_named_and_not_counted(cli, raw):
    save(raw[2].with_suffix(".json"), labelme([shape()], raw[2].name, (999, 555), flags={"unreviewed": True}))
    stats = powerdata.stats("raw")
    assert (stats.unlabelled, stats.pre_labelled) == (5, 1)
    assert [(finding.file, finding.code) for finding in stats.findings] == [(f"{raw[2].stem}.json", "size-mismatch")]


@pytest.mark.parametrize("command", [*COMMANDS, "review"])
def test_no_photo_and_labels_in_another_form_stay_errors(cli, command):
    save("nothing/notes.txt", b"flown on Monday")
    assert "no photo" in cli(command, "nothing", code=1).stderr
    save("dota/a.jpg", encoded(ground("a")))
    save("dota/a.txt", b"20 30 180 30 180 34 20 34 cable 0\n")
    assert "a.txt: it may hold the labels of a.jpg" in cli(command, "dota", code=1).output


def test_looking_changes_nothing_and_no_photo_becomes_an_empty_example(cli, partly):
    before = contents(Path("raw"))
    for command in COMMANDS:
        cli(command, "raw")
    assert "sources are never changed" in cli("clean", "raw", "--apply", code=1).stderr
    assert contents(Path("raw")) == before
    built = powerdata.convert("raw", workers=1)
    assert (built.shots, built.left_out) == (1, {"unlabelled": 4})
    assert cli("check").stdout.count("4 photos wait for labels") == 1
    assert powerdata.stats().pre_labelled is None


def test_build_stops_and_names_the_ways_to_labels(cli, raw):
    said = cli("build", "raw", code=1).stderr
    assert all(words in said for words in ("only 5 photos without labels", "powerdata annotate", "powerdata pick"))
    assert "`unreviewed`" in said
    assert not Path("dataset").exists()


def test_stats_counts_waiting_photos_apart_from_shots(cli, partly):
    save("raw/day2/small.png", encoded(ground("a"), "PNG"))
    write_pre_label(partly[2], heights=())
    stats = powerdata.stats("raw")
    assert (stats.shots, stats.empty_shots, stats.photo_sizes) == (1, 0, {"400x240": 1})
    assert (stats.unlabelled, stats.unlabelled_sizes, stats.pre_labelled) == (5, {"400x240": 4, "200x120": 1}, 2)
    assert (stats.objects, stats.by_model) == (powerdata.stats(partly[0].with_suffix(".json")).objects, 0)
    assert "2 of them with a model's pre-label" in cli("stats", "raw").stdout
    by_itself = [powerdata.stats(file) for file in (partly[0], partly[1], partly[3])]
    assert [(each.shots, each.unlabelled, each.pre_labelled) for each in by_itself] == [(1, 0, 0), (0, 1, 1), (0, 1, 0)]


def test_clean_flags_poor_and_repeated_photos_and_never_the_labelled_copy(cli, partly):
    labelled, pre_labelled, third, fourth, _ = partly
    pixels = photos.read_photo(third)
    save(third, encoded(cv2.GaussianBlur(pixels, (0, 0), 4)))
    save(fourth, encoded(photos.read_photo(fourth) // 5))
    # It is larger than the labelled one, and its name is shorter.
    save("raw/a.png", encoded(cv2.resize(photos.read_photo(labelled), (440, 264)), "PNG"))
    shutil.copy(pre_labelled, f"raw/{pre_labelled.stem} copy.jpg")
    save("raw/fog.jpg", encoded(np.full((240, 400, 3), 200, np.uint8)))
    result = powerdata.clean("raw", workers=1, min_size=0)
    assert {(flag.shot, flag.kind, flag.original) for flag in result.flags} == {
        (third.stem, "blurred", None),
        (fourth.stem, "dark", None),
        ("a", "near-duplicate", labelled.stem),
        (f"{pre_labelled.stem} copy", "duplicate", pre_labelled.stem),
        ("fog", "washed-out", None),
    }
    assert (result.shots, result.unlabelled) == (1, 7)
    assert all(flag.unlabelled and not flag.excludes for flag in result.flags)
    assert flags("raw", shots="fog") == {("fog", "washed-out", None)}
    assert "Looked at 7 unlabelled photos: 5 flagged" in cli("clean", "raw").stdout
    # Once a person says that it shows nothing, it is a true negative.
    save("raw/fog.json", labelme([], "fog.jpg", (400, 240)))
    assert flags("raw", shots="fog") == set()


def test_two_skies_with_different_wires_are_no_duplicates(tmp_path):
    for name, y in (("a", 300), ("b", 500)):
        sky = np.repeat(np.linspace(110, 230, 900).astype(np.uint8), 1600 * 3).reshape(900, 1600, 3)
        save(tmp_path / f"{name}.jpg", encoded(cv2.line(sky, (0, y), (1600, y + 40), (40, 40, 40), 1)))
    assert flags(tmp_path, only=["duplicate", "near-duplicate"]) == set()


def test_photos_of_one_name_in_two_sources_are_told_apart(tmp_path):
    write_shot(tmp_path / "day1", "a")
    for day in ("day2", "day3"):
        save(tmp_path / day / "a.jpg", encoded(ground(day) // 3))
    assert {shot for shot, *_ in flags(*sorted(tmp_path.iterdir()), only="dark")} == {"day2/a", "day3/a"}


def test_unchanged_shapes_of_a_model_are_counted_in_each_split(cli):
    names = {"train": ["a", "b"], "val": ["c"], "test": ["d"]}
    for split, own in names.items():
        save(f"lists/{split}.txt", "\n".join(own).encode())
        for name in own:
            write_shot("source", name)

    def passed_with_changes(name, count):
        file = write_pre_label(Path(f"source/{name}.jpg"), (20, 50, 80), unreviewed=False)
        content = json.loads(file.read_bytes())
        for each in content["shapes"][:count]:
            each["points"][0][1] += 3
        save(file, content)
        powerdata.split("source", output="dataset", lists="lists", line_width=4, workers=1)
        stats = powerdata.stats()
        warned = any(finding.code == "model-labelled-test" for finding in stats.findings)
        scored = cli("score", "dataset/masks", "--split", "test", "--workers", 1)
        assert ("2 of 3 labels in the test list are as a model drew them" in scored.stderr) == warned
        return [split.by_model for split in stats.splits], stats.by_model, warned

    assert passed_with_changes("a", 0) == ([3, 0, 0], 3, False)
    assert passed_with_changes("d", 2) == ([3, 0, 1], 4, False)
    assert passed_with_changes("d", 1) == ([3, 0, 2], 5, True)
    assert "2 of its 3 objects are as a model drew them" in cli("stats").stdout
