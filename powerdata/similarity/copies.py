"""Finds whole copies of a photo: saved again, resized, mirrored, turned, or cropped to the square in its middle.

This needs no keypoints, so it also finds the copies of a cable against the sky.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from powerdata.shots import Pixels
from powerdata.similarity.features import THUMBNAIL, Features, shrink
from powerdata.similarity.patches import Patches, PhotoPair, detail_correlation, nearest
from powerdata.similarity.signatures import difference, signature_of, symmetries

CORRELATION = 0.8
Z_SCORE = 7.0

_FINE, _COARSE = 48, 8
_NEIGHBOURS = 3
_NEAR = 0.2
# Captions and logos keep to the edges.
_MIDDLE = np.s_[7:-7, 8:-8]
_UNCHANGED = 0.5


def find_copies(photos: Sequence[Features]) -> Iterator[PhotoPair]:
    """Yield pairs of photos that hold one picture, a few for each."""
    squares = [(index, square) for index, photo in enumerate(photos) for square in _squares(photo)]
    owners, fine = np.array([index for index, _ in squares]), np.array([square for _, square in squares])
    coarse = np.array([shrink(square, (_COARSE, _COARSE)) for square in fine])
    entries = Patches(coarse.reshape(len(owners), -1), owners)
    found = set()
    for symmetry, (small, large) in enumerate(zip(symmetries(coarse), symmetries(fine), strict=True)):
        queries = Patches(small.reshape(len(owners), -1), owners)
        for i, j, distance in nearest(queries, entries, _NEIGHBOURS, any_exposure=True):
            a, b = sorted(owners[[i, j]].tolist())
            if distance > _NEAR or (a, b) in found:
                continue
            correlation, z_score = detail_correlation(large[i][_MIDDLE], fine[j][_MIDDLE], CORRELATION)
            if correlation >= CORRELATION and z_score >= Z_SCORE:
                found.add((a, b))
                yield PhotoPair(a, b, same_photo=symmetry > 0 or not _are_still_frames(photos[a], photos[b]))


def _squares(photo: Features) -> Iterator[Pixels]:
    """Yield the whole picture and, if that is no square, the square in its middle."""
    thumbnail, (width, height) = photo.thumbnail, photo.size
    yield shrink(thumbnail, (_FINE, _FINE))
    if max(width, height) > 1.02 * min(width, height):
        x, y = (min(width, height) / side for side in (width, height))
        middle = (THUMBNAIL - 1) / 2
        matrix = np.array([[x, 0, middle * (1 - x)], [0, y, middle * (1 - y)]])
        square = cv2.warpAffine(thumbnail, matrix, thumbnail.shape, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        yield shrink(square, (_FINE, _FINE))


def _are_still_frames(a: Features, b: Features) -> bool:
    """Tell whether two similar photos are frames of a fixed camera, in front of which something moved."""
    return a.size == b.size and difference(signature_of(a.background), signature_of(b.background)) > _UNCHANGED
