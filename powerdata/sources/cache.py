"""Remembers what each source file held, so that a rebuild opens only the files that changed."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec import DecodeError, Struct, msgpack, structs

from powerdata import archives
from powerdata.files import write_whole
from powerdata.formats.base import AnnotationFile, Problem
from powerdata.formats.registry import READERS_VERSION, Drawing, read_header
from powerdata.parallel import Mapper
from powerdata.shots import Fit, Photo, digest, digest_of

T = TypeVar("T")
K = TypeVar("K")
Fits = tuple[tuple[Fit, bytes], ...]
"""The `fit` and the `outline` of each stroke that was fitted in one photo."""

_COMPRESSED = (".jpg", ".jpeg", ".png", ".webp")
_END_BYTES = 2**16
_REMEMBERED = 32
"""Of how many sets of sources the fits are kept."""


class CacheContents(Struct):
    """What files held, by a digest of each one's name, size and times."""

    documents: dict[str, AnnotationFile] = {}
    photos: dict[str, Photo] = {}
    fits: dict[str, Fits] = {}
    """By a digest of the photo, the strokes and the fitter's version."""


class ReadCache:
    """Reads files through `mapper`, unless `before` knows them. `now` gathers what the next build should know."""

    def __init__(self, mapper: Mapper, before: CacheContents | None = None) -> None:
        self.mapper = mapper
        self.before = before or CacheContents()
        self.now = CacheContents()

    def annotations(
        self, paths: Sequence[str], read: partial[AnnotationFile], companions: Mapping[str, str] | None = None
    ) -> dict[str, AnnotationFile]:
        """Return what `read` makes of each file. Its keyword arguments are part of what is remembered.

        So is the second file that `read` opens for a path, as `companions` gives it.
        """
        seconds = {path: [_stamp(second)] for path, second in (companions or {}).items()}
        stamps = [_stamp(path, read.keywords, *seconds.get(path, ())) for path in paths]
        return dict(zip(paths, self._documents(paths, stamps, read, "Reading annotations"), strict=True))

    def drawings(self, drawings: Sequence[Drawing], draw: partial[AnnotationFile]) -> list[AnnotationFile]:
        """Return what `draw` makes of each file. Another photo size or other class names have it drawn again."""
        lists = {each.classes.file: each.classes for each in drawings}
        digests = {file: digest(msgpack.encode(structs.astuple(own)[1:])) for file, own in lists.items()}
        stamps = [_stamp(each.path, draw.keywords, each.size, digests[each.classes.file]) for each in drawings]
        return self._documents(drawings, stamps, draw, "Drawing labels")

    def _documents(
        self, items: Sequence[K], stamps: list[str], read: Callable[[K], AnnotationFile], description: str
    ) -> list[AnnotationFile]:
        found = self._completed(items, stamps, self.before.documents | self.now.documents, read, description)
        self.now.documents |= {stamp: file for stamp, file in zip(stamps, found, strict=True) if not file.problem}
        return found

    def headers(self, paths: Iterable[str]) -> dict[str, Photo | Problem]:
        """Return the header of each photo, or why it cannot be read."""
        stamps = {path: _stamp(path) for path in paths}
        known: dict[str, Photo | Problem] = {**self.before.photos, **self.now.photos}
        read = self._completed(list(stamps), list(stamps.values()), known, read_header, "Reading photos")
        found = dict(zip(stamps, read, strict=True))
        self.now.photos |= {stamps[path]: photo for path, photo in found.items() if isinstance(photo, Photo)}
        return found

    def fits(self, work: Mapping[str, T], fit: Callable[[T], Fits]) -> dict[str, Fits]:
        """Return what `fit` makes of each item, by its key. An empty result is a failure, and is not remembered."""
        known = self.before.fits | self.now.fits
        new = [key for key in work if key not in known]
        known |= zip(new, self.mapper(fit, [work[key] for key in new], "Fitting strokes"), strict=True)
        self.now.fits |= {key: known[key] for key in work if known[key]}
        return {key: known[key] for key in work}

    def _completed(
        self, items: Sequence[K], stamps: list[str], known: dict[str, T], read: Callable[[K], T], description: str
    ) -> list[T]:
        new = [index for index, stamp in enumerate(stamps) if stamp not in known]
        fresh = dict(zip(new, self.mapper(read, [items[index] for index in new], description), strict=True))
        return [fresh[index] if index in fresh else known[stamp] for index, stamp in enumerate(stamps)]


class RememberingCache(ReadCache):
    """For `sources` that no dataset holds. Their fits are kept in the user's cache folder, for the next command.

    A fit is found by all that it depends on, so none goes stale. No build reads them, and losing them costs only time.
    """

    def __init__(self, mapper: Mapper, sources: Sequence[str], before: CacheContents | None = None) -> None:
        super().__init__(mapper, before)
        self._sources = sorted(map(os.fsencode, sources))

    def fits(self, work: Mapping[str, T], fit: Callable[[T], Fits]) -> dict[str, Fits]:
        from importlib.metadata import version

        home = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
        file, stored = Path(home, "powerdata", "fits", digest_of(version("powerdata"), self._sources)), {}
        with suppress(OSError, DecodeError):
            stored = msgpack.decode(file.read_bytes(), type=dict[str, Fits])
        self.before.fits = stored | self.before.fits
        found = super().fits(work, fit)
        if self.now.fits != stored and os.path.isabs(home):
            with suppress(OSError):
                file.parent.mkdir(0o700, parents=True, exist_ok=True)
                write_whole(file, msgpack.encode(self.now.fits), durable=True)
                for old in sorted(file.parent.iterdir(), key=os.path.getmtime)[:-_REMEMBERED]:
                    old.unlink()
        return found


def _stamp(path: str, *options: object) -> str:
    """Return a digest that changes when the file or the options do."""
    if member := archives.member_stamp(path):
        return digest_of(READERS_VERSION, os.fsencode(path), member, options)
    try:
        status = os.stat(path)
        # This catches an edit that kept the size and the modification time. On Windows, st_ctime is the file's birth.
        change = _content(path, status.st_size) if sys.platform == "win32" else status.st_ctime_ns
    except OSError:
        return ""
    return digest_of(READERS_VERSION, os.fsencode(path), status.st_size, status.st_mtime_ns, change, options)


def _content(path: str, size: int) -> str:
    """Return a digest of a file. Of a compressed photo the two ends are enough, as any edit shifts all that follows."""
    with open(path, "rb") as file:
        if size <= 2 * _END_BYTES or not path.lower().endswith(_COMPRESSED):
            return digest_of([digest(block) for block in iter(partial(file.read, 2**24), b"")])
        head = file.read(_END_BYTES)
        file.seek(-_END_BYTES, os.SEEK_END)
        return digest(head + file.read())
