"""Finds a dataset and reads it."""

import os
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import overload

import cv2
import msgspec
import numpy as np

from powerdata import archives, photos
from powerdata.errors import PowerdataError, Unreadable
from powerdata.files import PathLike, absolute, as_text, on_disk
from powerdata.formats.coco_types import Coco, CocoImage
from powerdata.shots import Pixels, Shot, digest
from powerdata.sources.discover import files_of
from powerdata.sources.source import photo_bytes
from powerdata.sources.sync import SourceSet
from powerdata.store.fingerprints import fingerprints_of
from powerdata.store.releases.lockfile import FILE_NAME as LOCK_FILE
from powerdata.store.releases.lockfile import is_foreign, lock_bytes
from powerdata.store.state import (
    CATALOG,
    IMAGES,
    KEPT,
    Catalog,
    Images,
    Kept,
    Manifest,
    is_dataset,
    load,
    mask_name,
    read_manifest,
)
from powerdata.store.subsets import subset_names
from powerdata.store.transaction import lock_dataset
from powerdata.store.verdicts import Verdict, in_force, read_verdicts

DEFAULT_FOLDER = "dataset"


def find_dataset(*paths: PathLike) -> Path | None:
    """Return the dataset among the paths or, without paths, the one around here. None means that they are sources."""
    for path in paths:
        if not archives.exists(path):
            raise PowerdataError(f"{as_text(path)}: there is no such file or folder.")
    here = Path.cwd()
    candidates = [Path(absolute(path)) for path in paths] or [here, here / DEFAULT_FOLDER, *here.parents]
    found = list(dict.fromkeys(filter(is_dataset, candidates)))
    if paths and len(found) > 1:
        raise PowerdataError(f"{found[0]} and {found[1]} are both datasets.\nTo merge them, name their sources.")
    return found[0] if found else None


def sources_here() -> str:
    """Return the current folder as the source of a command that was given no path."""
    from powerdata.formats.registry import is_annotation

    files = files_of(os.getcwd(), depth=1)
    if not files.masks and not any(map(is_annotation, files.annotations)):
        cure = "Name a folder of labelled photos, or try `powerdata demo`."
        raise PowerdataError(f"There is no dataset here, and no annotation in this folder or its subfolders.\n{cure}")
    return absolute(".")


def open_dataset(path: PathLike | None = None) -> "Dataset":
    """Open a dataset to read its shots, lists and images.

    Args:
        path: Its folder. Default: the dataset in the current folder, above it or in ./dataset.
    """
    with reading_dataset(path) as dataset:
        return dataset


@contextmanager
def reading_dataset(path: PathLike | None = None) -> Iterator["Dataset"]:
    """Open a dataset as `open_dataset` does, and keep its files as they are: a build meanwhile is told it is busy."""
    root = dataset_root(path)
    with lock_dataset(root, writing=False):
        yield held_dataset(root)


def dataset_root(path: PathLike | None) -> Path:
    """Return the folder of the dataset at `path` or, without one, around here. Raise if there is none."""
    root = find_dataset(*([] if path is None else [path]))
    if root is None:
        cause = "There is no dataset here." if path is None else f"{as_text(path)}: this is not a dataset."
        raise PowerdataError(f"{cause}\nMake one with `powerdata build FOLDER`, or name one.")
    return root


def held_dataset(root: Path) -> "Dataset":
    """Open a dataset that the caller holds. Refuse one whose lists are not those of its powerdata.lock."""
    manifest = read_manifest(root)
    if manifest is None:
        raise unfinished(root)
    catalog = load(root, CATALOG, Catalog)
    if is_foreign(lock_bytes(root), catalog.lock_digest if catalog else ""):
        cause = "the images and lists here were not built from it, as after a clone, a checkout or a pull."
        raise PowerdataError(f"{root / LOCK_FILE}: {cause}\nRun `powerdata build`.")
    if catalog is None or len(catalog.sources) != len(manifest.sources):
        raise PowerdataError(f"{root / CATALOG}: the file is missing or out of date.\nRun `powerdata build`.")
    return Dataset(root, manifest, catalog)


def object_classes(dataset: "Dataset") -> list[str]:
    """Return the classes that are not regions to ignore, in the order in which YOLO and VOC exports number them."""
    return [category.name for category in dataset.classes if not category.ignore]


def broken_output(path: Path, detail: str = "") -> PowerdataError:
    """Return the error for an image, mask or list of a dataset that is missing or cannot be used."""
    state, verb = (f"damaged or was changed{detail}", "Delete it and run") if path.is_file() else ("missing", "Run")
    return PowerdataError(f"{path}: the file is {state}.\n{verb} `powerdata build` to write it again.")


