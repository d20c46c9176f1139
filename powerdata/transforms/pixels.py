"""Moves a sample's pixels."""

import math
from collections.abc import Mapping
from typing import Protocol

import cv2
import numpy as np

from powerdata.geometry.transform import is_affine, move_points, scaling, translation
from powerdata.shots import Floats, Pixels, Size
from powerdata.transforms.effects import degraded
from powerdata.transforms.sample import CORNERS, Framing, Placement, Sample, working_size

Box = tuple[int, int, int, int]
"""A left, top, right and bottom."""

# Below this scale, which no build reaches, interpolation would skip pixels, so they are averaged first.
_SKIPPING = 0.45


class Pieced(Protocol):
    """A photo whose pixels are fetched only where they are needed."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def part(self, box: Box, corners: Floats | None = None, margin: int = 0) -> Pixels:
        """Return the pixels in a box. With `corners`, only those within `margin` of that quadrilateral are right."""


def scaled(pixels: Pixels, size: Size) -> Pixels:
    """Return pixels at that width and height. Shrinking averages, so that a thin cable fades but never drops out."""
    height, width = pixels.shape[:2]
    if size == (width, height):
        return pixels
    between = (min(size[0], width), min(size[1], height))
    shrunk = cv2.resize(pixels, between, interpolation=cv2.INTER_AREA)
    return np.asarray(shrunk if between == size else cv2.resize(shrunk, size), np.uint8)


def at_working_size(pixels: Pixels, framing: Framing) -> Pixels:
    """Return a photo scaled as a build with this framing scales it. Only a `Resizing` changes it."""
    return scaled(pixels, working_size(pixels.shape[1], pixels.shape[0], framing))


def render(sample: Sample, photos: Mapping[str, Pixels | Pieced]) -> Pixels:
    """Return a sample's RGB pixels. `photos` has the pixels of each of its shots by id, at any scale."""
    width, height = sample.size
    first = sample.placements[0]
    if first.region == (0, 0, width, height):
        pixels = _placed(first, photos[first.shot.id], sample.fill)
    else:
        boxes = [placement.region for placement in sample.placements]
        pixels = np.empty((height, width, 3), np.uint8)
        if sum((right - left) * (bottom - top) for left, top, right, bottom in boxes) < width * height:
            pixels.fill(sample.fill)
        for placement, box in zip(sample.placements, boxes, strict=True):
            _placed(placement, photos[placement.shot.id], sample.fill, _part(pixels, box))
    return degraded(pixels, sample.effects, sample.seed) if sample.effects else pixels


def _placed(placement: Placement, photo: Pixels | Pieced, fill: int, into: Pixels | None = None) -> Pixels:
    left, top, right, bottom = placement.region
    size, full, (height, width, _) = (right - left, bottom - top), placement.shot.photo, photo.shape
    matrix = placement.matrix * (full.width / width, full.height / height, 1)
    pixels = _cropped(photo, matrix, placement.region)
    if pixels is None:
        pixels = _warped(photo, translation(-left, -top) @ matrix, size, fill)
    if placement.colour is not None:
        return np.asarray(cv2.transform(pixels, placement.colour, into), np.uint8)
    if into is not None:
        into[:] = pixels
    return pixels


def _cropped(photo: Pixels | Pieced, matrix: Floats, region: Box) -> Pixels | None:
    """Return what a matrix gives if it only scales and flips a box of whole pixels, which is far cheaper to do so."""
    (across, b, x), (c, down, y), last = matrix.tolist()
    if b or c or last != [0, 0, 1]:
        return None
    left, top, right, bottom = region
    box = (*sorted(((left - x) / across, (right - x) / across)), *sorted(((top - y) / down, (bottom - y) / down)))
    x0, x1, y0, y1 = whole = [round(edge) for edge in box]
    if math.dist(box, whole) > 1e-6 or min(x0, y0) < 0 or x1 > photo.shape[1] or y1 > photo.shape[0]:
        return None
    part, size = _part(photo, (x0, y0, x1, y1)), (right - left, bottom - top)
    if min(abs(across), abs(down)) < _SKIPPING:
        part = scaled(part, size)
    if across < 0 or down < 0:
        part = np.asarray(cv2.flip(part, -1 if across < 0 and down < 0 else int(across < 0)), np.uint8)
    return part if size == part.shape[1::-1] else np.asarray(cv2.resize(part, size), np.uint8)


def _part(photo: Pixels | Pieced, box: Box, corners: Floats | None = None, margin: int = 0) -> Pixels:
    left, top, right, bottom = box
    return photo[top:bottom, left:right] if isinstance(photo, np.ndarray) else photo.part(box, corners, margin)


def _warped(photo: Pixels | Pieced, matrix: Floats, size: Size, fill: int) -> Pixels:
    (a, b, _), (c, d, _), _ = matrix.tolist()
    scale, (height, width, _) = math.sqrt(abs(a * d - b * c)), photo.shape
    step = int(1 / scale) if scale < _SKIPPING and is_affine(matrix) else 1
    seen, margin = move_points(CORNERS * size, np.asarray(np.linalg.inv(matrix), float)), 2 * step
    xs, ys = seen.T.tolist()
    x, y = (int(min(max(min(own) - margin, 0), side - 1)) for own, side in ((xs, width), (ys, height)))
    box = x, y, min(int(max(max(xs) + margin, x) + 1), width), min(int(max(max(ys) + margin, y) + 1), height)
    # A copy of the part in view lies in the processor's cache, and within the 32,767 pixels that OpenCV can warp.
    part, moved = np.ascontiguousarray(_part(photo, box, seen, margin)), translation(x + 0.5, y + 0.5)
    if 1 < step <= min(part.shape[:2]):
        part = np.asarray(cv2.resize(part, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA), np.uint8)
        moved = translation(x, y) @ scaling(step, step) @ translation(0.5, 0.5)
    # OpenCV puts a pixel's centre at whole coordinates, where we put its corner.
    matrix = translation(-0.5, -0.5) @ matrix @ moved
    if is_affine(matrix):
        return np.asarray(cv2.warpAffine(part, matrix[:2], size, borderValue=(fill,) * 3), np.uint8)
    return np.asarray(cv2.warpPerspective(part, matrix, size, borderValue=(fill,) * 3), np.uint8)
