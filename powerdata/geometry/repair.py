"""Valid polygons from points as people draw them."""

import math

import numpy as np
import shapely
from numpy.typing import ArrayLike

from powerdata.shots import Geometries

# Wide enough to have an area; the hairline rule then widens it by just what makes it visible.
_HAIR = 0.1


def polygon_of(points: ArrayLike) -> tuple[shapely.Geometry, bool]:
    """Return what a ring of three or more points encloses, and whether it crossed itself or enclosed nothing.

    Inside is decided by the even-odd rule, as every rasteriser does, so a keyhole becomes a hole.

    >>> shape, repaired = polygon_of([(0, 10), (600, 14), (600, 10), (0, 14)])
    >>> shape.area, repaired
    (1200.0, True)
    """
    drawn = shapely.polygons(np.asarray(points, float))
    if shapely.is_valid(drawn):
        return drawn, False
    faces = shapely.get_parts(shapely.polygonize([shapely.union_all(shapely.linestrings(drawn.exterior.coords))]))
    faces = faces[shapely.area(faces) > 1e-9]
    if not len(faces):
        return stroke(points, _HAIR), True
    odd = shapely.contains_xy(drawn, shapely.get_coordinates(shapely.point_on_surface(faces)))
    # A ring that was traced twice is outside everywhere by that rule, which is not what its author meant.
    shape = shapely.union_all(faces[odd] if odd.any() else faces)
    return shape, not math.isclose(shape.area, drawn.area, rel_tol=1e-6)


def stroke(points: ArrayLike, width: float) -> shapely.Geometry:
    """Return a line of the given width through the points, ending at the first and last.

    >>> stroke([(0, 5), (100, 5)], 4).area
    400.0
    """
    return shapely.buffer(shapely.linestrings(np.asarray(points, float)), width / 2, quad_segs=4, cap_style="flat")


def polygons_in(geometry: shapely.Geometry) -> list[shapely.Polygon]:
    """Return the parts that have an area, without the lines and points that a clip may leave."""
    if type(geometry) is shapely.Polygon:
        return [] if geometry.is_empty else [geometry]
    return [polygon for part in getattr(geometry, "geoms", ()) for polygon in polygons_in(part)]


def joined(polygons: list[shapely.Polygon]) -> shapely.Geometry:
    """Return polygons that do not overlap as one shape."""
    return polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons)


def clip(shapes: Geometries, frames: Geometries | shapely.Polygon) -> Geometries:
    """Return the part of each shape inside its frame. A shape that is wholly inside stays as it was drawn."""
    frames = np.broadcast_to(np.array(frames, object), shapes.shape).copy()
    shapely.prepare(frames)
    met = shapely.intersects(frames, shapes)
    inside = np.where(met, shapes, np.array([shapely.Polygon()], object))
    cut = met & ~shapely.covers(frames, shapes)
    inside[cut] = shapely.intersection(shapes[cut], frames[cut])
    return inside


def width_of(shapes: Geometries | shapely.Geometry) -> np.ndarray:
    """Return twice the area over the perimeter: the mean width of a long shape."""
    return np.asarray(2 * shapely.area(shapes) / np.maximum(shapely.length(shapes), 1e-12))
