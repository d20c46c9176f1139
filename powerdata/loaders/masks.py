"""Examples for semantic networks, ours and the user's: an image and its line mask."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import Self

import numpy as np
import torch
from msgspec import structs
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.data import default_collate

from powerdata.cables.sliding_window import GREY
from powerdata.errors import PowerdataError
from powerdata.formats.coco_types import Coco, CocoImage
from powerdata.loaders.changes import Changes
from powerdata.loaders.examples import CACHE_MB, TorchDataset, image_tensor
from powerdata.loaders.sampler import Drawn
from powerdata.progress import notify
from powerdata.shots import Pixels
from powerdata.store.dataset import Dataset
from powerdata.store.line_labels import IGNORED, mask_classes, only_lines
from powerdata.transforms.augment import LINE_TRAINING, Ranges

# Our line models get copies and Mosaics this much less often than a list has them, since those are never sharp.
_BUILD_CHANGES = 0.15
_LARGE_IMAGE = 2_000_000


class LineDataset(TorchDataset[Tensor]):
    """Images with masks of 0 for background, 1 for line and 255 for ignored. A draw is cropped to `size`, if any."""

    _merged = True

    def __init__(
        self, dataset: Dataset, coco: Coco, changes: Changes | None, size: int | None, cache: int = CACHE_MB
    ) -> None:
        counted = [category for category in coco.categories if category.line or category.ignore]
        super().__init__(dataset, structs.replace(only_lines(coco), categories=counted), changes, size, cache)
        self.classes = mask_classes(dataset)

    @classmethod
    def for_training(cls, dataset: Dataset, coco: Coco, size: int, *, augment: bool, shrink: int = 1) -> Self:
        """Return the examples of our line models. Without `augment`, they are the list's images, cropped at random."""
        if all(each.iscrowd for each in only_lines(coco).annotations):
            cure = "Label more shots, or split them another way."
            raise PowerdataError(f"{dataset.root}: no image to train on has a line in it.\n{cure}")
        fresh = replace(Changes.as_listed(dataset, coco, LINE_TRAINING, GREY, _BUILD_CHANGES), shrink=shrink)
        examples = cls(
            dataset, coco, fresh if augment else Changes(Ranges(position="crop"), fill=GREY, fresh=False), size
        )
        pixels = sum(image.width * image.height for image in examples.images)
        if 3 * pixels > CACHE_MB * 2**20 and pixels / len(examples) > _LARGE_IMAGE:
            notify("Each crop means decoding a large image. After `powerdata tile`, training is many times as fast.")
        return examples

    @staticmethod
    def collate(examples: Sequence[tuple[Tensor, Tensor]]) -> list[Tensor]:
        """Stack examples for a `DataLoader`. Smaller ones get ignored padding at the right and the foot."""
        height, width = map(max, zip(*(mask.shape for _, mask in examples), strict=True))

        def padded(tensor: Tensor, value: int) -> Tensor:
            room = 0, width - tensor.shape[-1], 0, height - tensor.shape[-2]
            return pad(tensor, room, value=value) if any(room) else tensor

        return list(default_collate([(padded(image, 0), padded(mask, IGNORED)) for image, mask in examples]))

    def batch(self, indices: Sequence[int], random: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Return a draw for each index, as bytes: pixels (N x H x W x 3), targets and valid masks (N x 1 x H x W)."""
        drawn = list(self._draw(indices, Random(random.bytes(16))))
        masks = np.stack([_mask(each) for each in drawn])[:, None]
        layers = np.stack([each.pixels for each in drawn]), masks == 1, masks != IGNORED
        pixels, targets, valid_masks = (torch.from_numpy(layer.view(np.uint8)) for layer in layers)
        return pixels, targets, valid_masks

    def _draw(self, indices: Sequence[int], random: Random) -> Iterator[Drawn]:
        sizes = [(self._size, self._size)] * len(indices) if self._size else self._sizes(indices)
        return self._sampler.draw(indices, sizes, random, None)

    def _example(self, drawn: Drawn, image: CocoImage) -> tuple[Tensor, Tensor]:
        return image_tensor(drawn.pixels), torch.from_numpy(_mask(drawn)).long()


def _mask(drawn: Drawn) -> Pixels:
    _, [mask], ignored, real = drawn.masks
    if ignored is not None:
        mask |= IGNORED * ignored
    if real is not None:
        # Below 0, a byte comes round to `IGNORED`.
        mask |= real - np.uint8(1)
    return np.asarray(mask)
