"""Moves shapes by the matrices that move the pixels. Many images are done at once, as arrays."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np
import shapely
from numpy.typing import NDArray

from powerdata.geometry.hairlines import HAIRLINE, STURDY_SCALE, sturdy, whole_rings
from powerdata.geometry.raster import Rings, rings_of_each
from powerdata.geometry.repair import clip, width_of
from powerdata.geometry.transform import least_scales, move_each
from powerdata.pipeline.plan import Sample
from powerdata.shots import Shape, Shot

Drawn = list[tuple[Shape, Rings]]

_DECIMALS = 3
_SAMPLES_AT_ONCE = 128


class Labeller:
    """The shapes of a few shots, unpacked once for all the images drawn from them."""

    def __init__(self, shots: Sequence[Shot]) -> None:
        self.shapes = [shape for shot in shots for shape in shot.shapes]
        self.numbers = {shot.id: number for number, shot in enumerate(shots)}
        self.owners = np.repeat(np.arange(len(shots)), [len(shot.shapes) for shot in shots])
        self.geometries = np.concatenate([shot.geometries() for shot in shots])
        self.index = shapely.STRtree(self.geometries)
        self.areas, self.widths = shapely.area(self.geometries), width_of(self.geometries)
        parts, wholes = shapely.get_parts(self.geometries, return_index=True)
        self.thinnest = np.full(len(self.shapes), np.inf)
        np.minimum.at(self.thinnest, wholes, width_of(parts))

    def labelled(self, samples: Iterator[Sample]) -> Iterator[tuple[Sample, Drawn]]:
        """Yield each sample with the rings of every shape that it shows."""
        while batch := list(islice(samples, _SAMPLES_AT_ONCE)):
            yield from zip(batch, self._drawn(batch), strict=True)

    @cached_property
    def _sturdy(self) -> NDArray[np.bool_]:
        return sturdy(self.geometries)

    def _drawn(self, samples: list[Sample]) -> list[Drawn]:
        drawn: list[Drawn] = [[] for _ in samples]
        placed = [(number, placement) for number, sample in enumerate(samples) for placement in sample.placements]
        matrices = np.array([placement.matrix for _, placement in placed])
        frames = shapely.box(*np.array([placement.region for _, placement in placed]).T)
        views = move_each(frames, np.linalg.inv(matrices))
        where, which = self.index.query(views)
        own = self.owners[which] == np.array([self.numbers[placement.shot.id] for _, placement in placed])[where]
        where, which = np.unique(np.array([where[own], which[own]]), axis=1)

        # Only what is in view is moved: that is less work, and far from the view a perspective has no meaning.
        inside = clip(self.geometries[which], views[where])
        shares = shapely.area(inside) / self.areas[which]
        where, which, inside, shares = (values[shares > 0] for values in (where, which, inside, shares))
        moved = move_each(inside, matrices[where])
        scales = least_scales(matrices)[where]
        shrunk = scales < 1 - 1e-9
        if (slightly := shrunk & (scales >= STURDY_SCALE)).any():
            shrunk[slightly] = ~self._sturdy[which[slightly]]
        fragile = shrunk | (self.thinnest[which] * scales < HAIRLINE)
        decimals = None if samples[0].is_whole_shot else _DECIMALS
        plain = iter(rings_of_each(moved[~fragile], decimals))

        for row, (place, shape_number) in enumerate(zip(where.tolist(), which.tolist(), strict=True)):
            number, shape = placed[place][0], self.shapes[shape_number]
            sample = samples[number]
            if fragile[row]:
                uncut_width = self.widths[shape_number] * scales[row] if shares[row] < 0.99 else None
                rings = whole_rings(moved[row], frames[place], sample.size, decimals, shrunk[row], uncut_width)
            else:
                rings = next(plain)
            if rings and (shape.crowd or shares[row] >= sample.min_visible - 1e-9):
                drawn[number].append((shape, rings))
        return drawn
