"""Augmented images show real pixels, and their labels lie on them."""

import cv2
import numpy as np
import pytest
from making import (
    STRIP,
    band,
    box,
    encoded,
    ground,
    listed,
    mask_of,
    outputs,
    pixels_of,
    raster,
    shape,
    shots_in,
    tree,
    write_shot,
    write_shots,
)

import powerdata
from powerdata.geometry.transform import rotation, translation
from powerdata.photos import probe
from powerdata.shots import Shape, Shot
from powerdata.transforms.pixels import render
from powerdata.transforms.sample import Placement, Sample
from powerdata.transforms.shapes import ShapeTransformer


def one_sample(pixels, points, matrix, size, colour=None):
    import shapely

    shot = Shot("a", probe(encoded(pixels, "PNG")), (Shape("cable", shapely.Polygon(points).wkb),))
    sample = Sample("a.png", size, (Placement(shot, matrix, (0, 0, *size), colour),))
    [(_, drawn)] = ShapeTransformer([shot]).transform([sample])
    return render(sample, {"a": pixels}), raster([ring for _, rings in drawn for ring in rings], size)


def grown(mask, by=1):
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * by + 1,) * 2, np.uint8)) > 0


def test_rotation_never_mirrors_a_cable_near_the_edge():
    pixels = np.full((100, 100, 3), 60, np.uint8)
    pixels[5:8] = 250
    image, mask = one_sample(
        pixels, box(0, 5, 100, 8), translation(50, 50) @ rotation(30) @ translation(-50, -50), (100, 100)
    )
    bright = image[..., 0] > 155
    assert bright.sum() > 150 and (bright & mask).sum() / (bright | mask).sum() > 0.9
    assert not image[0, -1].any()


def test_a_crop_of_the_empty_corner_of_a_cables_box_has_no_annotation():
    _, mask = one_sample(ground(0, (200, 200)), band((0, 0), (200, 200), 4), translation(-140, 0), (50, 50))
    assert not mask.any()


def test_brightness_saturates_and_leaves_the_mask():
    brighter = np.column_stack([np.eye(3), [20.0] * 3])
    image, mask = one_sample(np.full((64, 128, 3), 250, np.uint8), STRIP, np.eye(3), (128, 64), brighter)
    assert (image == 255).all() and mask.sum() == 200


@pytest.mark.parametrize(
    "options",
    [{"tile": 96}, {"tile": 96, "warp": True}, {"resize": 128}, {"tile": 256}, {"resize": 160, "fit": "keep"}],
)
def test_labels_lie_on_the_paint(tmp_path, options):
    source = write_shots(tmp_path / "source", 6, paint=True, suffix=".png")
    dataset = powerdata.build(source, output=tmp_path / "dataset", brightness=0, **options).dataset
    shared = either = 0
    for image in listed(dataset)["images"]:
        light, mask = pixels_of(dataset, image).min(axis=2), mask_of(dataset, image)
        bright = light > 160
        inner = np.s_[1:-1, 1:-1]
        assert (bright & ~grown(mask))[inner].sum() <= 2 and (mask & ~grown(light > 115))[inner].sum() <= 6
        shared, either = shared + (bright & mask).sum(), either + (bright | mask).sum()
    assert shared / either > 0.87
    assert powerdata.check(dataset).ok


def test_a_rotated_tile_is_sampled_from_the_shot_around_it(tmp_path):
    source = write_shots(tmp_path / "source", 1, size=(192, 192), suffix=".png")
    dataset = powerdata.build(source, output=tmp_path / "dataset", tile=64, copies=4, mosaic=0, brightness=0).dataset
    middle = [image for image in listed(dataset)["images"] if "_64_64~" in image["file_name"]]
    assert len(middle) == 4
    assert all(pixels_of(dataset, image).max(axis=2).min() > 0 for image in middle)


