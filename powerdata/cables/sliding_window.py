"""The probability of a line at every pixel of a photo, from overlapping windows that are blended."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from powerdata.geometry.grid import starts
from powerdata.shots import Pixels, Probabilities, Size

GREY = 128
"""The level that becomes 0 in a line network's input, and so the one to pad with."""
STRIDE = 32
"""What the height and width of its input must be multiples of."""
OVERLAP = 128


def blended(predict: Callable[[Pixels], Probabilities], pixels: Pixels, largest: int) -> Probabilities:
    """Return the probability of a line at each pixel of an RGB photo.

    `predict` maps a window of 1 x H x W x 3 to probabilities of H x W. No window has a side above `largest`.
    """
    height, width = pixels.shape[:2]
    padded = cv2.copyMakeBorder(pixels, 0, -height % STRIDE, 0, -width % STRIDE, cv2.BORDER_CONSTANT, value=(GREY,) * 3)
    probabilities = np.zeros(padded.shape[:2], np.float32)
    for rows, down in _windows(padded.shape[0], largest):
        for columns, across in _windows(padded.shape[1], largest):
            window = np.ascontiguousarray(padded[None, rows, columns], np.uint8)
            probabilities[rows, columns] += predict(window) * down[:, None] * across
    return probabilities[:height, :width]


def resized(probabilities: Probabilities, size: Size) -> Probabilities:
    """Return a map at that width and height."""
    height, width = probabilities.shape
    if size == (width, height):
        return probabilities
    interpolation = cv2.INTER_AREA if height * width > size[0] * size[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(probabilities, size, interpolation=interpolation), np.float32)


def _windows(length: int, largest: int) -> list[tuple[slice, Probabilities]]:
    """Cover one side with equal windows that start on the network's grid. Their weights add up to 1 everywhere."""
    count = max(1, math.ceil((length - OVERLAP) / (largest - OVERLAP)))
    side = math.ceil((length + (count - 1) * OVERLAP) / count / STRIDE) * STRIDE
    spans = [slice(start, start + side) for start in starts(length, side, OVERLAP * (count > 1))]
    # A window sees least at its edge, so its weight fades to nothing there.
    to_edge = np.minimum(np.arange(side), np.arange(side)[::-1]) + 0.5
    weight = np.square(to_edge.clip(max=OVERLAP)).astype(np.float32)
    total = np.zeros(length, np.float32)
    for span in spans:
        total[span] += weight
    return [(span, weight / total[span]) for span in spans]
