"""How a shot's line mask, as a whole, disagrees with a model that never saw it. The lines may have any form.

A low IoU alone mostly finds the shots that are hard for the model. Each kind of mistake leaves a sign of its own.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from powerdata.metrics.lines import dilate, least_length
from powerdata.metrics.matches import middle_line
from powerdata.metrics.ribbons import few_points
from powerdata.metrics.types import LabelError, LabelErrorKind
from powerdata.shots import Pixels, Probabilities

SLACK = 3
"""Pixels between a label and the model's line that are put down to either's inexactness."""
REACH = 40
"""How far away a misplaced label's cable is looked for."""
SURE, DOUBTFUL = 0.7, 0.2
SHIFT_WEIGHT, SPURIOUS_WEIGHT = 2.0, 0.5
"""A model often misses a faint cable and seldom sees a sure one beside a right label, so the signs weigh unequally."""
NOTEWORTHY = 0.1
_SAMPLE = 4000


def line_label_error(
    probabilities: Probabilities, target: Pixels, valid_mask: Pixels, size: tuple[int, int]
) -> LabelError:
    """Return the likeliest error in the `target` mask, given a model's `probabilities`, where `valid_mask` is 1.

    Its place is given in a photo whose width and height are `size`, whatever the size of the three arrays.
    """
    scale = np.divide(size, target.shape[::-1])
    target, predicted = target & valid_mask, (probabilities > 0.5).view(np.uint8) & valid_mask
    unlabelled = _without_specks((probabilities > SURE) & valid_mask & ~dilate(target, SLACK))
    unseen = _without_specks(target & ~dilate((probabilities > DOUBTFUL).view(np.uint8), SLACK))
    # A hairline's worth of pixels in each denominator keeps a stray mark on an empty shot from counting in full.
    hairline = max(target.shape) / 2
    missing = np.count_nonzero(unlabelled) / (np.count_nonzero(predicted) + hairline)
    spurious = np.count_nonzero(unseen) / (np.count_nonzero(target) + hairline)
    gain, offset = _better_fit(predicted, target)
    beside = unlabelled & _spread(unseen), unseen & _spread(unlabelled)
    paired = 2 * min(map(np.count_nonzero, beside)) / (np.count_nonzero(predicted | target) + hairline)

    shift = max(SHIFT_WEIGHT * gain, paired)
    score = float(1 - (1 - min(shift, 0.99)) * (1 - missing) * (1 - SPURIOUS_WEIGHT * spurious))
    if score < NOTEWORTHY:
        return LabelError(score, "none", None)

    def error(kind: LabelErrorKind, mask: Pixels, detail: str) -> LabelError:
        rim = max(_rims(mask), key=lambda each: cv2.contourArea(each) + len(each) / 2)
        x, y, width, height = cv2.boundingRect(rim)
        (left, top), (right, bottom) = np.rint(np.array([[x, y], [x + width, y + height]]) * scale).astype(int).tolist()
        where = left, top, max(1, right - left), max(1, bottom - top)
        return LabelError(score, kind, where, detail, few_points(middle_line(rim[:, 0] + 0.5) * scale, size))

    if shift >= max(0.7 * missing, SPURIOUS_WEIGHT * spurious):
        off = target & ~predicted if SHIFT_WEIGHT * gain > paired else beside[1]
        how_far = f"about {math.hypot(*(offset * scale)):.0f} px " if SHIFT_WEIGHT * gain > paired else ""
        return error("shifted", off, f"A label lies {how_far}beside its cable.")
    if missing >= SPURIOUS_WEIGHT * spurious:
        return error("missing", unlabelled, f"{missing:.0%} of the cable that the model sees has no label.")
    return error("spurious", unseen, f"The model sees no cable under {spurious:.0%} of the labels.")


def _better_fit(predicted: Pixels, target: Pixels) -> tuple[float, tuple[int, int]]:
    """Return how much Dice the labels gain when they all move by the best offset, and that offset."""
    if not predicted.any() or not target.any():
        return 0.0, (0, 0)
    places = np.flatnonzero(target.view(bool))
    sample = np.random.default_rng(0).choice(places, min(len(places), _SAMPLE), replace=False)
    around = sliding_window_view(np.pad(predicted, REACH), (2 * REACH + 1, 2 * REACH + 1))
    overlaps = around[np.divmod(sample, target.shape[1])].sum(axis=0, dtype=np.uint16) * (len(places) / len(sample))
    best, unmoved = float(overlaps.max()), float(overlaps[REACH, REACH])
    # A straight cable fits as well anywhere along itself, so the shortest of the good offsets is the one to tell.
    offsets = np.argwhere(overlaps >= best - 0.15 * (best - unmoved)) - REACH
    down, across = offsets[np.square(offsets).sum(1).argmin()]
    total = np.count_nonzero(predicted) + len(places) + max(target.shape)
    return 2 * (best - unmoved) / total, (int(across), int(down))


def _rims(mask: Pixels) -> Sequence[np.ndarray]:
    return cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]


def _without_specks(mask: Pixels) -> Pixels:
    """Drop the pieces that are too short to be a stretch of cable."""
    long = [rim for rim in _rims(mask) if math.hypot(*cv2.boundingRect(rim)[2:]) >= least_length(mask)]
    return np.asarray(cv2.drawContours(np.zeros_like(mask), long, -1, (1,), cv2.FILLED), np.uint8) & mask


def _spread(mask: Pixels) -> Pixels:
    return np.asarray(cv2.dilate(mask, np.ones((REACH + 1, REACH + 1), np.uint8)), np.uint8)
