"""VOC-style class masks: palette PNGs in which a pixel's value is its class."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby

import numpy as np

from powerdata import photos
from powerdata.errors import PowerdataError
from powerdata.formats.coco_types import CocoAnnotation
from powerdata.geometry.raster import Rings, draw_mask
from powerdata.shots import Category, Size

VOID = 255

Layers = list[tuple[int, list[Rings]]]
"""From the bottom up, a value and the objects that are drawn in it."""


def voc_colour(value: int) -> list[int]:
    """Return VOC's colour for a value, whose bits go in turn to red, green and blue from the top down."""
    return [sum((value >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3)) for channel in range(3)]


_PALETTE = bytes(level for value in range(256) for level in voc_colour(value))


def voc_values(classes: Sequence[Category]) -> dict[Category, int]:
    """Return the mask value of each class that is not ignored. The background is 0."""
    kept = [category for category in classes if not category.ignore]
    if len(kept) >= VOID:
        raise PowerdataError(
            f"A VOC mask holds {VOID - 1} classes, and this dataset has {len(kept)}.\n"
            "Keep fewer with `powerdata convert --classes`, or export to COCO."
        )
    return {category: value for value, category in enumerate(kept, 1)}


def voc_layers(
    annotations: Iterable[CocoAnnotation], classes: Mapping[int, Category], values: Mapping[Category, int]
) -> Layers:
    """Return what one image's mask is drawn from. `classes` are by id.

    Small objects lie over large ones, crowds over both, and lines over those. On top are the regions in which a line
    counts for nothing: those to ignore, and crowds of lines.
    """

    def height(annotation: CocoAnnotation) -> tuple[bool, int, int]:
        category = classes[annotation.category_id]
        return category.line or category.ignore, annotation.iscrowd, -annotation.area

    ordered = sorted(annotations, key=height)
    runs = groupby(ordered, lambda each: VOID if each.iscrowd else values[classes[each.category_id]])
    return [(value, [each.segmentation for each in same]) for value, same in runs]


def voc_mask(layers: Layers, size: Size) -> bytes:
    """Return the file of a mask of that width and height."""
    if not layers:
        return _blank_mask(size)
    canvas = np.zeros(size[::-1], np.uint8)
    for value, objects in layers:
        canvas += (value - canvas) * draw_mask(objects, size)
    return photos.encode_labels(canvas, _PALETTE)


@lru_cache(maxsize=8)
def _blank_mask(size: Size) -> bytes:
    return photos.encode_labels(np.zeros(size[::-1], np.uint8), _PALETTE)
