"""Which cables the photo and a model doubt. None of it needs torch."""

import cv2
import numpy as np
import pytest
import shapely
from line_scenes import box, wire, write_shot
from msgspec.structs import replace
from spoilt_cables import CABLES, LABELS, ROWS, SIZE, cable, doubts_of, judged, write_spoilt

import powerdata
from powerdata.geometry.raster import draw_mask, rings_of
from powerdata.metrics.ribbons import ribbons_of
from powerdata.scoring.doubts.judge import judge_lines
from powerdata.store.suspects import Suspect, doubt_shortlist, read_doubts


def mask(shapes, size=SIZE):
    return draw_mask([[np.ravel(shape["points"]).tolist()] for shape in shapes], size)


def built(tmp_path, cables, labels, **options):
    write_shot(tmp_path / "source/a", cables, SIZE, labels)
    dataset = powerdata.open_dataset(powerdata.convert(tmp_path / "source", output=tmp_path / "d", **options).dataset)
    return dataset, dataset[0]


def by_model(dataset, shot, seen, size=SIZE):
    """Judge images of that size by a model that sees exactly these shapes."""
    target = draw_mask([rings_of(each) for each in shot.geometries()], SIZE)
    layers = dataset.pixels(shot), target, np.ones_like(target), mask(seen).astype(np.float32)
    return judge_lines(dataset, shot, *(cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in layers))


def assert_each_kind_is_placed(doubts):
    assert sorted(doubt.kind for doubt in doubts) == sorted(ROWS.keys() - {"right"})
    for doubt in doubts:
        x, y = np.transpose(doubt.points)
        assert np.abs(y - ROWS[doubt.kind] - x / 32).max() < 2, doubt
        assert x.min() == pytest.approx(320 * (doubt.kind == "short"), abs=30) and x.max() > 615
        assert shapely.LineString(doubt.correction or None).length == pytest.approx(
            640 * (doubt.kind != "spurious"), abs=25
        )


def test_each_kind_of_mistake_is_named_without_training(tmp_path):
    doubts = doubts_of(*built(tmp_path, CABLES, LABELS))
    assert_each_kind_is_placed(doubts)
    assert [doubt.score for doubt in doubts] == sorted((doubt.score for doubt in doubts), reverse=True)
    assert {doubt.reason for doubt in doubts} > {"A label lies about 8 px beside its cable."}


@pytest.mark.parametrize("size", [SIZE, (320, 320)])
@pytest.mark.parametrize("source_is_there", [True, False])
def test_points_are_in_the_photo_whatever_the_size_of_the_images(tmp_path, size, source_is_there):
    dataset, shot = built(tmp_path, CABLES, LABELS)
    if not source_is_there:
        (tmp_path / "source").rename(tmp_path / "gone")
    assert_each_kind_is_placed(by_model(dataset, shot, CABLES, size).doubts)


@pytest.mark.parametrize("seed", range(4))
def test_one_wrong_cable_among_a_dozen_is_the_only_doubt(tmp_path, seed):
    random = np.random.default_rng(seed)
    rows, widths, slope = (
        np.arange(12) * 30 + random.uniform(40, 50, 12),
        random.uniform(3, 6, 12),
        random.uniform(-30, 60),
    )
    cables = [wire((0, row), (640, row + slope), width=width) for row, width in zip(rows, widths, strict=True)]
    wrong, labels = random.integers(12), list(cables)
    moved = {"points": (np.array(cables[wrong]["points"]) + np.array([0, 1.5 * widths[wrong]])).tolist()}
    labels[wrong : wrong + 1] = [cables[wrong] | moved] * (seed % 2)
    [doubt] = by_model(*built(tmp_path, cables, labels), cables).doubts
    assert doubt.kind == ("shifted" if seed % 2 else "missing") and doubt.score > 0.6
    assert shapely.Polygon(cables[wrong]["points"]).buffer(0.5).contains(shapely.LineString(doubt.points))


def test_right_labels_raise_no_doubt_as_outlines_or_as_rough_strokes(tmp_path):
    strokes = [{"label": "cable", "shape_type": "line", "points": [[0, row + 3], [640, row + 18]]} for row in (30, 90)]
    dataset, shot = built(tmp_path, CABLES, strokes + CABLES[2:])
    assert len(shot.fitted) == 2 and not doubts_of(dataset, shot) and not by_model(dataset, shot, CABLES).doubts


def test_an_ignored_region_needs_no_label_and_a_cable_may_stop_at_a_tower(tmp_path):
    labels = [box(0, 80, 640, 40, "void"), cable(210, until=0.5), box(320, 190, 320, 60, "tower")]
    assert not doubts_of(*built(tmp_path, [cable(90), cable(210)], labels))


def test_a_piece_of_a_mask_gives_each_of_its_cables():
    lines = [
        shapely.LineString(ends) for ends in ([(0, 90), (640, 200)], [(0, 300), (640, 60)], [(200, 0), (300, 480)])
    ]
    ribbons = ribbons_of(shapely.union_all([line.buffer(3, cap_style="flat") for line in lines]))
    assert len(ribbons) == 3 and all(ribbon.width == pytest.approx(6, abs=0.6) for ribbon in ribbons)
    assert all(min(line.hausdorff_distance(shapely.LineString(r.line)) for r in ribbons) < 12 for line in lines)


@pytest.mark.parametrize(
    "shape", [shapely.box(0, 0, 80, 60), shapely.box(0, 0, 0.1, 0.1), shapely.Point(0, 0).buffer(50)]
)
def test_a_blob_is_no_cable(shape):
    assert ribbons_of(shape) == []


def test_a_crack_is_judged_by_the_mask_as_a_whole(tmp_path):
    def crack(x, y):
        turns = np.linspace(0, 5, 40)
        outline = shapely.LineString(np.c_[x + 50 * np.cos(turns), y + 30 * np.sin(turns)]).buffer(2)
        return {"label": "crack", "shape_type": "polygon", "points": list(outline.exterior.coords)}

    cracks = [crack(100, 100), crack(400, 300)]
    dataset, shot = built(tmp_path, cracks, cracks[:1], line_classes=["crack"])
    suspect = Suspect.by_worst(shot, by_model(dataset, shot, cracks).doubts)
    assert suspect.kind == "missing" and shapely.box(340, 260, 460, 340).contains(shapely.Point(suspect.where[:2]))
    assert not by_model(dataset, shot, cracks[:1]).doubts


def test_a_shot_with_no_right_label_outranks_one_slip(tmp_path):
    slip, bare = (
        by_model(*built(tmp_path / str(len(own)), CABLES, own), CABLES).doubts
        for own in (CABLES[1:], [box(0, 0, 9, 9, "cable")])
    )
    assert bare[0].score > slip[0].score and len(bare) == len(CABLES)


def test_stored_cables_follow_their_shot_and_lapse_with_its_labels(tmp_path):
    write_spoilt(tmp_path / "source/a")
    dataset = judged(tmp_path / "source")
    [shot] = dataset
    assert_each_kind_is_placed(doubts := read_doubts(dataset.root, [replace(shot, id="renamed")]))
    assert {doubt.shot for doubt in doubts} == {"renamed"}
    assert read_doubts(dataset.root, [replace(shot, labels_digest="mended")]) == []
    other = replace(doubts[-1], shot="other", score=0.01)
    assert doubt_shortlist([other, *doubts], 2) == [*doubts[:2], other]
