"""The masks that a network learns from are drawn from shapes, so thin things stay whole."""

import json

import cv2
import msgspec
import numpy as np
import pytest
from line_scenes import box, wire, write_shot, write_shots

import powerdata
from powerdata.geometry.raster import mask_of, rle_of

torch = pytest.importorskip("torch")

from powerdata.tasks import instances
from powerdata.tasks.base import task_of
from powerdata.tasks.loading import load_predictor
from powerdata.tasks.run_record import RunRecord

pytestmark = pytest.mark.usefixtures("one_thread")


def batch_of(folder, model, count, size):
    data = powerdata.open_dataset(powerdata.convert(folder / "in", output=folder / "dataset").dataset)
    task = task_of(model)
    settings = msgspec.structs.replace(task.settings(model, paper=False, gpu=False), size=size)
    return task.examples(data, data.coco(), RunRecord(settings=settings, classes=task.classes(data))).batch(
        [0] * count, np.random.default_rng(0)
    )


def pieces(mask):
    """Count the pieces, but for crumbs where a line only grazes the edge."""
    _, numbers = cv2.connectedComponents(np.asarray(mask, np.uint8))
    return len(set(numbers[3:-3, 3:-3].ravel()) - {0})


@pytest.mark.parametrize("width", [0.6, 1.25, 2])
def test_a_thin_line_is_whole_in_every_crop(tmp_path, width):
    write_shot(tmp_path / "in/a", [wire((150, 170), (650, 610), width=width)], (800, 800))
    _, target, _ = batch_of(tmp_path, "lite", 150, 96)
    counts = [pieces(mask[0]) for mask in target]
    assert max(counts) == 1 and sum(counts) > 75


def test_a_thin_region_to_ignore_is_whole_in_every_crop(tmp_path):
    labels = [wire((400, 400), (420, 410)), wire((300, 310), (500, 470), "void", 1.25)]
    write_shot(tmp_path / "in/a", [], (800, 800), labels)
    _, _, valid_masks = batch_of(tmp_path, "lite", 100, 96)
    counts = [pieces(each[0] == 0) for each in valid_masks if each.float().mean() > 0.9 and each[0, ::95, ::95].all()]
    assert max(counts) == 1 and sum(counts) > 40


def test_beyond_the_photo_a_crop_is_grey_and_counts_for_nothing(tmp_path):
    write_shot(tmp_path / "in/a", [wire((0, 20), (160, 90), width=9)])
    pixels, _, valid_masks = batch_of(tmp_path, "lite", 40, 256)
    for crop, [valid_mask] in zip(pixels.numpy().mean(axis=3), valid_masks.numpy(), strict=True):
        assert 160 * 120 / 3 < valid_mask.sum() < 160 * 120 * 3
        beyond = crop[cv2.erode(1 - valid_mask, np.ones((5, 5))) > 0]
        assert np.ptp(beyond) == 0 and 90 < beyond[0] < 166


def test_a_thin_object_is_whole_in_every_instance_example(tmp_path):
    labels = [wire((200, 210), (600, 480), "rope", 2), wire((200, 600), (600, 530), "void", 2)]
    write_shot(tmp_path / "in/a", [], (800, 800), labels)
    _, targets = batch_of(tmp_path, "mask-rcnn", 20, 192)
    assert {(len(target.masks), pieces(target.masks.sum(0)), pieces(target.ignored)) for target in targets} == {
        (1, 1, 1)
    }


def test_our_models_learn_from_the_users_kind_of_dataset_with_fresh_draws_for_the_stored_ones(tmp_path):
    write_shot(tmp_path / "in/a", [wire((0, 20), (160, 90), width=9)])
    data = powerdata.open_dataset(powerdata.build(tmp_path / "in", output=tmp_path / "out", tile=96, mosaic=2).dataset)
    for model, target, weight in (("lite", "masks", 0.15), ("mask-rcnn", "instances", 1)):
        task, coco = task_of(model), data.coco("train")
        fresh, paper = (
            task.examples(
                data, coco, RunRecord(settings=task.settings(model, paper=paper, gpu=False), classes=["cable"])
            )
            for paper in (False, True)
        )
        assert type(fresh) is type(paper) is type(powerdata.torch_dataset(data, target=target))
        assert (len(fresh), len(paper)) == (4, 16)
        changes = fresh._sampler.changes
        assert (changes.copies, changes.mosaics) == pytest.approx((weight / 4, weight / 2))


def test_a_run_is_stamped_with_the_fingerprints_of_its_lists(cli, tmp_path):
    cli("split", write_shots(tmp_path / "in", 6), "--folds", 2, "--group-by", "shot", "--workers", 1)
    stamps = powerdata.open_dataset("dataset").fingerprints
    command = "train", "--fold", 2, "--steps", 1, "--size", 64, "-o", "run"
    assert f"fold2_train {stamps['fold2_train']}" in cli(*command).stdout
    [run] = json.loads(cli(*command, "--json").stdout)["runs"]
    assert run["fingerprints"] == {name: stamps[name] for name in ("fold2_train", "fold2_val", "test")}
    assert json.loads((tmp_path / "run/run.json").read_text())["fingerprints"] == stamps


def test_a_photo_that_is_shrunk_far_is_averaged_and_stays_under_its_mask(tmp_path):
    outlines = [wire((x + 0.5, 200), (x + 0.5, 600), width=0.1) for x in range(200, 600, 2)]
    write_shot(tmp_path / "in/a", outlines, (800, 800), [box(200, 200, 400, 400, "fence")])
    pixels, targets = batch_of(tmp_path, "mask-rcnn", 12, 96)
    for image, [mask] in zip(pixels[:, 1].numpy(), (target.masks.numpy() for target in targets), strict=True):
        inside = image[cv2.erode(mask, np.ones((3, 3))) > 0]
        around = image[cv2.dilate(mask, np.ones((5, 5))) > cv2.dilate(mask, np.ones((3, 3)))]
        assert inside.std() < 10 and inside.max() < np.quantile(around, 0.5)


def test_a_hairline_is_an_object_when_whole_shots_are_scored(tmp_path, monkeypatch):
    write_shot(tmp_path / "in/a", [], labels=[box(10, 20.6, 100, 0.3, "rope")])
    dataset = powerdata.tile(tmp_path / "in", output=tmp_path / "dataset", size=64).dataset
    run = powerdata.train(dataset, output=tmp_path / "run", model="mask-rcnn", backbone="tiny", size=64, steps=1).run
    data = powerdata.open_dataset(dataset)
    monkeypatch.setattr(instances, "detect_instances", lambda *_: [])
    [compared] = load_predictor(run)._compare(data, data.coco())
    [label] = compared.labels
    assert mask_of([rle_of(label.rings, 120, 160)], 120, 160).sum() >= 100
