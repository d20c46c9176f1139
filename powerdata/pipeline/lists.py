"""Writes a dataset's lists as COCO files."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache

import msgspec
import numpy as np

from powerdata.formats.coco_types import OUR_DESCRIPTION
from powerdata.shots import Licence, Shot, digest_of
from powerdata.sources.licences import licence_of_all
from powerdata.store.spool import Spool
from powerdata.store.state import Image
from powerdata.store.subsets import Subsets

_LIST_VERSION = 1
_COMMA = b",\n"
_JOBS_AT_HAND = 8


class CocoLists:
    """The files of `subsets`. `ids` has the images' COCO ids by name, and `spool` makes an empty spool.

    The lists take attributes and licences from `shots` as they are written, so no image or fingerprint depends on them.
    """

    def __init__(
        self, subsets: Subsets, ids: Mapping[str, int], shots: Mapping[str, Shot], spool: Callable[[], Spool]
    ) -> None:
        self._subsets, self._images, self._ids, self._shots, self._spool = subsets, subsets.images, ids, shots, spool

    def files(self) -> dict[str, tuple[str, Iterator[bytes]]]:
        """Return, for each list, a digest of what it is made from, and its bytes, which are made only if asked for."""
        contents = digest_of(self._subsets.contents, [self._ids[image.name] for image in self._images])
        if told := [(name, s.attributes, s.licence) for name, s in self._shots.items() if s.attributes or s.licence]:
            contents = digest_of(contents, told, [image.origins for image in self._images])
        return {
            f"annotations/{name}.json": (digest_of(contents, members), self._coco(members))
            for name, members in self._subsets.members.items()
        }

    def _coco(self, members: list[int]) -> Iterator[bytes]:
        """Yield a COCO file in parts."""
        info = {"description": OUR_DESCRIPTION, "format_version": _LIST_VERSION}
        numbers, licences = self._licences
        used = sorted({numbers[index] for index in members} - {0})
        listed = [{"id": number, **msgspec.structs.asdict(licences[number - 1])} for number in used]
        yield b'{"info":%b,"licenses":%b,\n"categories":%b,\n"images":[\n' % (
            *map(_ascii, (info, listed, self._subsets.classes)),
        )
        images, annotations = self._encoded
        yield from _joined(images, members)
        yield b'\n],\n"annotations":[\n'
        yield from _joined(annotations, members)
        yield b"\n]}\n"

    @cached_property
    def _licences(self) -> tuple[list[int], list[Licence]]:
        """The id of each image's licence, or 0, and the licences in the order of their ids."""
        stated = {name: shot.licence for name, shot in self._shots.items() if shot.licence}
        if not stated:
            return [0] * len(self._images), []
        of_shots = {shots: licence_of_all(map(stated.get, shots)) for shots in {image.shots for image in self._images}}
        licences = [*dict.fromkeys([*sorted(stated.values()), *sorted(filter(None, of_shots.values()))])]
        ids: dict[Licence | None, int] = {licence: number for number, licence in enumerate(licences, 1)}
        return [ids.get(of_shots[image.shots], 0) for image in self._images], licences

    @cached_property
    def _encoded(self) -> tuple[Spool, Spool]:
        """The record of each image, and all the records of its annotations. Each record starts with a comma."""
        ids = {category.name: category.id for category in self._subsets.classes}
        images, annotations, count = self._spool(), self._spool(), 0
        attributes = {name: shot.attributes for name, shot in self._shots.items() if shot.attributes}
        images_of = lru_cache(_JOBS_AT_HAND)(self._subsets.jobs.__getitem__)
        for listed, licence in zip(self._images, self._licences[0], strict=True):
            image, number = images_of(listed.job)[listed.position], self._ids[listed.name]
            record = {"id": number, "file_name": image.name, "width": image.width, "height": image.height}
            record |= {"shots": image.shots, "augmented": not image.window, "window": image.window}
            images.add(_COMMA + _ascii(record | {"license": licence} if licence else record))
            fields = _with_attributes(image, attributes) if attributes and image.origins else image.annotations
            own = [
                b'%b{"id":%d,"image_id":%d,"category_id":%d,%b' % (_COMMA, count + index, number, ids[label], rest)
                for index, (label, rest) in enumerate(zip(image.labels, fields, strict=True), 1)
            ]
            annotations.add(b"".join(own))
            count += len(own)
        return images, annotations


def _joined(records: Spool, members: list[int]) -> Iterator[bytes]:
    """Yield the records with these rising numbers, without the comma before the first."""
    runs = np.split(numbers := np.array(members), np.flatnonzero(np.diff(numbers) > 1) + 1) if members else []
    blocks = (block for run in runs for block in records.joined(run[0], run[-1] + 1))
    yield next(blocks, b"").removeprefix(_COMMA)
    yield from blocks


def _with_attributes(image: Image, attributes: Mapping[str, tuple[bytes, ...]]) -> Iterator[bytes]:
    """Yield an image's stored annotations with the attributes of their shapes, which are given by shot."""
    of_shots = [attributes.get(name) for name in image.shots]
    for stored, (shot, position) in zip(image.annotations, image.origins, strict=True):
        own = shapes[position] if (shapes := of_shots[shot]) else b""
        yield b'%b,"attributes":%b}' % (stored[:-1], own) if own else stored


def _ascii(value: object) -> bytes:
    """pycocotools opens files in the computer's own encoding, so only ASCII is safe."""
    fast = msgspec.json.encode(value)
    return fast if fast.isascii() else json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()