def test_mosaics_take_four_training_shots_of_one_fold(tmp_path):
    dataset = powerdata.build(
        write_shots(tmp_path / "source", 40), output=tmp_path / "dataset", tile=128, folds=5
    ).dataset
    places = powerdata.open_dataset(dataset).assignments
    images = listed(dataset)["images"]
    mosaics = [image for image in images if "~mosaic" in image["file_name"]]
    assert len(mosaics) == sum("~copy" in image["file_name"] for image in images) == 32 * 2
    for image in mosaics:
        assert len(image["shots"]) == 4 and image["window"] is None
        assert len({(places[shot].split, places[shot].fold) for shot in image["shots"]}) == 1
    for fold in range(1, 6):
        assert not shots_in(dataset, f"fold{fold}_train") & (
            shots_in(dataset, f"fold{fold}_val") | shots_in(dataset, "test")
        )
        assert not any(image["augmented"] for image in listed(dataset, f"fold{fold}_val")["images"])


def test_min_visible_drops_what_a_mosaic_cuts(tmp_path):
    for number in range(8):
        write_shot(tmp_path / "source", f"s{number}x", [shape(box(90, 50, 110, 70), "helmet")])
    cut = {}
    for share in (0, 1):
        summary = powerdata.build(
            tmp_path / "source", output=tmp_path / str(share), copies=0, mosaic=8, min_visible=share
        )
        sides = np.array(
            [np.ptp(np.reshape(a["segmentation"], (-1, 2)), axis=0) for a in listed(summary.dataset)["annotations"]]
        )
        assert len(sides) > 20
        cut[share] = (np.abs(sides[:, 0] - sides[:, 1]) > 0.5).sum()
    assert cut[0] > 0 == cut[1]


def test_without_a_line_class_photos_stay_whole_and_upright(tmp_path, cli):
    for number in range(4):
        write_shot("source", f"s{number}x", [shape(box(600, 100, 900, 250), "helmet")], (1500, 900))
    assert "kept whole" in cli("build", "source", "--mosaic", 0, "--copies", 3).stderr
    coco = listed("dataset")
    assert {(image["width"], image["height"]) for image in coco["images"]} == {(1024, 614)}
    assert max(annotation["bbox"][1] for annotation in coco["annotations"]) < 200
    assert not (tmp_path / "dataset/masks").exists()


def test_noise_and_blur_change_pixels_alone_and_repeatably(tmp_path):
    source = write_shots(tmp_path / "source", 3)
    plain = outputs(powerdata.build(source, output=tmp_path / "plain", tile=128).dataset)
    first, second = (
        outputs(powerdata.build(source, output=tmp_path / str(n), tile=128, noise=True, blur=True, workers=n).dataset)
        for n in (1, 2)
    )
    assert first == second
    assert {name for name in plain if plain[name] != first[name]} == {
        n for n in plain if n.startswith("images") and "~" in n
    }


def test_noise_of_an_earlier_release_is_redrawn_and_without_sources_kept(tmp_path, monkeypatch):
    source = write_shots(tmp_path / "source", 3)
    today = powerdata.build(source, output=tmp_path / "today", tile=128, noise=True, workers=1)
    with monkeypatch.context() as patch:
        patch.setattr("powerdata.pipeline.jobs.RenderJob.version", 2)
        patch.setattr("powerdata.transforms.pixels.degraded", lambda pixels, *_: 255 - pixels)
        old = powerdata.build(source, output=tmp_path / "old", tile=128, noise=True, workers=1)
    drawn = outputs(old.dataset)
    source.rename(tmp_path / "away")
    assert powerdata.build(old.dataset).fingerprint == old.fingerprint != today.fingerprint
    assert outputs(old.dataset) == drawn
    (tmp_path / "away").rename(source)
    redrawn = powerdata.build(old.dataset)
    assert (redrawn.fingerprint, redrawn.fingerprints) == (today.fingerprint, old.fingerprints)
    assert outputs(old.dataset) == outputs(today.dataset) != drawn
    assert not redrawn.changes.lists and powerdata.check(old.dataset).ok


def test_the_augmentation_seed_leaves_the_split(tmp_path):
    dataset = powerdata.build(write_shots(tmp_path / "source", 10), output=tmp_path / "dataset", tile=128).dataset
    before = tree(dataset, ("images/", "shots.csv"))
    powerdata.augment(dataset, seed=1)
    after = tree(dataset, ("images/", "shots.csv"))
    assert {name for name in before if before[name] != after[name]} == {name for name in before if "~" in name}
