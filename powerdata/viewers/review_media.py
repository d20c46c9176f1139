"""The pictures that the App shows and no file holds yet. Each is made when the browser first asks for it."""

import os
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

from powerdata import photos
from powerdata.errors import PowerdataError
from powerdata.geometry.raster import mask_of, rings_of, rle_of
from powerdata.pipeline.dataset import Dataset
from powerdata.shots import Pixels, Shot
from powerdata.viewers.overlay import shrunk

_THUMBNAIL_SIDE = 960
_GREY = 96


class Media:
    def __init__(self, dataset: Dataset, folder: Path) -> None:
        self.dataset, self.folder = dataset, folder
        self.lines = {category.name for category in dataset.classes if category.line}
        self.promised: dict[str, Callable[[], bytes]] = {}
        self.lock = threading.Lock()

    def photo(self, shot: Shot) -> str:
        file = self.dataset.photo_file(shot)
        if file and shot.photo.format in ("JPEG", "PNG") and shot.photo.orientation == 1 and fits_the_app(file):
            return os.path.abspath(file)
        return self._promise(".jpg", lambda: photos.encode(self._pixels(shot)))

    def thumbnail(self, shot: Shot) -> str:
        return self._promise(".jpg", lambda: photos.encode(shrunk(self._pixels(shot), _THUMBNAIL_SIDE)))

    def mask(self, shot: Shot) -> str:
        return self._promise(".png", lambda: photos.encode_mask(self._mask(shot)))

    def copy(self, file: Path) -> str:
        """Return a path under which the App can show one of the dataset's files, and never write to it."""
        return self._promise(file.suffix, file.read_bytes)

    def make(self, path: str) -> None:
        """Write the file at `path` if it is one that was promised."""
        if path in self.promised:
            with self.lock:
                if not os.path.exists(path):
                    Path(path).write_bytes(self.promised[path]())

    def _promise(self, suffix: str, make: Callable[[], bytes]) -> str:
        path = os.path.abspath(self.folder / f"{len(self.promised)}{suffix}")
        self.promised[path] = make
        return path

    def _pixels(self, shot: Shot) -> Pixels:
        try:
            return self.dataset.pixels(shot)
        except PowerdataError:
            # A left-out shot has no images in a copy without the sources, and must still be there to be restored.
            return np.full((shot.photo.height, shot.photo.width, 3), _GREY, np.uint8)

    def _mask(self, shot: Shot) -> Pixels:
        size = shot.photo.height, shot.photo.width
        lines = [shape.label in self.lines and not shape.crowd for shape in shot.shapes]
        rles = [rle_of(rings_of(geometry), *size) for geometry in shot.geometries()[np.array(lines, bool)]]
        return np.ascontiguousarray(mask_of(rles, *size))


def fits_the_app(file: Path) -> bool:
    """FiftyOne tells a file's kind by its suffix, and MongoDB takes only paths that are text."""
    return file.suffix.lower() in (".jpg", ".jpeg", ".png") and os.path.abspath(file).isprintable()
