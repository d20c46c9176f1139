"""Fits rough strokes to the cables under them."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import shapely

from powerdata.cables.fitting.course import WORTH, Stroke, courses
from powerdata.cables.fitting.edges import Cable, measure
from powerdata.cables.fitting.sharing import share_out
from powerdata.cables.fitting.strip import distances, normals
from powerdata.geometry.repair import is_valid, polygons_in
from powerdata.shots import Floats, Pixels

VERSION = 5
"""Raised whenever the same photo and strokes would give other polygons."""
_SHORTEST = 8
_MOST_CLICKS = 64
_FAINTEST = 0.14
"""The least mean evidence of a long cable."""
_PLAIN = 0.55
"""A cable that scores this share of the most is taken without a search for one that sags."""
_NEIGHBOURS = 3


def fit_strokes(pixels: Pixels, strokes: Sequence[Floats]) -> list[shapely.Polygon | None]:
    """Return the outline of the cable under each stroke of an RGB photo, or None where there is none.

    A stroke is N x 2 points, as x and y from the photo's corner. Give all of a photo's strokes together, in any
    order: no two get the same cable, so a second stroke on a cable gives None.
    """
    height, width = pixels.shape[:2]
    return [cable and _outline(cable, width, height) for cable in cables_under(pixels, strokes)]


def cables_under(pixels: Pixels, strokes: Sequence[Floats], error: float = 0) -> list[Cable | None]:
    """Do as `fit_strokes`, but return the cables as they were measured.

    `error` is how many pixels the strokes are likely to be off, where that is more than a click is.
    """
    height, width = pixels.shape[:2]
    pixels = np.ascontiguousarray(pixels)
    made = (_stroke(points, width, height) for points in strokes)
    usable = {number: each._replace(error=max(each.error, error)) for number, each in enumerate(made) if each}
    order = sorted(usable, key=lambda number: usable[number].clicks.tolist())
    cables = dict(zip(order, share_out([_offers(pixels, usable[number]) for number in order]), strict=True))
    return [cables.get(number) for number in range(len(strokes))]


def _stroke(points: Floats, width: int, height: int) -> Stroke | None:
    """Return the clicks that matter and lie in or near the photo, or None if they show no direction."""
    # People see a photo whole, so their clicks are further off in a larger one.
    scale = min(max(1, max(width, height) / 3840), 3)
    points = np.asarray(points, float).reshape(-1, 2)
    points = points[np.isfinite(points).all(axis=1)].clip(-1e9, 1e9)
    if len(points) < 2:
        return None
    points = shapely.get_coordinates(shapely.clip_by_rect(shapely.LineString(points), -8, -8, width + 8, height + 8))
    if len(points) < 2:
        return None
    line = shapely.remove_repeated_points(shapely.LineString(points), _SHORTEST)
    for tolerance in (1, 2, 4, 8):
        clicks = shapely.get_coordinates(line.simplify(tolerance * scale, preserve_topology=False))
        if len(clicks) <= _MOST_CLICKS:
            legs = np.diff(distances(clicks))
            return Stroke(clicks, 3 * scale, 40 * scale) if legs.sum() >= _SHORTEST and legs.all() else None
    return None


def _offers(pixels: Pixels, stroke: Stroke) -> Iterator[Cable]:
    """Yield the cables that a stroke may mean, the likeliest first."""
    near = courses(pixels, stroke, sagging=False)
    course = next(near)
    found = [measure(pixels, course)]
    if course.cramped or found[0].score < _PLAIN * WORTH:
        course = next(courses(pixels, stroke, sagging=True))
        if WORTH - course.cost > found[0].score:
            found.append(measure(pixels, course))
    yield from filter(_is_cable, sorted(found, key=lambda cable: -cable.score))
    if any(map(_is_cable, found)):
        yield from filter(_is_cable, (measure(pixels, course) for course in islice(near, _NEIGHBOURS)))


def _is_cable(cable: Cable) -> bool:
    width = float(cable.widths.mean())
    # A search finds something in any ground, and the more easily the shorter and wider that may be.
    by_chance = _FAINTEST + 0.6 * math.sqrt(max(4, width) / (1 + cable.middle.length))
    # A thick cable is never faint, while a row of soft blotches makes a wide and faint band.
    if_thick = min(0.6, 0.06 * (width - 6))
    return cable.seen >= max(by_chance, if_thick) and cable.score > 0


def _outline(cable: Cable, width: int, height: int) -> shapely.Polygon:
    """Return a valid polygon of few vertices, cut at the photo's edge unless that would part it."""
    across = normals(cable.line) * cable.widths[:, None] / 2
    tolerance = 0.2 + 0.02 * cable.widths.min()
    kept = shapely.LineString(np.c_[cable.line, np.arange(len(across))]).simplify(tolerance, preserve_topology=False)
    corners = shapely.get_coordinates(kept, include_z=True)[:, 2].astype(int)
    outline = shapely.Polygon(np.r_[(cable.line + across)[corners], (cable.line - across)[corners[::-1]]])
    if not is_valid(outline):
        outline = shapely.LineString(cable.line[corners]).buffer(cable.widths.mean() / 2, quad_segs=2)
    inside = polygons_in(outline & shapely.box(0, 0, width, height))
    return inside[0] if len(inside) == 1 else outline
