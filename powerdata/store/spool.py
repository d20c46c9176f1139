"""Keeps on the disk what a build learns of each shot and image, so that its memory hardly grows with the dataset."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from copy import copy
from typing import IO, Self, TypeVar

from msgspec import Raw, msgpack

T = TypeVar("T")

_BLOCK_BYTES = 2**20


class Spool:
    """Strings of bytes in an empty, open file, numbered from 0 as they are added."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._starts, self._at_end = file, array("Q", [0]), True

    def add(self, data: bytes) -> int:
        """Add a string, and return its number."""
        if not self._at_end:
            self._file.seek(self._starts[-1])
            self._at_end = True
        self._starts.append(self._starts[-1] + self._file.write(data))
        return len(self._starts) - 2

    def __getitem__(self, number: int) -> bytes:
        return self._read(self._starts[number], self._starts[number + 1])

    def joined(self, first: int, end: int) -> Iterator[bytes]:
        """Yield the strings from number `first` up to `end` as one, in blocks."""
        stop = self._starts[end]
        for start in range(self._starts[first], stop, _BLOCK_BYTES):
            yield self._read(start, min(start + _BLOCK_BYTES, stop))

    def _read(self, start: int, stop: int) -> bytes:
        self._at_end = False
        self._file.seek(start)
        return self._file.read(stop - start)


class Shelf(MutableMapping[str, T]):
    """A dict that keeps its values as msgpack, and unpacks one whenever it is asked for.

    New values go to the `spool`. Those that it starts with, `packed`, stay where they are.
    """

    def __init__(self, kind: type[T], spool: Spool, packed: Mapping[str, Raw] | None = None) -> None:
        self._decoder, self._spool = msgpack.Decoder(kind), spool
        self._places: dict[str, Raw | int] = dict(packed or {})

    def __getitem__(self, key: str) -> T:
        return self._decoder.decode(self._packed(key))

    def __setitem__(self, key: str, value: T) -> None:
        self._places[key] = self._spool.add(msgpack.encode(value))

    def __delitem__(self, key: str) -> None:
        del self._places[key]

    def __contains__(self, key: object) -> bool:
        return key in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def share(self, other: Self, key: str) -> None:
        """Take a value of a shelf with the same spool, without copying it."""
        self._places[key] = other._places[key]

    def only(self, keys: Iterable[str]) -> Self:
        """Return a shelf with those of the keys that this one has."""
        part = copy(self)
        part._places = {key: self._places[key] for key in keys if key in self._places}
        return part

    def to_msgpack(self) -> Iterator[bytes]:
        """Yield the msgpack of the whole dict in parts, in the order of its keys."""
        yield b"\xdf" + len(self).to_bytes(4)
        for key in sorted(self):
            yield msgpack.encode(key) + self._packed(key)

    def _packed(self, key: str) -> bytes | Raw:
        place = self._places[key]
        return self._spool[place] if isinstance(place, int) else place