def _intact_bytes(path: str, expected: str | None) -> bytes:
    if os.path.isfile(path):
        with open(path, "rb") as file:
            if digest(data := file.read()) == expected:
                return data
    raise broken_output(Path(path))


def unfinished(root: Path) -> PowerdataError:
    cure = "Run the command that began it again, with its sources; it goes on where it stopped."
    return PowerdataError(f"{root}: there is no dataset yet, because its first build was interrupted.\n{cure}")


class Dataset(Sequence[Shot]):
    """A dataset as it was when `open_dataset` opened it: a sequence of its shots, with its lists and images.

    `len`, iteration, `in` and indexing, by position or by id, cover the shots in use. `shots` has the left-out too.
    It stands for its folder wherever a function takes a path.

    Attributes:
        root: Its folder.
        recipe: The options that it was built with.
        fingerprint: A digest of its content.
        classes: The rows of its class table.
        status: For each shot's id, "ok" or why it is left out.
        assignments: For each shot's id, its `group`, `split` and `fold`. Empty if it is not split.
        findings: The warnings and notes of the last build.
        sources: The paths of its sources.
    """

    def __init__(self, root: Path, manifest: Manifest, catalog: Catalog) -> None:
        self.root, self.recipe, self.fingerprint = root, manifest.recipe, manifest.fingerprint
        self.catalog = catalog
        self.classes = list(catalog.classes.table)
        self.status: dict[str, str] = dict(catalog.status)
        self.assignments = catalog.assignments
        self.rule, self.overlaps, self.findings = manifest.grouping, catalog.overlaps, catalog.findings
        self.sources = [absolute(path, root) for path in manifest.sources]
        self._source_set = SourceSet(self.sources, catalog.sources, catalog.source_names, set())

    def __len__(self) -> int:
        return len(self.active_shots)

    def __iter__(self) -> Iterator[Shot]:
        return iter(self.active_shots)

    def __contains__(self, shot: object) -> bool:
        name = shot.id if isinstance(shot, Shot) else shot
        return isinstance(name, str) and self.status.get(name) == "ok"

    @overload
    def __getitem__(self, key: int | str) -> Shot: ...
    @overload
    def __getitem__(self, key: slice) -> list[Shot]: ...
    def __getitem__(self, key: int | str | slice) -> Shot | list[Shot]:
        if isinstance(key, str) and self.status.get(key) != "ok":
            raise KeyError(key)
        return self.shots[key] if isinstance(key, str) else self.active_shots[key]

    def __fspath__(self) -> str:
        return str(self.root)

    def __repr__(self) -> str:
        names = [category.name for category in self.classes]
        return f"Dataset({str(self.root)!r}, shots={len(self)}, classes={names}, subsets={self.subsets})"

    @cached_property
    def shots_as_read(self) -> dict[str, Shot]:
        """Every shot with its labels as they were written."""
        return {shot.id: shot for shot in self._source_set.shots}

    @cached_property
    def shots(self) -> dict[str, Shot]:
        """Every shot, left-out ones too, with its labels as classes."""
        return self.catalog.classified_shots(self.shots_as_read.values())

    @property
    def unlabelled(self) -> list[Path]:
        """The photos in its sources that have no annotation."""
        sources = enumerate(self.catalog.sources)
        return [Path(self._source_set.path_of(index, name)) for index, source in sources for name in source.unlabelled]

    @property
    def doubted(self) -> set[Path]:
        """Those of the unlabelled photos whose labels may be in a file that is not read."""
        sources = enumerate(self.catalog.sources)
        return {Path(self._source_set.path_of(index, name)) for index, source in sources for name in source.doubted}

    @cached_property
    def active_shots(self) -> list[Shot]:
        """The shots that the last build took in, in the order of their ids."""
        return [shot for shot in self.shots.values() if self.status[shot.id] == "ok"]

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """The fingerprint of each list, by its name. Whole-shot scores compare where the first eight digits agree."""
        # Releases before 0.3.0 stored none.
        stored = self.catalog.fingerprints
        found = stored if stored.keys() == set(self.subsets) else self._fingerprints_of(self)
        return {name: found[name] for name in self.subsets}

    def fingerprints_without(self, shots: Container[str]) -> dict[str, str]:
        """Return the `fingerprints` that a build would give if the shots of these ids were left out."""
        kept = [shot for shot in self if shot.id not in shots]
        return self.fingerprints if len(kept) == len(self) else self._fingerprints_of(kept)

    def _fingerprints_of(self, shots: Collection[Shot]) -> dict[str, str]:
        return fingerprints_of(shots, self.classes, self.assignments, self.recipe)

    @property
    def line_classes(self) -> tuple[str, ...]:
        """The names of the classes that are drawn in the masks."""
        return self.catalog.classes.lines

    @property
    def verdicts(self) -> dict[str, list[Verdict]]:
        """The verdicts in force, by shot id. They are read afresh, as a review gives them without a build."""
        return in_force(read_verdicts(self.root), list(self.shots.values()))

    @property
    def subsets(self) -> list[str]:
        """The names of its lists: "all", then "train", "val" and "test", then those of the folds."""
        return subset_names(self.recipe)

    def coco(self, name: str = "all") -> Coco:
        """Return one of the `subsets`, with its `images`, `annotations` and `categories`."""
        if name not in self.subsets:
            cure = f"It has {', '.join(self.subsets)}; `powerdata split` makes more."
            raise PowerdataError(f'{self.root}: the dataset has no list "{name}".\n{cure}')
        path = self.root / "annotations" / f"{name}.json"
        try:
            return msgspec.json.decode(path.read_bytes(), type=Coco)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeError) as error:
            raise broken_output(path, f" ({error})") from None

    def image_path(self, image: CocoImage) -> Path:
        """Return the file of one of `coco().images`."""
        return self.root / "images" / on_disk(image.file_name)

    def image_bytes(self, image: CocoImage) -> bytes:
        """Return an image's file, and refuse one that is not as it was written."""
        return self.image_reader(image)()

    def image_reader(self, image: CocoImage) -> Callable[[], bytes]:
        """Return a picklable function that gives `image_bytes`."""
        path = f"{self.root}/images/{on_disk(image.file_name)}"
        return partial(_intact_bytes, path, self.image_digests.get(image.file_name))

    def intact_bytes(self, name: str, expected: str | None) -> bytes:
        """Return the file at a path in the dataset, if it has the `expected` digest."""
        return _intact_bytes(f"{self.root}/{on_disk(name)}", expected)

    @cached_property
    def image_digests(self) -> dict[str, str]:
        """The digest that each image was written with, by its name."""
        jobs = load(self.root, IMAGES, Images) or {}
        return {image.name: image.digest for images in jobs.values() for image in images}

    def mask_path(self, image: CocoImage) -> Path:
        """Return the file of an image's line mask. It is written only if the dataset has a line class."""
        return self.root / "masks" / on_disk(mask_name(image.file_name))

    def photo_file(self, shot: Shot) -> Path | None:
        """Return a shot's photo in its source, or None if that is embedded in the annotation, in a zip or gone."""
        return self._file(shot, shot.photo_path)

    def annotation_file(self, shot: Shot) -> Path | None:
        """Return a shot's annotation in its source, or None if it has none or that is in a zip or gone."""
        return self._file(shot, shot.annotation_path)

    def photo_holder(self, shot: Shot) -> str:
        """Return the path of a shot's photo or of the annotation that embeds it. It may lead into a zip."""
        return self._source_set.file_of(shot)

    def photo_bytes(self, shot: Shot) -> bytes:
        file = self.photo_holder(shot)
        try:
            return photo_bytes(shot, file, self.recipe.reading.encoding)
        except Unreadable as error:
            cure = "Put the source back, or name its new place: powerdata build SOURCE -o DATASET"
            raise PowerdataError(f"{as_text(file)}: {error.cause}\n{cure}") from None

    def pixels(self, shot: Shot) -> Pixels:
        """Return the upright photo: from its source or, failing that, pieced together from the dataset's images."""
        try:
            return photos.decode(self.photo_bytes(shot), shot.photo)
        except PowerdataError:
            if not self.has_images(shot):
                raise
        canvas = np.zeros((shot.photo.height, shot.photo.width, 3), np.uint8)
        for (x, y, width, height), path in self.plain_images[shot.id].items():
            view = canvas[y : y + height, x : x + width]
            view[:] = cv2.resize(photos.read_photo(path), (width, height))[: len(view), : view.shape[1]]
        return canvas

    def has_images(self, shot: Shot) -> bool:
        """Can the shot's photo be pieced together without its source?"""
        return shot.id in self.plain_images

    @cached_property
    def plain_images(self) -> dict[str, dict[tuple[int, int, int, int], Path]]:
        """The files of each shot's unaugmented images, by their window."""
        files: dict[str, dict[tuple[int, int, int, int], Path]] = {}
        for kept in (image for images in (load(self.root, KEPT, Kept) or Kept()).jobs.values() for image in images):
            if kept.window:
                files.setdefault(kept.shots[0], {})[kept.window] = self.root / on_disk(kept.kept_path)
        for image in self.coco().images:
            if image.window:
                files.setdefault(image.shots[0], {})[image.window] = self.image_path(image)
        return files

    def _file(self, shot: Shot, name: bytes) -> Path | None:
        path = Path(self._source_set.path_of(shot.source, name))
        return path if name and path.is_file() else None
