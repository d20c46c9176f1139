"""A dataset is its sources plus a recipe: order does not matter, only changes are redone, and it travels."""

import itertools
import json
import shutil

import pytest
from making import listed, mask_of, outputs, save, shape, shots_in, tree, write_shot, write_shots

import powerdata
from powerdata.parallel import Workers
from powerdata.pipeline.jobs import run_job
from powerdata.store.verdicts import Verdict, write_verdicts


@pytest.fixture
def source(tmp_path):
    return write_shots(tmp_path / "source", 12)


@pytest.fixture
def dataset(source, tmp_path):
    return powerdata.build(source, output=tmp_path / "dataset", tile=128).dataset


def sides(dataset):
    opened = powerdata.open_dataset(dataset)
    return {opened.shots[name].photo.digest: (place.split, place.fold) for name, place in opened.assignments.items()}


def changed_times(dataset):
    return {path: path.stat().st_mtime_ns for path in dataset.rglob("*") if path.is_file()}


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_steps_in_any_order_give_what_build_gives(source, tmp_path, order):
    whole = powerdata.build(
        source, output=tmp_path / "whole", tile=96, ratio="6:2:2", folds=3, copies=2, workers=1
    ).dataset
    steps = [
        (powerdata.tile, {"size": 96}),
        (powerdata.split, {"ratio": "6:2:2", "folds": 3}),
        (powerdata.augment, {"copies": 2}),
    ]
    stepwise = powerdata.convert(source, output=tmp_path / "stepwise", workers=2).dataset
    for index in order:
        steps[index][0](stepwise, workers=2, **steps[index][1])
    assert tree(stepwise) == tree(whole)


def test_processes_write_the_same_bytes(source, dataset, tmp_path, monkeypatch):
    enter = Workers.__enter__

    def with_a_process_ready(workers):
        enter(workers)._start_processes(run_job)
        workers._processes.submit(int).result()
        return workers

    monkeypatch.setattr(Workers, "__enter__", with_a_process_ready)
    assert tree(powerdata.build(source, output=tmp_path / "other", tile=128, workers=2).dataset) == tree(dataset)


def test_the_order_of_sources_does_not_matter(source, tmp_path):
    more = write_shots(tmp_path / "more", 3, first=11)
    first = powerdata.build(source, more, output=tmp_path / "first", resize=64).dataset
    assert tree(first) == tree(powerdata.build(more, source, output=tmp_path / "second", resize=64).dataset)


def test_nothing_changed_writes_nothing(dataset, cli):
    before = changed_times(dataset)
    assert "nothing changed" in cli("build").stdout
    assert changed_times(dataset) == before


def test_five_folds_touch_no_pixels_and_no_k_moves_the_test_set(dataset):
    before, test = changed_times(dataset / "images"), shots_in(dataset, "test")
    assert powerdata.split(dataset, folds=5).changes.files_written == 10
    assert changed_times(dataset / "images") == before
    assert list(powerdata.split(dataset, folds=3).lists)[-1] == "fold3_val"
    assert shots_in(dataset, "test") == test and powerdata.check(dataset).ok
    powerdata.split(dataset, folds=0)
    assert sorted(tree(dataset / "annotations")) == ["all.json", "test.json", "train.json", "val.json"]


def test_added_edited_and_removed_shots_touch_only_their_own(source, dataset, tmp_path):
    before, placed = changed_times(dataset / "images"), sides(dataset)
    write_shot(source, "clip1x_037", [shape()])
    changes = powerdata.build(dataset).changes
    assert (changes.added, changes.edited, changes.removed) == ([], ["clip1x_037"], [])
    assert changed_times(dataset / "images") == before
    assert mask_of(dataset, {"file_name": "clip1x_037_0_0.jpg"}).sum() == 200

    write_shots(source, 1, first=12)
    (source / "clip2x_074.json").unlink()
    changes = powerdata.build(dataset).changes
    assert (changes.added, changes.edited, changes.removed) == (["clip12x_044"], [], ["clip2x_074"])
    after = changed_times(dataset / "images")
    assert all(
        after[path] == before[path] for path in before if "~mosaic" not in path.name and "clip2x" not in path.name
    )
    assert not any("clip2x" in path.name for path in after)
    assert len(placed.items() & sides(dataset).items()) == 11
    assert powerdata.check(dataset).ok


def test_splits_and_verdicts_follow_a_renamed_photo(source, dataset):
    rejected = powerdata.open_dataset(dataset).shots["clip3x_011"]
    write_verdicts(dataset, [Verdict(rejected.photo.digest, "reject", rejected.id)])
    assert powerdata.build(dataset).left_out == {"rejected": 1}
    placed = sides(dataset)
    (source / "moved").mkdir()
    for number, file in enumerate(sorted(source.glob("*.json"))):
        file.with_suffix(".jpg").rename(source / f"moved/n{number}x.jpg")
        file.rename(source / f"moved/n{number}x.json")
    assert powerdata.build(dataset).left_out == {"rejected": 1}
    assert sides(dataset) == placed


def test_options_are_stored_and_zero_turns_things_off(dataset):
    assert powerdata.tile(dataset, overlap=100).lists["test"].images == 4
    powerdata.augment(dataset, mosaic=0)
    assert powerdata.open_dataset(dataset).recipe.framing.size == 128
    assert powerdata.augment(dataset, copies=0).images == 12 * 4 == len(tree(dataset / "images"))


