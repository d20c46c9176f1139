"""Shots that repeat another: the same file, or the same picture saved again, resized or taken a moment later."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from powerdata.curate.quality import SKETCH
from powerdata.shots import Floats, Geometries, Shot

Sketch = NDArray[np.float32]

_COARSE = 12
_SHORTLIST = 6
_ALIKE = 0.9
_MOVED = 0.02
_CHANGED = 0.6
_DETAILED = 0.1
# How far apart two drawings of one object may lie, as a share of the photo.
_SLACK = 0.004
_CORNERS = np.array([[0, 0, 1], [1, 0, 1], [0, 1, 1], [1, 1, 1]], float)


class Copy(NamedTuple):
    shot: Shot
    original: Shot
    same_labels: bool

    @property
    def exact(self) -> bool:
        return self.shot.photo.digest == self.original.photo.digest


def find_copies(shots: Sequence[Shot], sketches: Mapping[str, bytes]) -> list[Copy]:
    """Return each shot that repeats an earlier one, so give the best first. `sketches` are by photo digest.

    An original is never itself a surplus copy, so a slow drift cannot chain a whole flight into one set.
    """
    originals: list[Shot] = []
    by_photo: dict[str, list[Shot]] = {}
    coarse = np.zeros((len(shots), _COARSE**2), np.float32)
    copies = []
    for shot in shots:
        matches = [
            Copy(shot, other, _same_labels(shot, other, np.eye(2, 3))) for other in by_photo.get(shot.photo.digest, [])
        ]
        row = np.zeros(_COARSE**2, np.float32)
        if shot.photo.digest in sketches:
            sketch = _levelled(sketches[shot.photo.digest])
            row[:] = cv2.resize(sketch, (_COARSE, _COARSE), interpolation=cv2.INTER_AREA).ravel()
            row /= np.linalg.norm(row) + 1e-6
            likeness = coarse[: len(originals)] @ row
            alike = np.flatnonzero(likeness > _ALIKE)
            nearest = alike[np.argsort(-likeness[alike], kind="stable")[:_SHORTLIST]]
            matches += _near_copies(shot, sketch, [originals[index] for index in nearest], sketches)
        best = max(matches, key=lambda copy: copy.same_labels, default=None)
        if best:
            copies.append(best)
        if not (best and best.same_labels):
            coarse[len(originals)] = row
            originals.append(shot)
            by_photo.setdefault(shot.photo.digest, []).append(shot)
    return copies


def _near_copies(shot: Shot, sketch: Sketch, others: list[Shot], sketches: Mapping[str, bytes]) -> Iterator[Copy]:
    for other in others:
        if (motion := _motion(sketch, _levelled(sketches[other.photo.digest]))) is None:
            continue
        if _same_labels(shot, other, motion):
            yield Copy(shot, other, True)
            return
        # Two plain skies look alike in a sketch, so there other labels mean another photo.
        if np.median(np.abs(sketch - cv2.blur(sketch, (9, 9)))) > _DETAILED:
            yield Copy(shot, other, False)


def _levelled(sketch: bytes) -> Sketch:
    """Return a sketch with its exposure taken out, and smoothed so that it can be compared after a small shift."""
    grey = np.frombuffer(sketch, np.uint8).reshape(SKETCH, SKETCH).astype(np.float32)
    smooth = np.asarray(cv2.GaussianBlur(grey, (0, 0), 1), np.float32)
    return np.asarray((smooth - smooth.mean()) / max(float(smooth.std()), 2), np.float32)


def _motion(first: Sketch, second: Sketch) -> Floats | None:
    """Return the slight motion, in shares of the photo, that takes one picture to the other; None if there is none."""
    if np.abs(first - second).max() < _CHANGED / 2:
        return np.eye(2, 3)
    criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 1e-4
    try:
        _, warp = cv2.findTransformECC(first, second, np.eye(2, 3, dtype=np.float32), cv2.MOTION_AFFINE, criteria)
    except cv2.error:
        return None  # OpenCV raises where it finds no alignment.
    motion = np.asarray(warp, np.float64) / (1, 1, SKETCH)
    if np.abs(_CORNERS @ motion.T - _CORNERS[:, :2]).max() > _MOVED:
        return None
    aligned = cv2.warpAffine(second, warp, (SKETCH, SKETCH), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    # The largest difference counts, not the mean: before a fixed camera only the worker moves.
    return motion if np.abs(first - aligned)[4:-4, 4:-4].max() < _CHANGED else None


def _same_labels(shot: Shot, other: Shot, motion: Floats) -> bool:
    names, other_names = ([(shape.label, shape.crowd) for shape in each.shapes] for each in (shot, other))
    if sorted(names) != sorted(other_names):
        return False
    ours = shapely.transform(_in_shares(shot), lambda points: points @ motion[:, :2].T + motion[:, 2])
    theirs = _in_shares(other)
    for name in set(names):
        first, second = ours[[name == each for each in names]], theirs[[name == each for each in other_names]]
        if not (_lie_on(first, second) and _lie_on(second, first)):
            return False
    return True


def _in_shares(shot: Shot) -> Geometries:
    size = shot.photo.width, shot.photo.height
    return np.asarray(shapely.transform(shot.geometries(), lambda points: points / size), object)


def _lie_on(shapes: Geometries, others: Geometries) -> bool:
    near = shapely.union_all(shapely.buffer(others, _SLACK, quad_segs=2))
    # Scaling can round a valid sliver into an invalid one.
    inside = shapely.intersection(shapely.make_valid(shapes), near)
    return bool(np.all(shapely.area(inside) >= 0.9 * shapely.area(shapes)))
