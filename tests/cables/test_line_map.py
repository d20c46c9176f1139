import cv2
import numpy as np
import pytest

from powerdata.cables.line_map import LineMap

SIZE = (640, 400)


def drawn(*lines, width=5):
    mask = np.zeros(SIZE[::-1], np.uint8)
    for start, end in lines:
        cv2.line(mask, start, end, 1, width)
    return mask


def test_the_final_mask_loses_what_is_no_cable_and_closes_a_doubtful_stretch():
    cable, dash = drawn(((0, 60), (640, 140))), drawn(((300, 300), (330, 310)))
    seen = (cable | dash).astype(np.float32)
    seen[250:330, 450:530] = 1
    seen[:200, 300:340] *= 0.3
    final, plain = (LineMap(seen, only_cables).mask(SIZE) for only_cables in (True, False))
    assert np.array_equal(plain, seen > 0.5) and cv2.connectedComponents(plain)[0] - 1 == 4
    assert cv2.connectedComponents(final)[0] - 1 == 1
    assert not (final & ~cable).any() and final.sum() > 0.97 * cable.sum()


@pytest.mark.parametrize("seed", range(12))
def test_long_cables_of_any_width_and_bearing_come_through_whole(seed):
    random = np.random.default_rng(seed)
    across = [((0, int(random.integers(400))), (640, int(random.integers(400)))) for _ in range(2)]
    down = (int(random.integers(640)), 0), (int(random.integers(640)), 400)
    cables = drawn(*across, down, width=int(random.integers(2, 16)))
    final = LineMap(cables.astype(np.float32), only_cables=True).mask(SIZE)
    assert not (final & ~cables).any() and final.sum() > 0.98 * cables.sum()


def test_masks_and_strokes_are_given_at_the_photos_size():
    seen = np.zeros(SIZE[::-1], np.float32)
    seen[100:104] = 1
    line_map = LineMap(seen, only_cables=True)
    assert np.flatnonzero(line_map.mask((1280, 800)).all(axis=1)).tolist() == list(range(200, 208))
    [stroke] = line_map.strokes("wire", (1280, 800))
    assert stroke.label == "wire" and stroke.geometry.bounds == pytest.approx((0, 204, 1280, 204), abs=0.5)


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (40, 40)])
@pytest.mark.parametrize("level", [0, 1])
def test_a_blank_map_has_no_cable(shape, level):
    assert not LineMap(np.full(shape, level, np.float32), only_cables=True).mask(shape[::-1]).any()
