"""Finds the photos that show the same ground."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import numpy as np
from msgspec import Struct, structs

from powerdata.geometry.graph import components
from powerdata.parallel import Mapper
from powerdata.similarity.candidates import Views, candidate_pairs
from powerdata.similarity.copies import find_copies
from powerdata.similarity.features import Features, View, decode_features, occurrence_index
from powerdata.similarity.match import match_views
from powerdata.similarity.patches import PhotoPair
from powerdata.similarity.tiles import find_tiles

CANDIDATES = 2
"""How many candidates each photo, or later each scene, is compared with in a round."""
ROUNDS = 4


class Overlap(Struct, frozen=True, order=True):
    """Two photos, by digest, that show the same ground."""

    a: str
    b: str
    inliers: int
    shift: float
    """How far the view moved between them, in frame widths."""
    same_photo: bool = False
    """They are copies or pieces of one photo."""


def find_overlaps(features: Mapping[str, bytes], mapper: Mapper) -> list[Overlap]:
    """Return overlapping pairs among photos, given their features by digest.

    These are each photo's likeliest matches and what it takes to connect each scene, not every overlapping pair.
    `mapper(function, items, description)` returns the function's results in order, and may use other processes.
    """
    digests = sorted(digest for digest, data in features.items() if data)
    if len(digests) < 2:
        return []
    found = {}
    for pair in _tiles_and_copies(decode_features(features[digest]) for digest in digests):
        a, b = sorted((pair.a, pair.b))
        found[a, b] = Overlap(digests[a], digests[b], 0, pair.shift, pair.same_photo)
    views = Views(decode_features(features[digest]) for digest in digests)
    owners, pairs = views.photos, candidate_pairs(views)
    scenes = np.arange(len(digests))
    for _ in range(ROUNDS):
        for members in components(range(len(digests)), found):
            scenes[members] = members[0]
        # Near-equal frames fill each other's candidates, so each round looks only between the scenes found so far.
        pairs = pairs[scenes[owners[pairs[:, 0]]] != scenes[owners[pairs[:, 1]]]]
        tried = np.unique(np.flatnonzero(occurrence_index(scenes[owners[pairs]].ravel()) < CANDIDATES) // 2)
        if not len(tried):
            break
        results = mapper(_match_either_way, [(views[i], views[j]) for i, j in pairs[tried].tolist()], "Comparing views")
        for (a, b), result in zip(owners[pairs[tried]].tolist(), results, strict=True):
            if result:
                found.setdefault((a, b), Overlap(digests[a], digests[b], *result))
        pairs = np.delete(pairs, tried, axis=0)
    return sorted(found.values())


def _tiles_and_copies(photos: Iterable[Features]) -> Iterator[PhotoPair]:
    # Keypoints are most of the features, and are not needed for these.
    pictures = [structs.replace(photo, keypoints=b"", mirrored=b"", widened=b"") for photo in photos]
    return chain(find_tiles(pictures), find_copies(pictures))


def _match_either_way(pair: tuple[View, View]) -> tuple[int, float] | None:
    return match_views(*pair) or match_views(*pair[::-1])
