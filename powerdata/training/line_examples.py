"""Training examples for the line models: crops of a list's images, turned and recoloured afresh at every draw."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from powerdata.shots import Floats, Pixels
from powerdata.training.run import Settings

CACHE_BYTES = 2**30
NEAR_A_LINE = 0.6
"""The share of crops that are aimed at a line. Lines cover a few pixels in a hundred."""
ZOOM = 1.7
UNTURNED = 0.5
"""The share of crops that are only flipped or transposed, which leaves their pixels as sharp as a new photo's."""
REDRAWN = 0.85
"""How often an augmented image gives its turn to a plain one. Warped twice over, it is blurrier than any new photo."""
GREY = (128, 128, 128)


class Labelled(NamedTuple):
    """Pixels, and two masks of 0 and 1: where the lines are, and which pixels count."""

    pixels: Pixels
    lines: Pixels
    counted: Pixels


def network_input(pixels: Pixels | Tensor) -> Tensor:
    """Turn a stack of RGB images into what every line network takes: values from -2 to 2, channels last in memory."""
    return (torch.as_tensor(pixels).permute(0, 3, 1, 2).float() - 128) / 64


class LineExamples:
    """`plain` has the indices of the images that the dataset has not augmented."""

    def __init__(
        self, readers: Sequence[Callable[[], Labelled]], settings: Settings, plain: Sequence[int] = ()
    ) -> None:
        self.readers, self.size, self.varied = readers, settings.size, settings.recipe != "paper"
        self.plain, self._plain_set = plain, set(plain)
        self._cache: dict[int, tuple[Pixels, Pixels, NDArray[np.int32]]] = {}
        self._room = CACHE_BYTES

    def __len__(self) -> int:
        return len(self.readers)

    def batch(self, indices: Sequence[int], random: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Return the network's input, the truth, and each pixel's weight in the loss."""
        pixels, masks = zip(*(self._crop(index, random) for index in indices), strict=True)
        layers = torch.from_numpy(np.stack(masks)).unsqueeze(1)
        return network_input(np.stack(pixels)), (layers == 2).float(), (layers > 0).float()

    def _crop(self, index: int, random: np.random.Generator) -> tuple[Pixels, Pixels]:
        if self.varied and self.plain and index not in self._plain_set and random.random() < REDRAWN:
            index = self.plain[int(random.integers(len(self.plain)))]
        pixels, mask, aims = self._load(index)
        matrix = self._placement(np.array(mask.shape[::-1]), aims, random)
        size = self.size, self.size
        crop = cv2.warpAffine(pixels, matrix, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderValue=GREY)
        cut = cv2.warpAffine(mask, matrix, size, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
        if self.varied:
            crop = cv2.transform(crop, _recolouring(random))
        return np.asarray(crop, np.uint8), np.asarray(cut, np.uint8)

    def _placement(self, sides: NDArray[np.int64], aims: NDArray[np.int32], random: np.random.Generator) -> Floats:
        """Return the 2x3 matrix from the crop's pixels to the image's."""
        if not self.varied:
            return np.column_stack([np.eye(2), random.integers(np.maximum(sides - self.size, 0) + 1)])
        if random.random() < UNTURNED:
            zoom, turn = 1.0, random.permutation(np.eye(2))
        else:
            zoom, angle = ZOOM ** random.uniform(-1, 1), random.uniform(0, 2 * math.pi)
            turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        linear = turn * random.choice([-zoom, zoom], 2)
        reach = zoom * self.size / 2
        centre = random.uniform(0, sides)
        if len(aims) and random.random() < NEAR_A_LINE:
            centre = aims[random.integers(len(aims))] + random.uniform(-0.7, 0.7, 2) * reach
        # Crops may overhang a little, so that the network also learns the image's edge.
        margin = np.minimum(0.8 * reach, sides / 2)
        corner = centre.clip(margin, sides - margin) - linear.sum(1) * (self.size - 1) / 2
        return np.column_stack([linear, corner.round()])

    def _load(self, index: int) -> tuple[Pixels, Pixels, NDArray[np.int32]]:
        if index in self._cache:
            return self._cache[index]
        pixels, lines, counted = self.readers[index]()
        points = cv2.findNonZero(lines & counted)
        aims = np.empty((0, 2), np.int32) if points is None else points.reshape(-1, 2)[:: len(points) // 256 + 1]
        loaded = np.ascontiguousarray(pixels), (lines + 1) * counted, aims.astype(np.int32)
        self._room -= 4 * lines.size
        if self._room >= 0:
            self._cache[index] = loaded
        return loaded


def _recolouring(random: np.random.Generator) -> Floats:
    """Return a 3x4 colour matrix: a change of saturation, contrast, white balance and brightness."""
    saturation = random.uniform(0.5, 1.4)
    gains = 1.4 ** random.uniform(-1, 1) * random.uniform(0.92, 1.08, (3, 1))
    linear = gains * (saturation * np.eye(3) + (1 - saturation) / 3)
    return np.column_stack([linear, 128 * (1 - linear.sum(1)) + random.uniform(-30, 30)])
