"""What a photo and a model show of the cables in a shot, and of the ground under each label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from powerdata.cables.fit import cables_under
from powerdata.cables.fitting.edges import Cable
from powerdata.cables.trace import trace_cables
from powerdata.cables.tracing.ridges import values_at
from powerdata.metrics.ribbons import Ribbon
from powerdata.shots import Floats, Pixels, Probabilities

SLACK = 1.0
"""Pixels between two middles that are put down to rounding."""


class Sighting(NamedTuple):
    """A cable that the photo or the model shows. Each says from 0 to 1 how plainly."""

    ribbon: Ribbon
    in_photo: float
    by_model: float
    traced: bool = False
    """The model found it by itself, and not under a label."""

    @property
    def belief(self) -> float:
        return (self.in_photo + self.by_model) / 2


class View(NamedTuple):
    """A photo, with a model's probabilities and the mask of the pixels that count. Those two may be of any size."""

    pixels: Pixels
    probabilities: Probabilities
    valid_mask: Pixels

    @property
    def side(self) -> int:
        return int(max(self.pixels.shape[:2]))

    def at(self, layer: Probabilities | Pixels, points: Floats) -> Floats:
        """Return a layer's values at points of the photo."""
        return values_at(layer, points * np.divide(layer.shape[::-1], self.pixels.shape[1::-1]))  # type: ignore[arg-type]

    def under(self, ribbon: Ribbon) -> Floats:
        """Return the highest probability across the core of a ribbon, at each of its stations."""
        offsets = np.linspace(-0.3, 0.3, 5)[:, None, None] * ribbon.width * ribbon.across
        return np.asarray(self.at(self.probabilities, ribbon.stations + offsets).max(axis=0))

    def model_width(self, ribbon: Ribbon, reach: float) -> float:
        """Return how many pixels the model marks across a ribbon, within `reach` of its middle."""
        offsets = np.arange(-reach, reach, 0.5)[:, None, None] * ribbon.across
        probabilities = self.at(self.probabilities, ribbon.stations + offsets)
        return float(np.median((probabilities > np.maximum(0.1, probabilities.max(axis=0) / 2)).sum(axis=0))) / 2


def apart(one: Ribbon, other: Ribbon) -> Floats:
    """Return at each station of a ribbon 0 where it lies on another, rising to 1 where the two do not overlap."""
    width = max(one.width, other.width)
    return np.asarray(((one.beside(other).gaps - SLACK) / width * 2 - 0.8).clip(0, 1))


def fitted(view: View, labels: Sequence[Ribbon], error: float = 0) -> list[Sighting | None]:
    """Return the cable that the photo shows under or near each label, if any. No two get the same."""
    cables = cables_under(view.pixels, [label.line for label in labels], error)
    return [_sighting(view, cable) if cable else None for cable in cables]


def traced(view: View) -> list[Sighting]:
    """Return the cables that the model sees, as the photo places and measures them where it can."""
    found = trace_cables(view.probabilities, size=(view.pixels.shape[1], view.pixels.shape[0]))
    lines = [shapely.get_coordinates(each.geometry) for each in found]
    sightings = []
    for line, each, cable in zip(lines, found, cables_under(view.pixels, lines), strict=True):
        rough = Ribbon(line, 1)
        rough = Ribbon(line, max(1, view.model_width(rough, view.side / 200)))
        exact = _sighting(view, cable) if cable else None
        if exact and apart(exact.ribbon, rough).mean() < 0.5:
            sightings.append(Sighting(exact.ribbon, exact.in_photo, each.score, traced=True))
        else:
            sightings.append(Sighting(rough, 0, each.score, traced=True))
    return sightings


def _sighting(view: View, cable: Cable) -> Sighting:
    ribbon = Ribbon(cable.line, float(cable.widths.mean()))
    return Sighting(ribbon, cable.seen, float(view.under(ribbon).mean()))
