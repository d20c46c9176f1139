"""What a dataset stores besides its images and lists."""

import os
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from powerdata.errors import Finding, PowerdataError
from powerdata.files import STATE_FOLDER, read_stored, spare_of, surviving
from powerdata.geometry.raster import Rings
from powerdata.shots import Category, Shot
from powerdata.similarity.overlaps import Overlap
from powerdata.sources.classes import Classes
from powerdata.sources.source import Source
from powerdata.splitting.types import Assignment, SplitState
from powerdata.store.recipe import Recipe
from powerdata.store.succession import Succession
from powerdata.store.verdicts import Verdict

T = TypeVar("T")
Status = Literal["ok", "rejected", "relabel", "cleaned", "unlisted", "held out"]

FORMAT_VERSION = 2
"""The newest that can be read. It covers powerdata.json and every file in the state folder."""

MANIFEST = "powerdata.json"
CATALOG = f"{STATE_FOLDER}/catalog.msgpack"
IMAGES = f"{STATE_FOLDER}/images.msgpack"
FEATURES = f"{STATE_FOLDER}/features.msgpack"
READ_CACHE = f"{STATE_FOLDER}/read-cache.msgpack"
KEPT = f"{STATE_FOLDER}/kept.msgpack"
KEPT_FOLDER = f"{STATE_FOLDER}/kept"


class Manifest(Struct):
    """powerdata.json. Paths are relative to the dataset."""

    format_version: int = FORMAT_VERSION
    sources: list[str] = []
    recipe: Recipe = Recipe()
    classes: tuple[Category, ...] = ()
    grouping: str = ""
    fingerprint: str = ""
    fingerprints: dict[str, str] = {}
    """That of each list, by its name."""


class Image(Struct, array_like=True, gc=False):
    """One written image. Its annotations are kept as JSON without their ids, so that lists are written by joining."""

    name: str
    width: int
    height: int
    shots: tuple[str, ...]
    window: tuple[int, int, int, int] | None
    digest: str
    mask_digest: str
    labels: tuple[str, ...]
    annotations: tuple[bytes, ...]
    nbytes: tuple[int, ...] = ()
    """The size of each of its files. Release 0.1.0 did not record them."""
    version: int = 1
    """That of the job that drew it."""
    origins: tuple[tuple[int, int], ...] = ()
    """For each annotation, its shot's position in `shots` and its shape's in that shot. Releases to 0.2.0 kept none."""

    def files(self) -> dict[str, str]:
        """Return the digest of each of its files, by its path in the dataset."""
        mask = {f"masks/{mask_name(self.name)}": self.mask_digest} if self.mask_digest else {}
        return {f"images/{self.name}": self.digest, **mask}

    def objects(self) -> list[tuple[str, Rings, bool]]:
        """Return the label and the rings of each annotation, and whether it is a crowd."""
        fields = (msgspec.json.decode(b"{" + annotation) for annotation in self.annotations)
        return [
            (name, own["segmentation"], bool(own["iscrowd"])) for name, own in zip(self.labels, fields, strict=True)
        ]

    @property
    def kept_path(self) -> str:
        """Where in the dataset the image lies while it is in no list."""
        return f"{KEPT_FOLDER}/{self.digest[:16]}-{self.name}"


Images = dict[str, list[Image]]
"""The images of each job, by the job's key."""


class Listed(Struct, gc=False):
    """What decides an image's place in the lists and is counted of it, and where its `Image` is."""

    name: str
    shots: tuple[str, ...]
    window: tuple[int, int, int, int] | None
    labels: tuple[str, ...]
    version: int
    origins: int
    """How many it has."""
    job: str
    position: int


class Kept(Struct):
    """Images that are in no list at present, and that could not be drawn again because a source is gone."""

    jobs: Images = {}
    shots: list[str] = []
    """The keys of the unaugmented jobs of the shots that they show. A key changes with its shot's labels."""


class Written(Struct, array_like=True):
    """A list as it was written: a digest of what it was made from, that of its bytes, and its size."""

    inputs: str
    digest: str
    nbytes: int = -1


