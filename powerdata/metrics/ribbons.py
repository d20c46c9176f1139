"""A label's cables, each as a middle line and a width. One piece of a mask may hold several that cross."""

import math
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from powerdata.cables.fitting.strip import distances, normals
from powerdata.cables.trace import trace_cables
from powerdata.geometry.repair import polygons_in, stroke
from powerdata.metrics.matches import middle_line
from powerdata.metrics.types import Points
from powerdata.shots import Floats, Ints, Size

_SLENDER = 6
"""A cable is at least this many times as long as it is wide."""
_STATIONS = 64
_RASTER = 1920
_ALIGNED = math.cos(math.radians(12))


class Beside(NamedTuple):
    """How each station of one ribbon lies to another ribbon."""

    gaps: Floats
    """The distance to its middle, or infinity where it does not run alongside."""
    nearest: Ints
    """The number of its nearest station."""


class Ribbon:
    """A cable or its label. It is compared with others at evenly spaced `stations` on its middle `line`."""

    def __init__(self, line: Floats, width: float) -> None:
        along = distances(line)
        self.line, self.width, self.length = line, width, float(along[-1])
        self.step = self.length / (_STATIONS - 1)
        steps = np.linspace(0, self.length, _STATIONS)
        self.stations = np.column_stack([np.interp(steps, along, values) for values in line.T])
        self.across = normals(self.stations)

    @cached_property
    def outline(self) -> shapely.Geometry:
        return stroke(self.line, self.width)

    def beside(self, other: "Ribbon") -> Beside:
        """Return how its stations lie to another ribbon. Crossing that, or passing its end, is not running along it."""
        offsets = self.stations[:, None] - other.stations
        nearest = np.einsum("abx,abx->ab", offsets, offsets).argmin(axis=1)
        (x, y), (across_x, across_y) = offsets[np.arange(_STATIONS), nearest].T, other.across[nearest].T
        aligned = np.abs((self.across * other.across[nearest]).sum(axis=1)) > _ALIGNED
        abreast = np.abs(x * across_y - y * across_x) <= other.step / 2 + other.width
        return Beside(np.where(aligned & abreast, np.abs(x * across_x + y * across_y), np.inf), nearest)


def few_points(line: Floats, size: Size, stray: float = 1.0) -> Points:
    """Return the few points of a line that stay within `stray` pixels of it, inside a photo of that size."""
    few = shapely.get_coordinates(shapely.linestrings(line).simplify(stray, preserve_topology=False))
    return [(x, y) for x, y in few.clip(0, size).round(1).tolist()]


def ribbons_of(geometry: shapely.Geometry) -> list[Ribbon]:
    """Return the cables in a label. A blob, a stub or a tight curve gives none."""
    ribbons = []
    for polygon in polygons_in(geometry):
        rim = shapely.get_coordinates(polygon.exterior)
        along = distances(rim)
        steps = np.linspace(0, along[-1], min(4000, max(200, int(along[-1]))), endpoint=False)
        line = middle_line(np.column_stack([np.interp(steps, along, values) for values in rim.T]))
        length = distances(line)[-1]
        ribbon = Ribbon(line, polygon.area / length)
        if length < _SLENDER * ribbon.width and polygon.length < 4 * length:
            continue
        # The rim of a single cable is two lengths long, and all of it lies near the middle.
        farthest = shapely.distance(shapely.points(rim), shapely.linestrings(line)).max()
        is_one = farthest < 1.25 * ribbon.width + 2 and shapely.contains_xy(polygon, *line.T).mean() > 0.8
        ribbons += [ribbon] if is_one and not polygon.interiors else _untangled(polygon)
    return [each for each in ribbons if each.length >= _SLENDER * each.width]


def _untangled(polygon: shapely.Polygon) -> list[Ribbon]:
    corner, far = np.reshape(polygon.bounds, (2, 2)) + np.array([[-8], [8]])
    scale = min(1, _RASTER / (far - corner).max())
    mask = np.zeros(np.ceil((far - corner) * scale).astype(int)[::-1], np.uint8)
    rings = [(shapely.get_coordinates(ring) - corner) * scale - 0.5 for ring in shapely.get_rings(polygon)]
    cv2.fillPoly(mask, [np.rint(16 * ring).astype(np.int32) for ring in rings], (1,), shift=4)
    ribbons = []
    for found in trace_cables(mask.astype(np.float32)):
        rough = Ribbon(shapely.get_coordinates(found.geometry) / scale + corner, 1)
        offsets = np.arange(0.25, 40 / scale, 0.5)[:, None, None] * rough.across
        inside = (shapely.contains_xy(polygon, *np.moveaxis(rough.stations + way * offsets, 2, 0)) for way in (1, -1))
        widths = np.cumprod(list(inside), axis=1).sum(axis=(0, 1)) / 2
        if np.mean(widths > 0) > 0.8:
            # Where cables cross or touch they are wider together.
            ribbons.append(Ribbon(rough.line, float(np.quantile(widths[widths > 0], 0.3))))
    return ribbons
