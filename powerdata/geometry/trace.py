"""Masks become shapes along pixel edges, so that drawing them again gives the same pixels."""

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from powerdata.geometry.repair import joined, polygons_in


def trace(mask: NDArray[np.generic], origin: tuple[float, float] = (0, 0)) -> shapely.Geometry:
    """Return the non-zero pixels as one shape. `origin` is where the mask's top-left corner lies.

    >>> trace(np.eye(3)).area
    3.0
    """
    return joined([polygon for part in trace_parts(mask, origin) for polygon in polygons_in(part)])


def trace_parts(mask: NDArray[np.generic], origin: tuple[float, float] = (0, 0)) -> list[shapely.Geometry]:
    """Return one shape for each group of non-zero pixels that touch, at a corner too."""
    solid = np.ascontiguousarray(mask != 0).view(np.uint8)
    x, y, width, height = cv2.boundingRect(solid)
    if not width:
        return []
    # OpenCV follows pixel centres. At twice the size, each centre on a contour rounds to a corner of the original.
    doubled = cv2.resize(solid[y : y + height, x : x + width], None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    corner = np.add(origin, (x, y))
    rings: dict[int, list[NDArray[np.float64]]] = {}
    for index, (contour, parent) in enumerate(zip(contours, hierarchy[0, :, 3].tolist(), strict=True)):
        points = (contour[:, 0] + 1) // 2
        ring = points[(points != np.roll(points, 1, axis=0)).any(axis=1)] + corner
        rings.setdefault(index if parent < 0 else parent, []).append(ring)
    parts = [shapely.Polygon(outline, holes) for outline, *holes in rings.values()]
    return list(shapely.make_valid(parts, method="structure", keep_collapsed=False))[::-1]
