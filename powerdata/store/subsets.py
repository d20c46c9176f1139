"""Which image goes in which list, and the lists as files."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import msgspec

from powerdata.formats.coco_types import OUR_DESCRIPTION
from powerdata.shots import Category, Licence, Shot, digest_of, hash_fraction
from powerdata.sources.licences import licence_of_all
from powerdata.splitting.types import SPLITS, Assignment
from powerdata.store.image_ids import assign_ids
from powerdata.store.recipe import Recipe
from powerdata.store.state import Image, Images, sorted_images
from powerdata.transforms.options import Tiling

_LIST_VERSION = 1


def subset_names(recipe: Recipe) -> list[str]:
    """Return the names of a dataset's lists: "all", the splits, then the folds."""
    if not recipe.splitting:
        return ["all"]
    folds = [f"fold{fold}_{side}" for fold in range(1, recipe.splitting.folds + 1) for side in SPLITS[:2]]
    return ["all", *SPLITS, *folds]


def subset_shots(name: str, assignments: Mapping[str, Assignment]) -> set[str]:
    """Return the shots that a list other than "all" may show."""
    if name in SPLITS:
        return {shot for shot, assignment in assignments.items() if assignment.split == name}
    fold, _, side = name.removeprefix("fold").partition("_")
    return {shot for shot, own in assignments.items() if own.is_in_fold(int(fold), side)}


class Subsets:
    """The images of a dataset, in the order of its lists. `ids` has their COCO ids by name, or they count up.

    The lists take attributes and licences from `shots` as they are written, so no image or fingerprint depends on them.
    """

    def __init__(
        self,
        jobs: Images,
        classes: Sequence[Category],
        assignments: Mapping[str, Assignment],
        recipe: Recipe,
        ids: Mapping[str, int] | None = None,
        shots: Mapping[str, Shot] | None = None,
    ) -> None:
        self.classes, self.assignments, self.ids = classes, assignments, ids or assign_ids(jobs, {})
        self.jobs, self.images, self._shots = jobs, sorted_images(jobs), shots or {}
        self._thinned: set[str] = set()
        for images in jobs.values():
            if images and images[0].window and len(kept := training_images(images, recipe)) < len(images):
                self._thinned |= {image.name for image in images} - {image.name for image in kept}
        self.members = {name: self._members(name) for name in subset_names(recipe)}
        contents = digest_of(sorted(jobs), [image.version for image in self.images], classes)
        self.fingerprint = digest_of(contents, [self.members.get(name) for name in SPLITS])[:16]
        self._contents = digest_of(contents, [self.ids[image.name] for image in self.images])

    def files(self) -> dict[str, tuple[str, Iterator[bytes]]]:
        """Return, for each list, a digest of what it is made from, and its bytes, which are made only if asked for."""
        told = [(name, s.attributes, s.licence) for name, s in self._shots.items() if s.attributes or s.licence]
        contents = digest_of(self._contents, told, [len(i.origins) for i in self.images]) if told else self._contents
        return {
            f"annotations/{name}.json": (digest_of(contents, members), self._coco(members))
            for name, members in self.members.items()
        }

    def _members(self, name: str) -> list[int]:
        """Return the positions of a list's images."""
        if name == "all":
            return list(range(len(self.images)))
        shots = subset_shots(name, self.assignments)
        if name.endswith("train"):
            return [
                i for i, im in enumerate(self.images) if shots.issuperset(im.shots) and im.name not in self._thinned
            ]
        return [i for i, image in enumerate(self.images) if image.window and image.shots[0] in shots]

    def _coco(self, members: list[int]) -> Iterator[bytes]:
        """Yield a COCO file in parts."""
        info = {"description": OUR_DESCRIPTION, "format_version": _LIST_VERSION}
        numbers, licences = self._licences
        used = sorted({numbers[index] for index in members} - {0})
        listed = [{"id": number, **msgspec.structs.asdict(licences[number - 1])} for number in used]
        yield b'{"info":%b,"licenses":%b,\n"categories":%b,\n"images":[\n' % (
            *map(_ascii, (info, listed, self.classes)),
        )
        images, annotations = self._encoded
        yield b",\n".join([images[index] for index in members])
        yield b'\n],\n"annotations":[\n'
        yield b",\n".join(filter(None, [annotations[index] for index in members]))
        yield b"\n]}\n"

    @cached_property
    def _licences(self) -> tuple[list[int], list[Licence]]:
        """The id of each image's licence, or 0, and the licences in the order of their ids."""
        stated = {name: shot.licence for name, shot in self._shots.items() if shot.licence}
        if not stated:
            return [0] * len(self.images), []
        of_shots = {shots: licence_of_all(map(stated.get, shots)) for shots in {image.shots for image in self.images}}
        licences = [*dict.fromkeys([*sorted(stated.values()), *sorted(filter(None, of_shots.values()))])]
        ids: dict[Licence | None, int] = {licence: number for number, licence in enumerate(licences, 1)}
        return [ids.get(of_shots[image.shots], 0) for image in self.images], licences

    @cached_property
    def _encoded(self) -> tuple[list[bytes], list[bytes]]:
        ids = {category.name: category.id for category in self.classes}
        images, annotations, count = [], [], 0
        attributes = {name: shot.attributes for name, shot in self._shots.items() if shot.attributes}
        for image, licence in zip(self.images, self._licences[0], strict=True):
            number = self.ids[image.name]
            record = {"id": number, "file_name": image.name, "width": image.width, "height": image.height}
            record |= {"shots": image.shots, "augmented": not image.window, "window": image.window}
            images.append(_ascii(record | {"license": licence} if licence else record))
            fields = _with_attributes(image, attributes) if attributes and image.origins else image.annotations
            own = [
                b'{"id":%d,"image_id":%d,"category_id":%d,%b' % (count + index, number, ids[label], rest)
                for index, (label, rest) in enumerate(zip(image.labels, fields, strict=True), 1)
            ]
            annotations.append(b",\n".join(own))
            count += len(own)
        return images, annotations


def _with_attributes(image: Image, attributes: Mapping[str, tuple[bytes, ...]]) -> Iterator[bytes]:
    """Yield an image's stored annotations with the attributes of their shapes, which are given by shot."""
    of_shots = [attributes.get(name) for name in image.shots]
    for stored, (shot, position) in zip(image.annotations, image.origins, strict=True):
        own = shapes[position] if (shapes := of_shots[shot]) else b""
        yield b'%b,"attributes":%b}' % (stored[:-1], own) if own else stored


def shots_table(rows: Iterable[Sequence[object]]) -> bytes:
    """Return shots.csv."""
    return spreadsheet(["shot", "path", "group", "split", "fold", "status", "reason"], rows)


def spreadsheet(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Return a CSV file. The BOM makes Excel read UTF-8, and an apostrophe keeps it from running text as a formula."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([f"'{cell}" if str(cell).lstrip()[:1] in tuple("=+-@") else cell for cell in row] for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _ascii(value: object) -> bytes:
    """pycocotools opens files in the computer's own encoding, so only ASCII is safe."""
    fast = msgspec.json.encode(value)
    return fast if fast.isascii() else json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()


def training_images(images: Sequence[Image], recipe: Recipe) -> list[Image]:
    """Return those of a shot's unaugmented images that a training list takes. Each shot keeps one at least."""
    share = recipe.framing.keep_empty if isinstance(recipe.framing, Tiling) else 1
    if share == 1:
        return list(images)
    kept = [image for image in images if image.labels or hash_fraction(image.name) < share]
    return kept or [min(images, key=lambda image: hash_fraction(image.name))]
