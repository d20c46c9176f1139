"""Shapes drawn over a photo, for people to look at."""

from collections.abc import Container, Iterable, Sequence

import cv2
import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from powerdata.shots import Floats, Pixels, Shape, Stroke, Window
from powerdata.transforms.options import Resizing
from powerdata.transforms.pixels import at_working_size

PICTURE_SIDE = 2048

Colour = tuple[int, int, int]

BY_MODEL: Colour = (90, 255, 0)
"""Of a shape that a model drew, whatever its class."""
AS_DRAWN: Colour = (255, 255, 255)
NO_CABLE: Colour = (255, 30, 0)
SUSPECT: Colour = (255, 240, 0)

_IGNORED: Colour = (190, 190, 190)
# Sky, fields and roads are blue, green and grey, so the hues that stand out from them come first.
_PALETTE: tuple[Colour, ...] = (
    (255, 56, 120),
    (255, 190, 0),
    (0, 210, 235),
    (150, 90, 255),
    (255, 115, 30),
    (60, 220, 100),
    (40, 110, 255),
    (240, 130, 240),
    (200, 230, 60),
    (0, 160, 140),
    (200, 40, 40),
    (170, 120, 70),
)
_FILL = 0.3
_CLEAR = 5
_SUBPIXEL_BITS = 4


def colour_of(index: int) -> Colour:
    """Return the RGB colour of the class at `index`, counted from 0, of the class table."""
    return _PALETTE[index % len(_PALETTE)]


def hex_colour_of(index: int, ignore: bool = False) -> str:
    """Return that colour as "#rrggbb", or the grey of a class to `ignore`."""
    return hex_colour(_IGNORED if ignore else colour_of(index))


def hex_colour(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"


def shrink(pixels: Pixels, max_side: int | None) -> Pixels:
    """Return the picture with its longer side at most `max_side`: the same array, if it is that small already."""
    return at_working_size(pixels, Resizing(max_side, "keep") if max_side else None)


def overlay(
    pixels: Pixels,
    shapes: Sequence[Shape],
    classes: Sequence[str],
    *,
    max_side: int | None = None,
    window: Window | None = None,
    by_model: Container[int] = (),
) -> Pixels:
    """Return a copy of RGB `pixels`, shrunk to `max_side`, with each shape tinted and outlined in its class's colour.

    `window` is the x, y, width and height that a crop or a thumbnail shows, in the shapes' coordinates.
    Shapes are drawn after the shrinking and always outlined, so a cable thinner than a pixel still shows whole.
    Regions to ignore, and labels that are not in `classes`, are grey. The shapes at the positions `by_model` are
    bright green.
    """
    canvas = shrink(pixels, max_side).copy()
    size = np.array(canvas.shape[1::-1], float)
    window = window or (0, 0, pixels.shape[1], pixels.shape[0])
    colours = {name: colour_of(index) for index, name in enumerate(classes)}
    geometries = [shapely.from_wkb(shape.wkb) for shape in shapes]
    tints = [
        BY_MODEL if index in by_model else _IGNORED if shape.crowd else colours.get(shape.label, _IGNORED)
        for index, shape in enumerate(shapes)
    ]
    # The largest go first, so that a tower does not hide the cables in front of it.
    drawn = [
        (_rings(geometry, window, size), tint)
        for tint, geometry in sorted(zip(tints, geometries, strict=True), key=lambda pair: -pair[1].area)
        if not geometry.is_empty
    ]
    filled = canvas.copy()
    for rings, colour in drawn:
        cv2.fillPoly(filled, rings, colour, shift=_SUBPIXEL_BITS)
    cv2.addWeighted(filled, _FILL, canvas, 1 - _FILL, 0, dst=canvas)
    thickness = max(1, round(max(canvas.shape[:2]) / 1000))
    for rings, colour in drawn:
        cv2.polylines(canvas, rings, True, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
    return canvas


def draw_strokes(canvas: Pixels, strokes: Iterable[Stroke], window: Window) -> None:
    """Draw strokes, with a dot at each click, on a picture that shows `window`. Those that found no cable are red."""
    size = np.array(canvas.shape[1::-1], float)
    for stroke in strokes:
        points = _vertices(stroke.points(), window, size)
        colour, thickness = (NO_CABLE, 3) if stroke.fit == "no-cable" else (AS_DRAWN, 1)
        # A dark rim keeps a white line visible against the sky.
        for ink, rim in (((0, 0, 0), 1), (colour, 0)):
            cv2.polylines(canvas, [points], False, ink, thickness + rim, cv2.LINE_AA, _SUBPIXEL_BITS)
            for point in points.tolist():
                cv2.circle(canvas, point, (3 + rim) << _SUBPIXEL_BITS, ink, cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS)


def frame_cable(canvas: Pixels, points: ArrayLike, width: float, window: Window) -> None:
    """Draw a frame around a cable on a picture that shows `window`. It keeps clear, so that the cable can be seen."""
    size = np.array(canvas.shape[1::-1], float)
    band = shapely.linestrings(points).buffer(width / 2 + _CLEAR * window[2] / size[0])
    for ink, thickness in (((0, 0, 0), 4), (SUSPECT, 2)):
        cv2.polylines(canvas, _rings(band, window, size), True, ink, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def _rings(geometry: shapely.Geometry, window: Window, size: Floats) -> list[NDArray[np.int32]]:
    rings = shapely.get_rings(shapely.get_parts(geometry))
    return [_vertices(shapely.get_coordinates(ring), window, size) for ring in rings]


def _vertices(points: Floats, window: Window, size: Floats) -> NDArray[np.int32]:
    """Return points as OpenCV's fixed-point vertices, on a canvas of `size` that shows `window`."""
    # OpenCV puts a pixel's centre at whole coordinates, and would fade an outline that runs along the frame.
    points = (points - window[:2]) * (size / window[2:]) - 0.5
    points = np.where((points >= -1) & (points <= size), points.clip(0, size - 1), points)
    return np.asarray(np.rint(points * 2**_SUBPIXEL_BITS), np.int32)
