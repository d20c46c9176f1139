"""A list's images as pixels and shapes, changed afresh or as they are stored: all that comes before tensors."""

from collections.abc import Iterator, Sequence
from functools import partial
from random import Random
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from powerdata.cables.starter import shrink_factor
from powerdata.formats.coco_types import Coco
from powerdata.geometry.graph import grouped
from powerdata.geometry.raster import draw_mask, enclosed_by, rings_of
from powerdata.geometry.transform import fit_size, scaling, translation
from powerdata.loaders.changes import Changes
from powerdata.loaders.drawing import Drawable, Masks, draw_masks
from powerdata.loaders.tiles import Memory, Tiles
from powerdata.shots import Floats, Photo, Pixels, Shape, Shot, Size
from powerdata.store.dataset import Dataset
from powerdata.store.line_labels import unpadded_size
from powerdata.transforms.options import Tiling
from powerdata.transforms.pixels import render
from powerdata.transforms.sample import Placement, working_size

_UNPACKED_SHOTS = 4096
_AIMS = 256


class Drawn(NamedTuple):
    """One example before it becomes tensors."""

    pixels: Pixels
    masks: Masks


class Sampler:
    """Draws from the images of a subset, and shows the shapes of its categories. It is cheap to send to a process.

    Without `changes` it gives the images only as they are stored. `cache` bounds the bytes of decoded pixels.
    If `merged`, all the objects of an example are drawn in one mask.
    """

    def __init__(self, dataset: Dataset, coco: Coco, changes: Changes | None, cache: int, merged: bool) -> None:
        self.merged = merged
        self.changes, self.fresh = changes, bool(changes and changes.fresh)
        self.images = [image for image in coco.images if not (self.fresh and image.augmented)]
        self._unpadded = [unpadded_size(dataset, image) for image in self.images]
        self._names = {category.id: category.name for category in coco.categories}
        is_needed = not changes or not changes.fresh or changes.ranges.aimed
        self._annotations = coco.by_image() if is_needed else {}
        self._shots: list[Shot] = []
        if self.fresh:
            members = grouped((image.shots[0], index) for index, image in enumerate(self.images))
            self._members = list(members.values())
            self._shots = [_with_only(dataset.shots[name], set(self._names.values())) for name in members]
            photos = [_tiles_of(dataset, shot) for shot in self._shots]
        else:
            self._members = [[index] for index in range(len(self.images))]
            sizes = self._unpadded if changes else [(image.width, image.height) for image in self.images]
            files = ({(0, 0, image.width, image.height): dataset.image_path(image)} for image in self.images)
            photos = list(map(Tiles, sizes, files))
        self._photo_of = {index: photo for photo, own in enumerate(self._members) for index in own}
        self.memory = Memory(photos, cache)
        self._unpacked: dict[int, Drawable] = {}
        self._aims: dict[int, NDArray[np.uint16]] = {}

    def stored(self, index: int) -> Drawn:
        """Return an image and its annotations as the dataset has them."""
        image = self.images[index]
        return Drawn(self.memory.photo(index).part((0, 0, image.width, image.height)), self._stored_masks(index))

    def draw(self, indices: Sequence[int], sizes: Sequence[Size], random: Random, fit: int | None) -> Iterator[Drawn]:
        """Return a random sample of each image, in a frame of its size in `sizes`.

        With `fit`, each image is scaled until its longer side is that long, before the random zoom.
        """
        changes, shots = self.changes, dict[int, Drawable]()
        assert changes

        def base(index: int) -> Placement:
            photo = self._photo_of[index]
            shots[photo] = shots.get(photo) or self._unpack(photo)
            return self._base(index, shots[photo].shot, fit)

        def partners(index: int) -> list[Placement]:
            return [base(other) for other in self._partners(index, indices, random)]

        samples = []
        for index, size in zip(indices, sizes, strict=True):
            aims = self._aims_in(index) / self._shrink(index) if changes.ranges.aimed else None
            samples.append(changes.sample(base(index), size, random, partial(partners, index), aims))
        photos = {each.shot.id: self.memory.photo(photo) for photo, each in shots.items()}
        masks = draw_masks(samples, {each.shot.id: each for each in shots.values()}, self.merged)
        # One by one, so that each is still in the processor's cache when it becomes a tensor.
        return (Drawn(render(sample, photos), own) for sample, own in zip(samples, masks, strict=True))

    def _base(self, index: int, shot: Shot, fit: int | None) -> Placement:
        """Return where an unchanged image has its shot."""
        image, (width, height) = self.images[index], self._unpadded[index]
        x, y, across, down = image.window if self.fresh and image.window else (0, 0, image.width, image.height)
        size = fit_size(image.width, image.height, fit or -(-max(image.width, image.height) // self._shrink(index)))
        region = max(width * size[0] // image.width, 1), max(height * size[1] // image.height, 1)
        return Placement(shot, scaling(size[0] / across, size[1] / down) @ translation(-x, -y), (0, 0, *region))

    def _shrink(self, index: int) -> int:
        return shrink_factor(
            *self.memory.photos[self._photo_of[index]].size, self.changes.shrink if self.changes else 1
        )

    def _partners(self, index: int, batch: Sequence[int], random: Random) -> list[int]:
        """Return three images of other shots for a Mosaic. Those of the batch come first, being decoded anyway."""
        own, count = self._photo_of[index], len(self._members)
        others = {photo: other for other in batch if (photo := self._photo_of[other]) != own}
        chosen = random.sample(list(others.values()), min(len(others), 3))
        taken = {own, *(self._photo_of[other] for other in chosen)}
        while len(chosen) < 3:
            photo = self._photo_of[random.randrange(len(self.images))]
            if photo not in taken or len(taken) == count:
                taken.add(photo)
                chosen.append(random.choice(self._members[photo]))
        return chosen

    def _unpack(self, photo: int) -> Drawable:
        if photo in self._unpacked:
            return self._unpacked[photo]
        unpacked = Drawable(self._shots[photo] if self.fresh else self._as_shot(photo))
        if len(self._unpacked) < _UNPACKED_SHOTS:
            self._unpacked[photo] = unpacked
        return unpacked

    def _as_shot(self, index: int) -> Shot:
        shapes = tuple(
            Shape(self._names[each.category_id], enclosed_by(each.segmentation).wkb, bool(each.iscrowd))
            for each in self._annotations[self.images[index].id]
        )
        return Shot(str(index), Photo("", *self._unpadded[index], format=""), shapes)

    def _stored_masks(self, index: int) -> Masks:
        image, (width, height) = self.images[index], self._unpadded[index]
        annotations, size = self._annotations[image.id], (image.width, image.height)
        crowds = [each.segmentation for each in annotations if each.iscrowd]
        own = [each for each in annotations if not each.iscrowd]
        groups = [own] if self.merged else [[each] for each in own]
        objects = np.array([draw_mask((each.segmentation for each in group), size) for group in groups], np.uint8)
        return Masks(
            [""] if self.merged else [self._names[each.category_id] for each in own],
            objects.reshape(-1, image.height, image.width),
            draw_mask(crowds, size) if crowds else None,
            None if size == (width, height) else draw_mask([rings_of(shapely.box(0, 0, width, height))], size),
        )

    def _aims_in(self, index: int) -> Floats:
        """Return the x and y of some pixels that are spread evenly over an image's objects."""
        if index not in self._aims:
            _, objects, ignored, _ = self._stored_masks(index)
            points = np.flatnonzero(objects.max(axis=0, initial=0) > (0 if ignored is None else ignored))
            rows, columns = np.divmod(points[:: len(points) // _AIMS + 1], self.images[index].width)
            self._aims[index] = np.column_stack([columns, rows]).astype(np.uint16)
        return np.asarray(self._aims[index] + 0.5, float)


def _with_only(shot: Shot, labels: set[str]) -> Shot:
    return Shot(shot.id, shot.photo, tuple(shape for shape in shot.shapes if shape.label in labels))


def _tiles_of(dataset: Dataset, shot: Shot) -> Tiles:
    """Return all of a shot's unaugmented images, also the empty tiles that a training list was thinned of."""
    framing, files = dataset.recipe.framing, dataset.plain_images[shot.id]
    size = working_size(shot.photo.width, shot.photo.height, framing)
    return Tiles(size, files if isinstance(framing, Tiling) else {(0, 0, *size): path for path in files.values()})
