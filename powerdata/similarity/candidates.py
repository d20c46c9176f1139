"""Finds the pairs of photos that are worth matching, by locality-sensitive hashing in place of trying every pair.

Binary descriptors are sorted by a few random choices of their bits. Similar ones often end up next to each other,
and each such pair is a vote for their two photos.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from powerdata.shots import Ints, Pixels
from powerdata.similarity.features import BACKGROUND, Features, View, band_pass

SORTS = 10
CLOSE = 44
"""Bits, of 256, in which two descriptors may differ and still vote."""
VOTES = 2

_ANGLE_BINS = 8
# Small enough to stay in the processor's cache.
_CHUNK = 2**13


class Views:
    """The views of many photos, photo by photo, in a few long arrays that hold each keypoint once."""

    def __init__(self, photos: Iterable[Features]) -> None:
        descriptors, points, backgrounds, rows = bytearray(), bytearray(), bytearray(), []
        for number, photo in enumerate(photos):
            backgrounds += photo.background_bytes
            for view in photo.views():
                descriptors += view.descriptors.tobytes()
                points += view.points.tobytes()
                rows.append((number, view.mirrored, len(view.points)))
        self.descriptors = np.frombuffer(descriptors, np.uint8).reshape(-1, 32)
        self.points = np.frombuffer(points, np.uint8).reshape(-1, 3)
        self.backgrounds = np.frombuffer(backgrounds, np.uint8).reshape(-1, *BACKGROUND[::-1])
        self.photos, self.mirrored, self.counts = np.array(rows, np.int64).T
        """For each view the number of its photo, 1 if it is mirrored, and how many keypoints it has."""
        self._ends = self.counts.cumsum()

    def __len__(self) -> int:
        return len(self.photos)

    def __getitem__(self, index: int) -> View:
        own, mirrored = slice(self._ends[index] - self.counts[index], self._ends[index]), bool(self.mirrored[index])
        background = self.backgrounds[self.photos[index], :, :: -1 if mirrored else 1]
        return View(background, self.descriptors[own], self.points[own], mirrored)


def candidate_pairs(views: Views) -> Ints:
    """Return N x 2 indices of views of different photos, the likeliest pair first."""
    pair_ids, votes = np.concatenate([_keypoint_votes(views), _background_votes(views)], axis=1)
    order = np.lexsort((pair_ids, -votes))
    order = order[np.sort(np.unique(pair_ids[order], return_index=True)[1])]
    pairs = np.column_stack(np.divmod(pair_ids[order], len(views)))
    photos, mirrored = views.photos, views.mirrored
    return np.asarray(pairs[(photos[pairs[:, 0]] != photos[pairs[:, 1]]) & ~mirrored[pairs].all(1)], np.int64)


def _keypoint_votes(views: Views) -> Ints:
    """Return two rows: pairs of views, each as `a * len(views) + b`, and how many keypoints vote for them."""
    owners = np.repeat(np.arange(len(views), dtype=np.int32), views.counts)
    points, found = views.points, bytearray()
    for i, j in _neighbours(views.descriptors, owners, CLOSE):
        # A caption or logo is in the same place in every frame.
        moved = np.abs(points[i, :2].astype(np.int16) - points[j, :2]).max(1) > 1
        found += (i[moved] * len(owners) + j[moved]).tobytes()
    # A plain np.unique hashes, which for millions of values is ten times slower than this.
    matches = np.frombuffer(found, np.int64)
    matches.sort()
    i, j = np.divmod(np.append(matches[:1], matches[1:][matches[1:] > matches[:-1]]), max(1, len(owners)))
    del matches, found
    # True matches agree on how far the camera turned.
    angles = (points[i, 2] - points[j, 2] + np.uint8(128 // _ANGLE_BINS)) // (256 // _ANGLE_BINS)
    pair_ids = owners[i].astype(np.int64) * len(views) + owners[j]
    bins, votes = np.unique(pair_ids * _ANGLE_BINS + angles, return_counts=True)
    return np.stack([bins // _ANGLE_BINS, votes])[:, votes >= VOTES]


def _background_votes(views: Views) -> Ints:
    """Return votes as `_keypoint_votes` does, for a fixed camera, whose keypoints look like those of a logo."""
    first = np.flatnonzero(np.diff(views.photos, prepend=-1))
    signs = np.array([np.packbits(band_pass(background)[1::3, 4:68:4] > 0) for background in views.backgrounds])
    found = [first[i] * len(views) + first[j] for i, j in _neighbours(signs, first.astype(np.int32), 72)]
    pairs, votes = np.unique(np.concatenate(found), return_counts=True)
    return np.stack([pairs, VOTES + 2 * votes])


def _neighbours(descriptors: Pixels, owners: NDArray[np.int32], max_bits: int) -> Iterator[tuple[Ints, Ints]]:
    """Yield the indices of close descriptors of different owners, the smaller first."""
    words = descriptors.view("<u8")
    index_bits = len(words).bit_length()
    max_key_bits = 1 + max_bits * (64 - index_bits) // 256
    random = np.random.RandomState(0)
    for _ in range(SORTS):
        keys = _sort_keys(words, index_bits, random)
        keys.sort()
        for start in range(0, max(1, len(keys) - 1), _CHUNK):
            part = keys[start : start + _CHUNK + 1]
            # The keys rule out most neighbours, which saves fetching their descriptors from all over memory.
            at = np.flatnonzero(np.bitwise_count((part[:-1] ^ part[1:]) >> index_bits) <= max_key_bits)
            i, j = ((part[side] & (2**index_bits - 1)).astype(np.int64) for side in (at, at + 1))
            bits = np.bitwise_count(words.take(i, axis=0) ^ words.take(j, axis=0))
            found = (bits.sum(1) <= max_bits) & (owners[i] != owners[j])
            yield np.minimum(i, j)[found], np.maximum(i, j)[found]


def _sort_keys(words: NDArray[np.uint64], index_bits: int, random: np.random.RandomState) -> NDArray[np.uint64]:
    """Return a random choice of each descriptor's bits, with its index in the `index_bits` lowest."""
    choice, rotations = random.randint(4, size=64), random.randint(1, 64, size=4).tolist()
    masks = [sum(1 << bit for bit in range(index_bits, 64) if choice[bit] == word) for word in range(4)]
    keys = np.arange(len(words), dtype=np.uint64)
    for start in range(0, len(words), _CHUNK):
        part = slice(start, start + _CHUNK)
        for word, rotation, mask in zip(words[part].T, rotations, masks, strict=True):
            keys[part] |= (word << rotation | word >> (64 - rotation)) & mask
    return keys
