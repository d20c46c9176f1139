"""Remembers what each source file held, so that a rebuild opens only the files that changed."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct

from powerdata.formats.documents import read_document, read_header
from powerdata.formats.entries import Document, Problem
from powerdata.formats.options import Reading
from powerdata.shots import Photo, digest_of

T = TypeVar("T")
Mapper = Callable[[Callable[[Any], Any], Sequence[Any], str], Iterable[Any]]

# Raise this when a reader would make something else of the same file.
_READERS_VERSION = 1


class Remembered(Struct):
    """What files held, by a digest of each one's name, size and times."""

    documents: dict[str, Document] = {}
    photos: dict[str, Photo] = {}


class Cache:
    def __init__(self, mapper: Mapper, before: Remembered | None = None) -> None:
        self.mapper = mapper
        self.before = before or Remembered()
        self.now = Remembered()

    def documents(self, paths: Sequence[str], reading: Reading) -> dict[str, Document]:
        read = partial(read_document, encoding=reading.encoding, line_width=reading.line_width)
        stamps = {path: _stamp(path, reading.encoding, reading.line_width) for path in paths}
        known = self.before.documents | self.now.documents
        found = self._completed(stamps, known, read, "Reading annotations")
        self.now.documents |= {stamps[path]: found[path] for path in paths if not found[path].problem}
        return found

    def headers(self, paths: Iterable[str]) -> dict[str, Photo | Problem]:
        stamps = {path: _stamp(path) for path in paths}
        known: dict[str, Photo | Problem] = {**self.before.photos, **self.now.photos}
        found = self._completed(stamps, known, read_header, "Reading photos")
        self.now.photos |= {stamps[path]: photo for path, photo in found.items() if isinstance(photo, Photo)}
        return found

    def _completed(
        self, stamps: dict[str, str], known: dict[str, T], read: Callable[[str], T], description: str
    ) -> dict[str, T]:
        new = [path for path, stamp in stamps.items() if stamp not in known]
        fresh = dict(zip(new, self.mapper(read, new, description), strict=True))
        return {path: fresh[path] if path in fresh else known[stamp] for path, stamp in stamps.items()}


def _stamp(path: str, *options: object) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return ""
    # The change time catches an edit that kept the size and put the modification time back.
    times = (status.st_mtime_ns, status.st_ctime_ns)
    return digest_of(_READERS_VERSION, os.fsencode(path), status.st_size, times, options)
