"""Strings cables over a piece of ground, and photographs them."""

import math
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from powerdata.shots import Pixels
from powerdata.synthetic.crops.ground import Ground, anywhere, ground
from powerdata.synthetic.crops.ribbons import Ribbon, paint, ripple
from powerdata.synthetic.crops.structures import erect, insulator, structure
from powerdata.synthetic.crops.surfaces import Canvas, blend, colour, log_uniform, noise

MARGIN = 0.5
"""By how many pixels a mask reaches past a cable's edge. People draw so too."""
_CROPS_A_GROUND = 5


def crops(side: int, seed: int | tuple[int, ...]) -> Iterator[tuple[Pixels, Pixels]]:
    """Yield square RGB pictures without end, each with its mask: how much of each pixel is cable, from 0 to 255."""
    rng = np.random.default_rng(seed)
    while True:
        under = ground_for(rng, side)
        for _ in range(_CROPS_A_GROUND):
            yield crop_of(rng, under, side)


def ground_for(rng: Generator, side: int) -> Ground:
    """Return ground with room for many different crops of that side."""
    return ground(rng, side * 4 // 3)


def crop_of(rng: Generator, under: Ground, side: int) -> tuple[Pixels, Pixels]:
    """Return one of the pictures that `crops` yields, on a part of the given ground, with its mask."""
    x, y = rng.integers(len(under.canvas) - side + 1, size=2)
    canvas = under.canvas[y : y + side, x : x + side] * log_uniform(rng, 0.7, 1.3)
    mask = np.zeros((side, side), np.float32)
    members = structure(rng, side) if rng.random() < 0.33 else []
    in_front = rng.random() < 0.4
    erect(rng, canvas, mask, [] if in_front else members)
    for _ in range(rng.choice(4, p=(0.3, 0.52, 0.15, 0.03))):
        bearing = under.bearing + rng.normal(0, 0.15) if rng.random() < 0.12 else rng.uniform(0, math.pi)
        _string_line(rng, canvas, mask, bearing)
    erect(rng, canvas, mask, members if in_front else [])
    return _photograph(rng, canvas), (mask * 255).round().astype(np.uint8)


def _string_line(rng: Generator, canvas: Canvas, mask: Canvas, bearing: float) -> None:
    """Paint a few cables that run nearly side by side, some of them in pairs."""
    fan, metal = log_uniform(rng, 0.003, 0.15), _metal(rng, canvas)
    # Sheathed cables are black, and often thick.
    is_thick = rng.random() < (0.3 if metal.mean() < 60 else 0.09)
    typical = log_uniform(rng, 7, 26) if is_thick else log_uniform(rng, 1.2, 10)
    bend = rng.normal(0, 4e-5 if rng.random() < 0.85 else 3e-4)
    for _ in range(min(rng.geometric(0.45), 7)):
        width = min(max(typical * math.exp(rng.normal(0, 0.25)), 1), 30)
        cable = Ribbon(anywhere(rng, len(canvas)), bearing + rng.normal(0, fan), width, bend=bend)
        cable = replace(cable, taper=rng.normal(0, 0.025))
        if rng.random() < 0.1:
            cable = replace(cable, span=(0, 800))
            erect(rng, canvas, mask, insulator(rng, cable.middle, cable.bearing + math.pi, width))
        _paint_cable(rng, canvas, mask, cable, metal if rng.random() < 0.8 else _metal(rng, canvas))
        if rng.random() < 0.18:
            beside = cable.point(0, width + 1.5 + log_uniform(rng, 1, 25))
            twin = replace(cable, middle=beside, bearing=cable.bearing + rng.normal(0, 0.012))
            _paint_cable(rng, canvas, mask, twin, metal)


def _metal(rng: Generator, canvas: Canvas) -> Canvas:
    """Return the colour of a cable: bright, black, or only a little off the ground's."""
    mean = float(canvas[::16, ::16].mean())
    levels = rng.uniform(160, 285), rng.uniform(5, 60), mean + rng.uniform(25, 75), mean - rng.uniform(30, 70)
    # Against the sky nearly every cable is a silhouette.
    level = max(levels[rng.choice(4, p=(0.5, 0.22, 0.22, 0.06) if mean < 175 else (0.15, 0.65, 0.05, 0.15))], 5)
    return np.asarray(level * (1 + np.array([-1, 0, 1]) * rng.normal(0.01, 0.05) + rng.normal(0, 0.015, 3)), np.float32)


def _paint_cable(rng: Generator, canvas: Canvas, mask: Canvas, cable: Ribbon, metal: Canvas) -> None:
    softness = 1 if rng.random() < 0.85 else rng.uniform(1, 1.5 + cable.width / 6)
    footprint = cable.footprint(rng, len(canvas), 2 + softness)
    along, across = footprint.along, footprint.across.clip(-1, 1)
    # A round wire: lit from one side, darker at its rims, and with a highlight.
    light = 1 + rng.normal(0, 0.18) * across - rng.uniform(0.05, 0.4) * across**2
    light += ripple(rng, along, rng.uniform(60, 300)) * rng.uniform(0, 0.1)
    shine = np.exp(-(((across - rng.uniform(-0.7, 0.7)) / 0.35) ** 2)) * rng.uniform(0, 70) * (rng.random() < 0.3)
    if rng.random() < (0.7 if cable.width > 8 else 0.35):
        pitch = cable.width * log_uniform(rng, 0.9, 5) + 2
        strands = np.sin(2 * math.pi * (along / pitch + across * rng.uniform(0.4, 1.8) * rng.choice([-1, 1])))
        light += strands * rng.uniform(0.03, 0.22)
    paint(canvas, footprint, light[:, None] * metal + shine[:, None], footprint.coverage(softness))
    mask[footprint.where] = np.maximum(mask[footprint.where], footprint.coverage(margin=MARGIN))


def _photograph(rng: Generator, canvas: Canvas) -> Pixels:
    """Return the picture as a drone's camera gives it: hazy, soft, sharpened, noisy and compressed."""
    side = len(canvas)
    if rng.random() < 0.3:
        haze = (rng.uniform(0.1, 0.65) + 0.05 * noise(rng, side, 256, 256)).clip(0, 1)
        canvas = blend(canvas, colour(rng, 120, 230), haze)
    picture = cv2.GaussianBlur(canvas, (0, 0), log_uniform(rng, 0.3, 1.3))
    if rng.random() < 0.6:
        picture += (rng.random((side, side, 1), np.float32) - 0.5) * log_uniform(rng, 2, 20)
    if rng.random() < 0.6:
        amount, soft = rng.uniform(0.2, 1.4), cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.8, 2))
        picture = cv2.addWeighted(picture, 1 + amount, soft, -amount, 0)
    pixels = picture.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.85:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.uniform(35, 98))]
        return np.asarray(cv2.imdecode(cv2.imencode(".jpg", pixels, quality)[1], cv2.IMREAD_COLOR), np.uint8)
    return pixels
