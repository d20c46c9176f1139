"""Decide whether two photos show the same ground."""

import cv2
import numpy as np
from numpy.typing import NDArray

from powerdata.curate.scenes_features import HEIGHT, SKETCH, WIDTH, Features, bands
from powerdata.shots import Floats

INLIERS = 12
AGREEMENT = 0.3
STILL_AGREEMENT = 0.75
"""Asked of two views that have not moved, because there a caption or a repeated layout agrees too."""

_SIZE = np.array([WIDTH, HEIGHT])
_CELL = 8
_STILL = 2.6


def compare(a: Features, b: Features) -> tuple[int, float] | None:
    """Return the corners that agree and how far the view moved, in frames; None for different ground.

    Corners propose how one view maps onto the other, and the sketches must then look alike over most of the overlap.
    """
    first, second = _matches(a, b)
    moved = np.abs(first - second).max(1) > _STILL
    if agreement(a, b, np.eye(3)) >= STILL_AGREEMENT:
        return int((~moved).sum()), 0.0
    if moved.sum() < INLIERS:
        return None
    mapping, agree = cv2.findHomography(first[moved], second[moved], cv2.USAC_FAST, 4.0, maxIters=300, confidence=0.98)
    if mapping is None:
        return None
    kept = agree.ravel() > 0
    # ORB finds one corner at several scales.
    inliers = len(np.unique(first[moved][kept] // 4 @ (1, WIDTH)))
    if inliers < INLIERS or agreement(a, b, np.asarray(mapping, float)) < AGREEMENT:
        return None
    return inliers, round(float(np.median(np.abs((first - second)[moved][kept] / _SIZE).max(1))), 3)


def _matches(a: Features, b: Features) -> tuple[Floats, Floats]:
    """Return the places of the corners that have a clear best partner."""
    if min(len(a.points), len(b.points)) < 2:
        return np.empty((0, 2)), np.empty((0, 2))
    apart, nearest = cv2.batchDistance(a.descriptors, b.descriptors, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=2)
    clear = (apart[:, 0] < 64) & (apart[:, 0] < 0.9 * apart[:, 1])
    return (a.points[clear, :2] + 0.5) * _SIZE / 256, (b.points[nearest[clear, 0], :2] + 0.5) * _SIZE / 256


def agreement(a: Features, b: Features, mapping: Floats) -> float:
    """Return the median correlation of the cells that both views show."""
    shrink = np.diag([SKETCH[0] / WIDTH, SKETCH[1] / HEIGHT, 1])
    shrink[:2, 2] = -0.5
    small = shrink @ mapping @ np.linalg.inv(shrink)
    first = bands(a.sketch)
    second = cv2.warpPerspective(
        bands(b.sketch), small, SKETCH, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderValue=(np.nan,)
    )

    def cells(values: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(values.reshape(SKETCH[1] // _CELL, _CELL, -1, _CELL).mean((1, 3)))

    energy = np.sqrt(cells(first * first) * cells(second * second))
    shown = energy > 0.1
    return float(np.median(cells(first * second)[shown] / energy[shown])) if shown.sum() >= 6 else 0.0