def test_sources_are_added_and_forgotten(dataset, tmp_path, cli):
    write_shots("more", 2, first=20)
    assert "Added 2 shots" in cli("build", "more").stdout
    assert json.loads((dataset / "powerdata.json").read_text())["sources"] == ["../more", "../source"]
    assert json.loads(cli("build", "--forget", "source", "--json").stdout)["shots"] == 2
    cli("build", "--forget", "more", code=1)


def test_a_variant_leaves_its_parent_alone(dataset, source, tmp_path):
    before = tree(dataset)
    for _ in range(2):
        variant = powerdata.resize(dataset, output=tmp_path / "deep/variant", size=64).dataset
    assert tree(dataset) == before and sides(variant) == sides(dataset)
    assert outputs(variant) == outputs(powerdata.build(source, output=tmp_path / "fresh", resize=64).dataset)
    other = powerdata.convert(write_shots(tmp_path / "others", 1), output=tmp_path / "other").dataset
    with pytest.raises(powerdata.PowerdataError, match="no variant"):
        powerdata.resize(dataset, output=other)


def test_lists_decide_and_unlisted_shots_are_counted(source, tmp_path):
    save(tmp_path / "lists/train.txt", b"clip0x_000.jpg\r\nclip1x_037.json\r\n")
    save(tmp_path / "lists/test.txt", b"clip2x_074")
    summary = powerdata.build(source, output=tmp_path / "dataset", resize=64, lists=tmp_path / "lists")
    assert summary.left_out == {"unlisted": 9}
    assert shots_in(summary.dataset, "test") == {"clip2x_074"} and not shots_in(summary.dataset, "val")
    save(tmp_path / "lists/val.txt", b"clip3x_011")
    assert powerdata.build(summary.dataset).lists["val"].shots == 0
    assert powerdata.split(summary.dataset, lists=tmp_path / "lists").lists["val"].shots == 1
    assert powerdata.split(summary.dataset, ratio="8:1:1").shots == 12


def test_a_copy_without_its_sources_still_splits(dataset, tmp_path):
    copy = shutil.copytree(dataset, tmp_path / "far/away")
    before = outputs(copy)
    assert powerdata.build(copy).shots == 12 and outputs(copy) == before
    for options in ({"folds": 5}, {"folds": 3}, {"ratio": "1:1:1"}):
        powerdata.split(copy, **options)
        assert powerdata.check(copy).ok
        assert {image["file_name"] for image in listed(copy)["images"]} == tree(copy / "images").keys()
        assert {s for image in listed(copy)["images"] if image["augmented"] for s in image["shots"]} <= shots_in(
            copy, "train"
        )
    assert powerdata.split(copy, output=tmp_path / "far/variant", folds=2).shots == 12

    before = tree(copy)
    for command, options in ((powerdata.tile, {"size": 64}), (powerdata.augment, {"copies": 2})):
        with pytest.raises(powerdata.PowerdataError, match=r"source: this source is missing"):
            command(copy, **options)
        assert tree(copy) == before

    powerdata.build(tmp_path / "source", output=copy)
    assert json.loads((copy / "powerdata.json").read_text())["sources"] == ["../../source"]
    assert outputs(copy) == outputs(powerdata.split(dataset, ratio="1:1:1", folds=3).dataset)


@pytest.mark.parametrize("left", ["nothing", "an empty folder", "another folder"])
def test_a_vanished_source_never_empties_a_dataset(dataset, source, tmp_path, left):
    before = outputs(dataset)
    source.rename(tmp_path / "moved")
    if left != "nothing":
        source.mkdir()
        write_shots(source, left == "another folder", first=50)
    powerdata.build(dataset)
    assert outputs(dataset) == before
    assert powerdata.build(tmp_path / "moved", output=dataset).changes.files_written == 1
    assert outputs(dataset) == before


def test_the_dataset_is_found_from_inside_and_the_current_folder_is_a_source(tmp_path, cli, monkeypatch):
    write_shots("day1", 3)
    cli("convert")
    monkeypatch.chdir(tmp_path / "dataset/images")
    assert json.loads(cli("tile", "--size", 128, "--json").stdout)["images"] == 6
    assert shots_in(tmp_path / "dataset", "all") == {"day1/clip0x_000", "day1/clip1x_037", "day1/clip2x_074"}


@pytest.mark.parametrize(
    "arguments",
    [
        "split --ratio 8:x",
        "split --folds 1",
        "tile --overlap 128",
        "build --tile 64 --resize 64",
        "convert --rename x",
        "convert --encoding klingon",
        "convert --line-width nan",
        "split --group-by (",
    ],
)
def test_wrong_usage_exits_with_2_and_changes_nothing(dataset, cli, arguments):
    before = tree(dataset)
    cli(*arguments.split(), code=2)
    assert tree(dataset) == before


def test_a_dask_cluster_writes_the_same_bytes_when_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    source = write_shots(tmp_path / "source", 24)
    local = powerdata.build(source, output=tmp_path / "local", tile=64).dataset

    class Killer(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **_):
            import os

            if finish == "executing" and len(list(tmp_path.glob("cluster/*/work/*/images/*_0_0.*"))) > 8:
                try:
                    (tmp_path / "killed").mkdir()
                except FileExistsError:
                    return
                os._exit(1)

    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.register_plugin(Killer())
        remote = powerdata.build(
            source, output=tmp_path / "cluster", tile=64, scheduler=cluster.scheduler_address
        ).dataset
    assert (tmp_path / "killed").exists()
    assert tree(remote) == tree(local)
