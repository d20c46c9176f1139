"""A photo's features: ORB corners to match it with others, and a sketch of its ground to confirm a match."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from powerdata.shots import Order, Pixels

VERSION = 1
"""Raise this when the features change, so that cached ones are made again."""
WIDTH, HEIGHT = 432, 288
"""Every photo is stretched to this shape, so a copy that was squashed to a square matches its original."""
SKETCH = (72, 48)
CORNERS = 400

_SMALLEST = 96
_BORDER = 16


class Features(NamedTuple):
    sketch: Pixels
    descriptors: Pixels
    points: NDArray[np.uint8]
    """For each corner x and y, in 256ths of the photo, and its direction in 256ths of a turn."""


def describe(pixels: Pixels, order: Order = "RGB") -> bytes:
    """Return the features of an upright photo, 18 kB at most; none for one too small to show a scene."""
    height, width = pixels.shape[:2]
    # A small photo gets a smaller thumbnail, so that describing it stays cheap beside writing it.
    scale = min(1.0, 0.75 * math.sqrt(width * height / (WIDTH * HEIGHT)))
    if scale * WIDTH < _SMALLEST:
        return b""
    size = round(WIDTH * scale), round(HEIGHT * scale)
    grey = _thumbnail(pixels, size[::-1] if height > width else size, order)
    grey = cv2.rotate(grey, cv2.ROTATE_90_CLOCKWISE) if height > width else grey
    # The median takes out cables and lettering, which look alike over any ground.
    ground = cv2.medianBlur(cv2.resize(grey, (SKETCH[0] * 3, SKETCH[1] * 3), interpolation=cv2.INTER_LINEAR), 5)
    sketch = cv2.resize(ground, SKETCH, interpolation=cv2.INTER_AREA)
    return sketch.tobytes() + _corners(grey, round(CORNERS * scale**2))


def _corners(grey: cv2.typing.MatLike, most: int) -> bytes:
    """Return corners from all over the photo. The strongest alone would all lie on a pole or a caption."""
    orb = cv2.ORB.create(3 * most, 1.3, 3, _BORDER, scoreType=cv2.ORB_FAST_SCORE, fastThreshold=20)
    corners, descriptors = orb.detectAndCompute(cv2.createCLAHE(3.0, (6, 4)).apply(grey), None)
    if not corners:
        return b""
    angles, strengths = np.array([(corner.angle, corner.response) for corner in corners]).T
    places = np.column_stack([cv2.KeyPoint.convert(corners), angles]) * 256 / (*grey.shape[::-1], 360)
    rows = np.column_stack([descriptors, places.clip(0, 255).astype(np.uint8)])
    rows = rows[np.lexsort((*rows[:, 32:].T, -strengths))]
    cells = rows[:, 32] // 32 * 8 + rows[:, 33] // 32
    return bytes(rows[np.argsort(turns(cells), kind="stable")[:most]].tobytes())


def turns(values: NDArray[np.integer]) -> NDArray[np.int64]:
    """Return, for each value, how many equal ones come before it."""
    order = np.argsort(values, kind="stable")
    before = np.empty(len(values), np.int64)
    before[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return before


def _thumbnail(pixels: Pixels, size: tuple[int, ...], order: Order) -> cv2.typing.MatLike:
    # Averaging all of a 4K photo would cost more than the rest together; 16 samples a pixel are enough.
    double = cv2.resize(pixels, (size[0] * 2, size[1] * 2), interpolation=cv2.INTER_LINEAR)
    grey = cv2.cvtColor(double, cv2.COLOR_RGB2GRAY if order == "RGB" else cv2.COLOR_BGR2GRAY)
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA)


def unpack(features: bytes) -> Features:
    data = np.frombuffer(features, np.uint8)
    rows = data[SKETCH[0] * SKETCH[1] :].reshape(-1, 35)
    return Features(data[: SKETCH[0] * SKETCH[1]].reshape(SKETCH[::-1]), rows[:, :32], rows[:, 32:])


def bands(sketch: Pixels) -> NDArray[np.float32]:
    """Return the detail of a sketch without its lighting, which unrelated photos often share."""
    values = sketch.astype(np.float32)
    return np.asarray(cv2.GaussianBlur(values, (0, 0), 0.7) - cv2.GaussianBlur(values, (0, 0), 2.0), np.float32)
