"""Guess which pairs of photos are worth comparing, without looking at every pair.

Binary descriptors are sorted by a few random choices of their bits. Similar ones often end up next to each other,
and each such meeting is a vote for their two photos.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from powerdata.curate.scenes_features import Features, bands, distances
from powerdata.shots import Pixels

Ints = NDArray[np.int64]

SORTS = 10
CLOSE = 44
"""Bits, of 256, in which two descriptors may differ and still vote."""
VOTES = 2

_TURNS = 8
_CHUNK = 2**18


def shortlist(photos: Sequence[Features]) -> Ints:
    """Return pairs of indices, the likeliest first."""
    count = len(photos)
    pairs, votes = np.concatenate([_by_corners(photos), _by_sketch(photos)], axis=1)
    order = np.lexsort((pairs, -votes))
    order = order[np.sort(np.unique(pairs[order], return_index=True)[1])]
    return np.column_stack(np.divmod(pairs[order], count))


def _by_corners(photos: Sequence[Features]) -> Ints:
    owners = np.repeat(np.arange(len(photos), dtype=np.int32), [len(photo.points) for photo in photos])
    points = np.concatenate([photo.points for photo in photos])
    met = []
    for i, j in _neighbours(np.concatenate([photo.descriptors for photo in photos]), owners, CLOSE):
        # A caption or logo is in the same place in every frame.
        moved = np.abs(points[i, :2].astype(np.int16) - points[j, :2]).max(1) > 1
        met.append(i[moved] * len(owners) + j[moved])
    i, j = np.divmod(np.unique(np.concatenate(met)), max(1, len(owners)))
    # True matches agree on how far the camera turned.
    turns = (points[i, 2] - points[j, 2] + np.uint8(128 // _TURNS)) // (256 // _TURNS)
    ballots, votes = np.unique(
        (owners[i].astype(np.int64) * len(photos) + owners[j]) * _TURNS + turns, return_counts=True
    )
    return np.stack([ballots // _TURNS, votes])[:, votes >= VOTES]


def _by_sketch(photos: Sequence[Features]) -> Ints:
    """Find the views from a camera that did not move, which the corners cannot tell from a logo."""
    signs = np.array([np.packbits(bands(photo.sketch)[1::3, 4:68:4] > 0) for photo in photos])
    met = [i * len(photos) + j for i, j in _neighbours(signs, np.arange(len(photos), dtype=np.int32), 72)]
    pairs, votes = np.unique(np.concatenate(met), return_counts=True)
    return np.stack([pairs, VOTES + 2 * votes])


def _neighbours(descriptors: Pixels, owners: NDArray[np.int32], close: int) -> Iterator[tuple[Ints, Ints]]:
    """Yield the indices of close descriptors of different owners, the smaller first."""
    words = descriptors.view("<u8")
    index_bits = len(words).bit_length()
    random = np.random.RandomState(0)
    for _ in range(SORTS):
        # Each bit of the key comes from one of the four words; the low bits carry the index through the sort.
        choice, turns = random.randint(4, size=64), random.randint(1, 64, size=4)
        keys = np.zeros(len(words), np.uint64)
        for word, turn in enumerate(turns.tolist()):
            mask = np.uint64(sum(1 << bit for bit in range(index_bits, 64) if choice[bit] == word))
            keys |= (words[:, word] << np.uint64(turn) | words[:, word] >> np.uint64(64 - turn)) & mask
        keys |= np.arange(len(words), dtype=np.uint64)
        keys.sort()
        order = (keys & np.uint64(2**index_bits - 1)).astype(np.int64)
        for start in range(0, max(1, len(order)), _CHUNK):
            part = order[start : start + _CHUNK + 1]
            ranked, whose = words.take(part, axis=0), owners[part]
            at = np.flatnonzero((distances(ranked[:-1], ranked[1:]) <= close) & (whose[:-1] != whose[1:]))
            yield np.minimum(part[at], part[at + 1]), np.maximum(part[at], part[at + 1])
