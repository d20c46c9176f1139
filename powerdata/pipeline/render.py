"""Moves a sample's pixels."""

import os
from collections.abc import Mapping
from functools import cache
from typing import Any

import cv2
import numpy as np

from powerdata.geometry.transform import is_affine, move_points, scaling, translation
from powerdata.pipeline.plan import Placement, Sample, Size
from powerdata.shots import Pixels

_CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])


def scaled(pixels: Pixels, size: Size) -> Pixels:
    """Return the photo at its working size. Shrinking averages, so that a thin cable fades but never falls between."""
    height, width = pixels.shape[:2]
    if size == (width, height):
        return pixels
    between = (min(size[0], width), min(size[1], height))
    shrunk = cv2.resize(pixels, between, interpolation=cv2.INTER_AREA)
    return np.asarray(shrunk if between == size else cv2.resize(shrunk, size), np.uint8)


def render(sample: Sample, photos: Mapping[str, Pixels]) -> Pixels:
    """Return the image, from the photos at their working size. Where no photo reaches, it is of one colour."""
    width, height = sample.size
    first = sample.placements[0]
    if first.region == (0, 0, width, height):
        pixels = _placed(first, photos[first.shot.id], sample.window is not None)
    else:
        pixels = np.zeros((height, width, 3), np.uint8)
        for placement in sample.placements:
            left, top, right, bottom = placement.region
            pixels[top:bottom, left:right] = _placed(placement, photos[placement.shot.id], sample.window is not None)
    return _degraded(pixels, sample.effects, sample.seed) if sample.effects else pixels


def _placed(placement: Placement, photo: Pixels, is_cut: bool) -> Pixels:
    left, top, right, bottom = placement.region
    size = (right - left, bottom - top)
    if is_cut:
        x, y = -round(placement.matrix[0, 2]), -round(placement.matrix[1, 2])
        return photo[y : y + size[1], x : x + size[0]]
    full, working = placement.shot.photo, photo.shape[1::-1]
    matrix = translation(-left, -top) @ placement.matrix @ scaling(full.width / working[0], full.height / working[1])
    # Only the part in view is handed over, because OpenCV warps nothing wider than 32,767 pixels.
    seen = move_points(_CORNERS * size, np.asarray(np.linalg.inv(matrix), float))
    x, y = np.clip(seen.min(axis=0) - 2, 0, np.subtract(working, 1)).astype(int).tolist()
    x_end, y_end = np.maximum(seen.max(axis=0) + 3, (x + 1, y + 1)).astype(int).tolist()
    # OpenCV puts a pixel's centre at whole coordinates, where we put its corner.
    matrix = translation(-0.5, -0.5) @ matrix @ translation(x + 0.5, y + 0.5)
    part = photo[y:y_end, x:x_end]
    pixels = cv2.warpAffine(part, matrix[:2], size) if is_affine(matrix) else cv2.warpPerspective(part, matrix, size)
    if placement.colour is not None:
        cv2.transform(pixels, placement.colour, pixels)
    return np.asarray(pixels, np.uint8)


def _degraded(pixels: Pixels, effects: tuple[str, ...], seed: int) -> Pixels:
    library = _albumentations()
    choices = {
        # A blur that is not centred would move the cables off their labels.
        "blur": [
            library.MotionBlur((3, 7), allow_shifted=False, direction_range=(0, 0)),
            library.GaussianBlur(0, (0.4, 1)),
        ],
        "noise": [library.GaussNoise((0.01, 0.05)), library.SaltAndPepper((0.001, 0.005))],
    }
    steps = [library.OneOf(choices[effect], p=1) for effect in effects]
    return np.ascontiguousarray(library.Compose(steps, seed=seed)(image=pixels)["image"])


@cache
def _albumentations() -> Any:
    # Without this it asks the network for its newest version.
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations

    return albumentations
