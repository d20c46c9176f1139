"""Lends jobs the memory to decode their photos into. The system would clear fresh memory for each photo."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from powerdata.shots import Photo, Pixels

_spare: list[Pixels] = []

# glibc keeps freed memory only up to the size of the largest block that it has had back. As the buffers are not given
# back, this one, which is never touched, spares a job's other arrays 2,000 page faults a photo.
np.empty(30 * 2**20, np.uint8)


@contextmanager
def lent_buffer(photo: Photo) -> Iterator[Pixels | None]:
    """Yield what `photos.decode` can decode the photo into, or None if it would have no use for that."""
    if photo.format != "JPEG" or photo.orientation != 1:
        yield None
        return
    buffer = np.empty(0, np.uint8)
    with suppress(IndexError):
        buffer = _spare.pop()
    if len(buffer) != (size := 3 * photo.width * photo.height):
        buffer = np.empty(size, np.uint8)
    yield buffer
    _spare.append(buffer)


def free_buffers() -> None:
    """Give back the memory of those that are not lent."""
    _spare.clear()
