"""Nearest-neighbour search and correlation for small grey pictures."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from powerdata.geometry.spans import joined_ranges
from powerdata.shots import Floats32, Ints, Pixels

WINDOW = 8192
"""How many entries a query is compared with, so that the time grows as the number of photos does."""

# Their distances then stay in the processor's cache.
_BLOCK = 64


class PhotoPair(NamedTuple):
    """Two photos, by index, with `shift` and `same_photo` as in an `Overlap`."""

    a: int
    b: int
    shift: float = 0.0
    same_photo: bool = True


class Patches(NamedTuple):
    """Rows of grey levels, and the photo that each is from."""

    greys: Pixels
    owners: Ints


def nearest(queries: Patches, entries: Patches, count: int, any_exposure: bool = False) -> list[tuple[int, int, float]]:
    """Return the `count` nearest entries of other photos for each query: the two rows and their mean square distance.

    Only the `WINDOW` entries closest in brightness are searched. `any_exposure` standardises each row first.
    """
    if not len(entries.greys):
        return []
    ours, theirs = (patches.greys.sum(1, dtype=np.int32) for patches in (queries, entries))
    query_order, order = np.argsort(ours, kind="stable"), np.argsort(theirs, kind="stable")
    starts = (np.searchsorted(theirs[order], ours[query_order]) - WINDOW // 2).clip(0, max(0, len(order) - WINDOW))
    found: list[tuple[int, int, float]] = []
    # Queries whose windows begin close together are answered together.
    for rows in np.split(np.arange(len(query_order)), np.flatnonzero(np.diff(starts // (WINDOW // 4))) + 1):
        columns = order[starts[rows[0]] : starts[rows[-1]] + WINDOW] if len(rows) else order[:1]
        second = _vectors(entries.greys[columns], any_exposure)
        lengths, by_owner = (second**2).sum(1), np.argsort(entries.owners[columns])
        owners = entries.owners[columns[by_owner]]
        for start in range(0, len(rows), _BLOCK):
            block = query_order[rows[start : start + _BLOCK]]
            first = _vectors(queries.greys[block], any_exposure)
            distance = (-2 * first) @ second.T
            distance += lengths
            low, high = (owners.searchsorted(queries.owners[block], side) for side in ("left", "right"))
            distance[np.arange(len(block)).repeat(high - low), by_owner[joined_ranges(low, high)]] = np.inf
            for _ in range(count):
                best = np.arange(len(block)), distance.argmin(1)
                squares = (distance[best] + (first**2).sum(1)) / first.shape[1]
                found += zip(block.tolist(), columns[best[1]].tolist(), squares.tolist(), strict=True)
                distance[best] = np.inf
    return [match for match in found if math.isfinite(match[2])]


def _vectors(greys: Pixels, any_exposure: bool) -> Floats32:
    # Sums of whole numbers this small are exact, so every machine finds the same entries.
    levels = greys.astype(np.float32) - 128
    if any_exposure:
        levels -= levels.mean(1, keepdims=True)
        levels /= levels.std(1, keepdims=True) + 0.1
    return levels


def detail_correlation(first: cv2.typing.MatLike, second: cv2.typing.MatLike, least: float = -1) -> tuple[float, float]:
    """Return the correlation of the fine detail of two pictures of one size, and roughly its z-score.

    One cable or kerb that both show counts for little. Under a correlation of `least`, the z-score is given as 0.
    """
    ours, theirs = _detail(first), _detail(second)
    products = ours * theirs
    correlation = float(products.sum() / (math.sqrt((ours**2).sum() * (theirs**2).sum()) + 1e-6))
    if correlation < least:
        return correlation, 0.0
    samples = float(np.abs(products).sum() ** 2 / ((products**2).sum() + 1e-6))
    # In a blurred or enlarged picture, neighbouring pixels say the same thing.
    for detail in (ours + theirs, (ours + theirs).T):
        autocorrelation = float((detail[1:] * detail[:-1]).sum() / ((detail**2).sum() + 1e-6)) ** 2
        samples *= (1 - autocorrelation) / (1 + autocorrelation)
    return correlation, math.atanh(min(max(correlation, 0), 0.99)) * math.sqrt(samples)


def _detail(picture: cv2.typing.MatLike) -> Floats32:
    greys = picture.astype(np.float32)
    detail = greys - cv2.GaussianBlur(greys, (0, 0), 2.0)
    # Rounding leaves steps in a smooth sky, which are no detail.
    return np.asarray(np.sign(detail) * np.sqrt(np.maximum(np.abs(detail) - 0.4, 0)), np.float32)