class Catalog(Struct):
    """Everything known about the shots, so that the dataset works without its sources."""

    sources: list[Source] = []
    source_names: list[str] = []
    classes: Classes = Classes()
    status: dict[str, Status] = {}
    split_state: SplitState | None = msgspec.field(default=None, name="deal")
    overlaps: list[Overlap] = []
    overlaps_hash: str = msgspec.field(default="", name="compared")
    """A digest of the set of photos among which `overlaps` were looked for."""
    damaged: dict[str, tuple[str, str, str]] = {}
    findings: list[Finding] = []
    files: dict[str, Written] = {}
    variant_of: str = ""
    inherited: list[Verdict] = []
    """The verdicts that a variant took from its parent."""
    image_ids: dict[str, int] = {}
    """The COCO id of each image by its name, also of those that have gone, so that no id is given twice."""
    succession: Succession = Succession()
    fingerprints: dict[str, str] = {}
    """Those of the lists as they are on disk. A checkout may have brought a powerdata.json with others."""
    verdicts: list[Verdict] = []
    """Those that the build saw, in force or not."""
    recipe_digest: str = ""
    lock_digest: str = ""
    """That of the powerdata.lock that was written with it. Any other lock goes before all that the catalog recalls."""

    @property
    def assignments(self) -> dict[str, Assignment]:
        """The group, split and fold of each shot by its id. Empty where there is no split."""
        return self.split_state.assignments if self.split_state else {}

    def classified_shots(self, shots: Iterable[Shot]) -> dict[str, Shot]:
        """Return the shots of the sources by id, with their labels as classes, their names and their past."""
        names = {
            (index, shot.annotation_path, shot.photo_path): shot.id
            for index, source in enumerate(self.sources)
            for shot in source.shots
        }
        return {
            shot.id: msgspec.structs.replace(
                self.classes.applied(shot),
                source_name=self.source_names[shot.source],
                name=names[shot.source, shot.annotation_path, shot.photo_path],
                formerly=self.succession.formerly.get(shot.photo.digest, ()),
            )
            for shot in shots
        }


def sorted_images(jobs: Mapping[str, list[Image]]) -> list[Listed]:
    """Return the unaugmented images shot by shot, and then the augmented ones by name."""
    # There may be millions, so equal values are held once.
    names, windows = cache(lambda texts: tuple(map(sys.intern, texts))), cache(lambda window: window)
    images = [
        Listed(i.name, names(i.shots), windows(i.window), names(i.labels), i.version, len(i.origins), key, position)
        for key, own in jobs.items()
        for position, i in enumerate(own)
    ]
    plain = sorted((image for image in images if image.window), key=attrgetter("shots"))
    return plain + sorted((image for image in images if not image.window), key=attrgetter("name"))


def files_of_images(images: list[Image]) -> dict[str, str]:
    """Return the digest of each image and mask, by its path in the dataset."""
    return {name: found for image in images for name, found in image.files().items()}


def mask_name(image_name: str) -> str:
    return image_name.rpartition(".")[0] + ".png"


def is_dataset(folder: Path) -> bool:
    """Is there a dataset, or the start of one that was interrupted?"""
    return os.path.isfile(folder / MANIFEST) or os.path.isdir(folder / STATE_FOLDER)


def format_version_of(recipe: Recipe) -> int:
    """Return the oldest format that holds the recipe. A release must refuse an option that it does not know."""
    splitting = recipe.splitting
    has_demands = splitting and (splitting.keep_split or splitting.train_only or splitting.freeze)
    return 2 if recipe.reading.line_width == "auto" or recipe.reading.masks or has_demands else 1


def read_manifest(root: Path) -> Manifest | None:
    """Return the dataset's powerdata.json, or None if it has none."""
    return read_stored(surviving(root, MANIFEST), Manifest, FORMAT_VERSION) if (root / MANIFEST).exists() else None


def to_msgpack(value: object) -> bytes:
    return msgspec.msgpack.encode(value, order="deterministic")


def load(root: Path, name: str, kind: type[T]) -> T | None:
    """Read a file of the state folder. All but the catalog can be made again, so damage to them counts as absence."""
    try:
        return msgspec.msgpack.decode((root / name).read_bytes(), type=kind)
    except (FileNotFoundError, msgspec.DecodeError, UnicodeError) as error:
        if name == CATALOG and (spare := load(root, spare_of(name), kind)):
            return spare
        if name != CATALOG or isinstance(error, FileNotFoundError):
            return None
        cure = "Restore it from a backup, or delete it and run `powerdata build`, which makes a new split "
        cure += "unless there is a powerdata.lock."
        raise PowerdataError(f"{root / name}: the file is damaged ({error}).\n{cure}") from None
