"""What a line network saw in one photo, and the strokes and the final mask that follow from it."""

from functools import cached_property

import cv2
import numpy as np
import shapely

from powerdata.cables.fitting.strip import normals
from powerdata.cables.sliding_window import resized
from powerdata.cables.trace import scaled_strokes, trace_cables
from powerdata.cables.tracing.ridges import values_at
from powerdata.shots import Detection, Floats, Pixels, Probabilities, Size

_BENEFIT = 0.35
"""What a pixel's probability gains on a traced cable, which closes the gaps where the network is in doubt."""
_FRINGE, _SLACK = 0.65, 2.0
"""Pixels belong to a cable up to this share of its width, and so many pixels more, from its middle."""
_ACROSS = np.arange(-40, 40.1, 0.5)
_SUBPIXEL_BITS = 4


class LineMap:
    """The probability of a line at each pixel, at the scale at which the network `seen` it.

    With `only_cables`, the mask holds only what traces as a cable, and so no paint, kerb or strut.
    """

    def __init__(self, seen: Probabilities, only_cables: bool) -> None:
        self.seen, self.only_cables = seen, only_cables

    def probabilities(self, size: Size) -> Probabilities:
        """Return the network's own probabilities at a width and height."""
        return resized(self.seen, size)

    def mask(self, size: Size) -> Pixels:
        """Return the final mask of 0 and 1 at a width and height."""
        return (resized(self._on_cables() if self.only_cables else self.seen, size) > 0.5).view(np.uint8)

    def strokes(self, label: str, size: Size) -> list[Detection]:
        """Return one LineString for each cable, in the pixels of a photo of that width and height."""
        return scaled_strokes(self._traced, label, np.divide(size, self.seen.shape[::-1]))

    @cached_property
    def _traced(self) -> list[Detection]:
        return trace_cables(self.seen)

    def _on_cables(self) -> Probabilities:
        """Return probabilities that are 0 away from the traced cables, and higher along them."""
        near, on = np.zeros((2, *self.seen.shape), np.uint8)
        for stroke in self._traced:
            width = _width(self.seen, stroke.geometry)
            _fill(near, stroke.geometry.buffer(_FRINGE * width + _SLACK))
            _fill(on, stroke.geometry.buffer(max(width / 2 - 0.75, 0.05), cap_style="flat"))
        return np.asarray((self.seen + on * np.float32(_BENEFIT)) * near, np.float32)


def _width(probabilities: Probabilities, stroke: shapely.LineString) -> float:
    """Return the width, at half of its height, of the usual ridge along a stroke."""
    points: Floats = shapely.get_coordinates(stroke.interpolate(np.linspace(0, 1, 64), normalized=True))
    sections = values_at(probabilities, points[:, None] + normals(points)[:, None] * _ACROSS[:, None])
    profile = np.median(sections, axis=0)
    top = int(np.where(np.abs(_ACROSS) <= _SLACK, profile, -1).argmax())
    foot = np.r_[-1, np.flatnonzero(profile < profile[top] / 2), len(profile)]
    return float(foot[foot > top][0] - foot[foot < top][-1] - 1) / 2


def _fill(mask: Pixels, area: shapely.Geometry) -> None:
    rings = map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(area)))
    vertices = [np.rint((ring - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32) for ring in rings]
    cv2.fillPoly(mask, vertices, (1,), shift=_SUBPIXEL_BITS)
