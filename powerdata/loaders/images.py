"""Reads a dataset's images with their annotations: one by one or joined into whole shots, for scoring."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from powerdata.errors import Unreadable
from powerdata.formats.coco_types import Coco, CocoAnnotation, CocoImage
from powerdata.geometry.graph import grouped
from powerdata.photos import decode
from powerdata.shots import Pixels, Size
from powerdata.store.dataset import Dataset, broken_output
from powerdata.store.line_labels import IGNORED, label_mask, only_lines, unpadded_size
from powerdata.transforms.options import Tiling


class MaskedImage(NamedTuple):
    """RGB pixels, and two masks of 0 and 1: where the lines are, and which pixels count."""

    pixels: Pixels
    target: Pixels
    valid_mask: Pixels


@dataclass(frozen=True)
class StoredImage:
    """An image of a dataset. Its pixels are read when they are asked for."""

    path: Path
    image: CocoImage
    size: Size
    """The width and height of the part that is read, from the top left."""
    annotations: list[CocoAnnotation]

    def pixels(self) -> Pixels:
        """Return the RGB pixels, or raise an error that says how to have the image written again."""
        try:
            pixels = decode(self.path.read_bytes())
        except Unreadable:
            raise broken_output(self.path) from None
        if pixels.shape[:2] != (self.image.height, self.image.width):
            raise broken_output(self.path)
        return pixels[: self.size[1], : self.size[0]]

    def masked(self) -> MaskedImage:
        """Return the pixels with their masks. Every annotation that is not to be ignored is taken for a line."""
        objects = [(bool(each.iscrowd), each.segmentation) for each in self.annotations]
        mask = label_mask(objects, self.size, self.size)
        return MaskedImage(self.pixels(), (mask == 1).view(np.uint8), (mask != IGNORED).view(np.uint8))


def stored_images(dataset: Dataset, coco: Coco) -> list[StoredImage]:
    """Return the images of a subset, whole and with all their annotations."""
    annotations = coco.by_image()
    return [
        StoredImage(dataset.image_path(image), image, (image.width, image.height), annotations[image.id])
        for image in coco.images
    ]


def line_images(dataset: Dataset, coco: Coco) -> Iterator[StoredImage]:
    """Yield the images of a subset without their padding, and with only the lines and the regions to ignore."""
    for stored in stored_images(dataset, only_lines(coco)):
        yield replace(stored, size=unpadded_size(dataset, stored.image))


def images_by_shot(dataset: Dataset, coco: Coco) -> dict[str, list[StoredImage]]:
    """Return the `line_images` of each shot, by its id."""
    return grouped((each.image.shots[0], each) for each in line_images(dataset, coco))


def joined(dataset: Dataset, images: Sequence[StoredImage]) -> MaskedImage:
    """Return one shot's images joined: a pixel counts once however tiles overlap, and padding never."""
    if not isinstance(dataset.recipe.framing, Tiling):
        return images[0].masked()
    photo = dataset.shots[images[0].image.shots[0]].photo
    shape = photo.height, photo.width
    whole = MaskedImage(np.full((*shape, 3), 128, np.uint8), np.zeros(shape, np.uint8), np.zeros(shape, np.uint8))
    for image in images:
        x, y, width, height = image.image.window or (0, 0, *image.size)
        for canvas, layer in zip(whole, image.masked(), strict=True):
            canvas[y : y + height, x : x + width] = layer
    return whole


def whole_shots(dataset: Dataset, coco: Coco) -> Iterator[tuple[str, MaskedImage]]:
    """Yield each shot's id and its images, `joined`."""
    return ((shot, joined(dataset, images)) for shot, images in images_by_shot(dataset, coco).items())
