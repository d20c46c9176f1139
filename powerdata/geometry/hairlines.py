"""Keeps thin shapes whole: a piece that would break or vanish in pixels is widened by the least that prevents it."""

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from powerdata.geometry.graph import components
from powerdata.geometry.raster import Rings, bits_of, rings_of, rle_of
from powerdata.geometry.repair import joined, polygons_in, width_of
from powerdata.shots import Geometries

HAIRLINE = 1.25
"""A mean width under which pixel centres can slip through, given pycocotools' rounding to fifths of a pixel."""
STURDY_SCALE = 0.75

# A disc of the last radius covers a pixel centre wherever it lies, so the search always ends well.
_MARGINS = (0.04, 0.08, 0.12, 0.16, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.7, 0.9)
_SHORTFALL = 2.0


def sturdy(shapes: Geometries) -> NDArray[np.bool_]:
    """Tell which shapes are 2 px wide throughout, with no sharp tip. Down to `STURDY_SCALE` they cannot break."""
    cores = shapely.buffer(shapes, -1, quad_segs=1)
    whole = (shapely.get_num_geometries(cores) == 1) & (shapely.get_num_geometries(shapes) == 1)
    return np.asarray(whole & shapely.covers(shapely.buffer(cores, 2.2, quad_segs=2), shapes))


def whole_rings(
    inside: shapely.Geometry,
    frame: shapely.Polygon,
    size: tuple[int, int],
    decimals: int | None,
    shrunk: bool,
    uncut_width: float | None,
) -> Rings:
    """Return the rings of the part of a shape that is `inside` a frame, as they are to be written.

    `uncut_width` is the mean width of the whole shape where the frame has cut it.
    The rings themselves are judged, on an image of the real `size`, because a moved copy is rounded differently.
    """
    rings = []
    for piece in _connected(inside):
        drawn = rings_of(piece, decimals)
        width = float(width_of(piece))
        if (
            (shrunk or width < HAIRLINE)
            and _breaks(drawn, piece, width, size)
            and not _grazes(piece, frame, uncut_width)
        ):
            for margin in _MARGINS:
                widened = shapely.buffer(piece, margin, join_style="mitre", mitre_limit=1.5)
                drawn = rings_of(shapely.intersection(widened, frame), decimals)
                if not _breaks(drawn, piece, width, size):
                    break
        rings += drawn
    return rings


def _connected(shape: shapely.Geometry) -> list[shapely.Geometry]:
    """Return the shape's pieces. Polygons that meet at a point, as a traced diagonal's do, are one piece."""
    polygons = polygons_in(shape)
    if len(polygons) < 2:
        return polygons
    touching = shapely.STRtree(polygons).query(polygons, "dwithin", 1e-6).T.tolist()
    return [joined([polygons[index] for index in piece]) for piece in components(range(len(polygons)), touching)]


def _breaks(rings: Rings, piece: shapely.Geometry, width: float, size: tuple[int, int]) -> bool:
    """Would the pixels be none, or in several pieces, or stop short of a hairline's ends?"""
    if not rings:
        return True
    rle = rle_of(rings, size[1], size[0])
    x, y, across, down = map(int, coco_mask.toBbox(rle))
    if not across:
        return True
    if width < 1 and np.abs(shapely.bounds(piece) - (x, y, x + across, y + down)).max() > _SHORTFALL:
        return True
    pixels = np.unpackbits(bits_of([rle], size[1], size[0])[y : y + down, x // 8 : (x + across) // 8 + 1], axis=1)
    return len(cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]) > 1


def _grazes(piece: shapely.Geometry, frame: shapely.Polygon, uncut_width: float | None) -> bool:
    """Is the piece a speck or a sliver that the frame shaved off a shape whose body lies outside?"""
    if uncut_width is None:
        return False
    outline = shapely.boundary(piece)
    along = shapely.intersection(outline, shapely.buffer(frame.exterior, 1e-6)).length / outline.length
    return bool(along and (outline.length < 4 or (along > 0.25 and width_of(piece) < 0.45 * uncut_width)))
