"""Moves a sample's shapes by the matrices that move its pixels, and draws them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import shapely

from powerdata.geometry.hairlines import HAIRLINE, whole_rings
from powerdata.geometry.raster import Rings, rings_of
from powerdata.geometry.repair import clip, width_of
from powerdata.geometry.transform import corners, is_affine, least_scale, move, move_points
from powerdata.pipeline.plan import Placement, Sample
from powerdata.shots import Shape, Shot

_DECIMALS = 3


class Outlines:
    """A shot's shapes, unpacked once for all of its images."""

    def __init__(self, shot: Shot) -> None:
        self.geometries = shot.geometries()
        self.index = shapely.STRtree(self.geometries)
        parts, owners = shapely.get_parts(self.geometries, return_index=True)
        self.widths = np.full(len(self.geometries), np.inf)
        np.minimum.at(self.widths, owners, width_of(parts))


class Drawn(NamedTuple):
    shape: Shape
    rings: Rings


def drawn_shapes(sample: Sample, outlines: Mapping[str, Outlines]) -> Iterator[Drawn]:
    for placement in sample.placements:
        if placement.shot.shapes:
            yield from _placed(placement, outlines[placement.shot.id], sample)


def _placed(placement: Placement, outlines: Outlines, sample: Sample) -> Iterator[Drawn]:
    shot, matrix = placement.shot, placement.matrix
    region = corners(*placement.region)
    view = move_points(region, np.linalg.inv(matrix))
    seen = np.sort(outlines.index.query(shapely.polygons(view), "intersects"))
    if not len(seen):
        return
    shapes, frame = outlines.geometries[seen], shapely.polygons(region)
    if not is_affine(matrix):
        # Far from the view a perspective passes through infinity.
        shapes = clip(shapes, shapely.buffer(shapely.polygons(view), 8, join_style="mitre"))
    unmoved = sample.window == (0, 0, shot.photo.width, shot.photo.height) == (0, 0, *sample.size)
    moved = shapes if unmoved else move(shapes, matrix)
    inside = clip(moved, frame)
    scale = least_scale(matrix) if is_affine(matrix) else 0
    shrunk, decimals = scale < 1 - 1e-9, None if unmoved else _DECIMALS
    fragile = outlines.widths[seen] * scale < HAIRLINE
    for index, whole, part, thin in zip(seen.tolist(), moved, inside, fragile.tolist(), strict=True):
        shape = shot.shapes[index]
        if sample.min_visible and not shape.crowd and part.area < (sample.min_visible - 1e-9) * whole.area:
            continue
        rings = (
            whole_rings(whole, part, frame, sample.size, decimals, shrunk)
            if shrunk or thin
            else rings_of(part, decimals)
        )
        if rings:
            yield Drawn(shape, rings)
