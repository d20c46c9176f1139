"""Find the photos that show the same ground."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
from msgspec import Struct

from powerdata.curate.scenes_features import VERSION, describe, turns, unpack
from powerdata.curate.scenes_match import compare
from powerdata.curate.scenes_shortlist import shortlist
from powerdata.geometry.graph import components

__all__ = ["VERSION", "Overlap", "describe", "find_overlaps"]

Mapper = Callable[[Callable[[Any], Any], list[Any], str], Iterable[Any]]

PARTNERS = 2
"""How many candidates each photo, or later each scene, is compared with in a round."""
ROUNDS = 4

_BATCH = 64


class Overlap(Struct, frozen=True, order=True):
    """Two photos, by digest, that show the same ground."""

    a: str
    b: str
    inliers: int
    shift: float
    """How far the view moved between them, in frames."""


def find_overlaps(features: Mapping[str, bytes], mapper: Mapper) -> list[Overlap]:
    """Return overlapping pairs among photos, given their features by digest.

    These are each photo's likeliest partners and what it takes to connect each scene, not every overlapping pair.
    `mapper(function, items, description)` returns the function's results in order, and may use other processes.
    """
    names = sorted(name for name, data in features.items() if data)
    if len(names) < 2:
        return []
    pairs = shortlist([unpack(features[name]) for name in names])
    scenes = np.arange(len(names))
    found: dict[tuple[int, int], Overlap] = {}
    for _ in range(ROUNDS):
        tried = np.unique(np.flatnonzero(turns(scenes[pairs].ravel()) < PARTNERS) // 2)
        chosen = [(a, b) for a, b in pairs[tried].tolist()]
        if not chosen:
            break
        photos = [(features[names[a]], features[names[b]]) for a, b in chosen]
        batches = [photos[start : start + _BATCH] for start in range(0, len(photos), _BATCH)]
        results = chain.from_iterable(mapper(_compare_all, batches, "Comparing views"))
        for (a, b), result in zip(chosen, results, strict=True):
            if result:
                found[a, b] = Overlap(names[a], names[b], *result)
        for members in components(range(len(names)), found):
            scenes[members] = members[0]
        # Near-equal frames fill each other's shortlists, so later rounds look only between the scenes found so far.
        pairs = np.delete(pairs, tried, axis=0)
        pairs = pairs[scenes[pairs[:, 0]] != scenes[pairs[:, 1]]]
    return sorted(found.values())


def _compare_all(pairs: list[tuple[bytes, bytes]]) -> list[tuple[int, float] | None]:
    return [compare(unpack(a), unpack(b)) for a, b in pairs]
