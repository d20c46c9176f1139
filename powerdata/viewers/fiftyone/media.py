"""The pictures that the App shows. Each is read or made when the browser asks for it, and no other file is served."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from msgspec import DecodeError, msgpack

from powerdata import limits, photos
from powerdata.errors import PowerdataError
from powerdata.files import STATE_FOLDER, as_text
from powerdata.formats.coco_types import CocoImage
from powerdata.geometry.raster import draw_mask, mask_of, rings_of
from powerdata.shots import Pixels, Shot, digest
from powerdata.store import state
from powerdata.store.dataset import Dataset
from powerdata.store.source_dataset import SourceDataset
from powerdata.viewers.overlay import shrink

Paths = tuple[str, str, str | None]
"""The picture of a sample, its thumbnail and, where the dataset has lines, its mask."""

_THUMBNAIL_SIDE = 960
_GREY = 96
_NO_PICTURE = "Picture changed or missing"


class Media:
    """Gives out a path for each picture that the App may ask for, and keeps in `pictures` how to get its file.

    A picture whose file no longer holds what its labels were drawn on is shown as grey.
    """

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.pictures: dict[str, Callable[[], bytes]] = {}
        """What gives the content of each path."""
        # A later build would change these, so they are read now. Most reviews never need to go through them.
        names = () if isinstance(dataset, SourceDataset) else (state.IMAGES, state.KEPT)
        self._state = {name: path.read_bytes() for name in names if (path := dataset.root / name).is_file()}

    def add_shot(self, shot: Shot, labelled: bool = True) -> Paths:
        photo = self._add(lambda: self._photo(shot), ".jpg", self.dataset.photo_file(shot))
        thumbnail = self._add(
            lambda: photos.encode(shrink(self._pixels(shot, _THUMBNAIL_SIDE), _THUMBNAIL_SIDE)), ".jpg"
        )
        has_mask = labelled and self.dataset.line_classes
        return photo, thumbnail, self._add(lambda: self._mask(shot), ".png") if has_mask else None

    def add_image(self, image: CocoImage) -> Paths:
        file, mask, size = self.dataset.image_path(image), self.dataset.mask_path(image), (image.height, image.width)
        path = self._add(lambda: self._read_intact(file) or photos.encode(_grey(*size)), ".jpg", file)
        mask_path = self._add(lambda: self._read_intact(mask) or photos.encode_mask(mask_of([], *size)), ".png", mask)
        return path, path, mask_path if self.dataset.line_classes else None

    def _add(self, read: Callable[[], bytes], suffix: str, file: Path | None = None) -> str:
        """Return a new path for a picture: that of its file, if the App can take it."""
        path = os.path.abspath(file) if file else ""
        # FiftyOne tells a file's kind by its suffix, and MongoDB takes only paths that are text.
        if not path.lower().endswith((".jpg", ".jpeg", ".png")) or not path.isprintable() or path in self.pictures:
            path = os.path.abspath(f"{as_text(self.dataset.root)}/{STATE_FOLDER}/review/{len(self.pictures)}{suffix}")
        self.pictures[path] = read
        return path

    @cached_property
    def _digests(self) -> dict[str, str]:
        """The digest that each image and mask of the dataset was written with, by its path there."""
        files: dict[str, str] = {}
        with suppress(KeyError, DecodeError, UnicodeError):
            jobs = msgpack.decode(self._state[state.IMAGES], type=state.Images)
            files |= state.files_of_images([image for images in jobs.values() for image in images])
        with suppress(KeyError, DecodeError, UnicodeError):
            kept = msgpack.decode(self._state[state.KEPT], type=state.Kept)
            files |= {image.kept_path: image.digest for images in kept.jobs.values() for image in images}
        return files

    def _read_intact(self, file: Path) -> bytes | None:
        """Return the content of one of the dataset's files, or None if it is not as it was built."""
        with suppress(OSError):
            if digest(data := file.read_bytes()) == self._digests.get(as_text(file.relative_to(self.dataset.root))):
                return data
        return None

    def _photo(self, shot: Shot) -> bytes:
        if shot.photo.format in ("JPEG", "PNG") and shot.photo.orientation == 1:
            with suppress(PowerdataError):
                return self.dataset.photo_bytes(shot)
        return photos.encode(self._pixels(shot))

    def _pixels(self, shot: Shot, side: int = limits.SIDE) -> Pixels:
        """Return a shot's photo, which may be shrunk until its longer side is `side`."""
        with suppress(PowerdataError):
            return photos.decode_reduced(self.dataset.photo_bytes(shot), shot.photo, side)
        with suppress(PowerdataError):
            if all(map(self._read_intact, self.dataset.plain_images.get(shot.id, {}).values())):
                return self.dataset.pixels(shot)
        # A left-out shot has no images in a copy without the sources, and must still be there to be restored.
        return _grey(shot.photo.height, shot.photo.width)

    def _mask(self, shot: Shot) -> bytes:
        lines = [shape.label in self.dataset.line_classes and not shape.crowd for shape in shot.shapes]
        objects = map(rings_of, shot.geometries()[np.array(lines, bool)])
        return photos.encode_mask(draw_mask(objects, (shot.photo.width, shot.photo.height)))


def _grey(height: int, width: int) -> Pixels:
    pixels, font = np.full((height, width, 3), _GREY, np.uint8), cv2.FONT_HERSHEY_SIMPLEX
    scale = 0.8 * width / cv2.getTextSize(_NO_PICTURE, font, 1, 1)[0][0]
    corner = width // 10, height // 2
    cv2.putText(pixels, _NO_PICTURE, corner, font, scale, (255, 255, 255), max(1, round(scale)), cv2.LINE_AA)
    return pixels
