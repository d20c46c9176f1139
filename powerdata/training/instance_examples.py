"""Training batches for the instance models: each image flipped, scaled, shifted and recoloured at random."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch

from powerdata.formats.coco_types import CocoAnnotation
from powerdata.geometry.raster import mask_of, rle_of
from powerdata.models.pyramid import COARSEST
from powerdata.models.rcnn_targets import Truth
from powerdata.photos import read_photo
from powerdata.shots import Floats, Pixels

ZOOM = (0.65, 1.3)
COLOUR = 0.3
_GREY = 114


@dataclass(frozen=True)
class Example:
    path: Path
    width: int
    height: int
    annotations: list[CocoAnnotation]


@dataclass(frozen=True)
class InstanceExamples:
    examples: list[Example]
    labels: dict[int, int]
    """The network's label for each category id."""
    size: int
    """The longer side of an image, before the random zoom."""
    varied: bool
    """Without it, images are only flipped."""

    def __len__(self) -> int:
        return len(self.examples)

    def batch(self, indices: Sequence[int], random: np.random.Generator) -> tuple[torch.Tensor, list[Truth]]:
        chosen = [self.examples[index] for index in indices]
        sides = np.array([fitted(example.width, example.height, self.size) for example in chosen])
        width, height = (math.ceil(side / COARSEST) * COARSEST for side in sides.max(axis=0))
        images = np.full((len(chosen), height, width, 3), _GREY, np.uint8)
        truths = [self._draw(*each, random) for each in zip(chosen, sides, images, strict=True)]
        return torch.from_numpy(images).permute(0, 3, 1, 2), truths

    def _draw(self, example: Example, sides: Floats, canvas: Pixels, random: np.random.Generator) -> Truth:
        """Paint one example on `canvas`, and return its objects there."""
        zoom = math.exp(random.uniform(*np.log(ZOOM))) if self.varied else 1
        width, height = (max(1, round(side * zoom)) for side in sides)
        pixels = resized(read_photo(example.path), width, height)
        flip = random.random() < 0.5
        pixels = np.asarray(cv2.flip(pixels, 1), np.uint8) if flip else pixels
        room = np.array([canvas.shape[1] - width, canvas.shape[0] - height])
        x, y = np.round(room * random.random(2) * self.varied).astype(int)
        shown = pixels[max(0, -y) : canvas.shape[0] - y, max(0, -x) : canvas.shape[1] - x]
        place = canvas[max(0, y) : y + height, max(0, x) : x + width]
        place[:] = _recoloured(shown, random) if self.varied else shown
        scale = np.array([width / example.width * (-1 if flip else 1), height / example.height])
        return self._truth(example, scale, np.array([x + width * flip, y]), *canvas.shape[:2])

    def _truth(self, example: Example, scale: Floats, shift: Floats, height: int, width: int) -> Truth:
        boxes, labels, masks, ignored = [], [], [], []
        for annotation in example.annotations:
            rings = [(np.reshape(ring, (-1, 2)) * scale + shift).ravel().tolist() for ring in annotation.segmentation]
            rle = rle_of(rings, height, width)
            if annotation.iscrowd:
                ignored.append(rle)
            elif (mask := np.ascontiguousarray(mask_of([rle], height, width))).any():
                x, y, across, down = cv2.boundingRect(mask)
                boxes.append((x, y, x + across, y + down))
                labels.append(self.labels[annotation.category_id])
                masks.append(mask)
        return Truth(
            torch.tensor(boxes, dtype=torch.float32).view(-1, 4),
            torch.tensor(labels, dtype=torch.long),
            torch.from_numpy(np.array(masks, np.uint8).reshape(-1, height, width)),
            torch.from_numpy(mask_of(ignored, height, width)) if ignored else None,
        )


def fitted(width: int, height: int, size: int) -> tuple[int, int]:
    """Return the sides of an image that is scaled until its longer one is `size`."""
    scale = size / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def resized(pixels: Pixels, width: int, height: int) -> Pixels:
    method = cv2.INTER_AREA if width < pixels.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=method), np.uint8)


def _recoloured(pixels: Pixels, random: np.random.Generator) -> Pixels:
    brightness, contrast, saturation = random.uniform(1 - COLOUR, 1 + COLOUR, 3)
    mixing = brightness * contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    offset = np.full((3, 1), brightness * (1 - contrast) * _GREY)
    return np.asarray(cv2.transform(pixels, np.hstack([mixing, offset])), np.uint8)
