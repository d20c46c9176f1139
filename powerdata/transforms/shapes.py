"""Moves shapes by the matrices that move the pixels, many images at once."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice

import numpy as np
import shapely
from numpy.typing import NDArray

from powerdata.geometry.hairlines import STURDY_SCALE, SURROUNDINGS, fragile_parts, on_pixel_edges, whole_rings
from powerdata.geometry.raster import Rings, rings_of, rings_of_each
from powerdata.geometry.repair import clip, nearby
from powerdata.geometry.transform import is_shift, least_scales, move, move_each
from powerdata.shots import Floats, Geometries, Shape, Shot
from powerdata.transforms.sample import Sample

TransformedShapes = list[tuple[Shape, Rings]]
NumberedShapes = list[tuple[int, Rings]]

_DECIMALS = 3
_SAMPLES_AT_ONCE = 128


class UnpackedShot:
    """A shot's shapes as geometries. A loader keeps it, so that their thin parts are found once for all its batches."""

    def __init__(self, shot: Shot) -> None:
        self.shot, self.geometries = shot, shot.geometries()

    @cached_property
    def frail(self) -> Geometries:
        frail = fragile_parts(self.geometries)
        shapely.prepare(frail)
        return frail

    @cached_property
    def traced(self) -> NDArray[np.bool_]:
        """Which shapes draw as they should, unless they are scaled or turned."""
        return on_pixel_edges(self.geometries) | self.shot.from_export


class ShapeTransformer:
    """Moves the shapes of a few shots into any samples that are drawn from them."""

    def __init__(self, shots: Sequence[Shot | UnpackedShot]) -> None:
        self.shots = [UnpackedShot(shot) if isinstance(shot, Shot) else shot for shot in shots]
        self.shapes = [shape for each in self.shots for shape in each.shot.shapes]
        self.numbers = {each.shot.id: number for number, each in enumerate(self.shots)}
        self.geometries = np.concatenate([each.geometries for each in self.shots])
        self.areas = shapely.area(self.geometries)

    @cached_property
    def owners(self) -> NDArray[np.integer]:
        """For each of `shapes`, the position of its shot."""
        return np.repeat(np.arange(len(self.shots)), [len(each.geometries) for each in self.shots])

    @cached_property
    def index(self) -> shapely.STRtree:
        return shapely.STRtree(self.geometries)

    def transform(self, samples: Iterable[Sample]) -> Iterator[tuple[Sample, TransformedShapes]]:
        """Yield each sample with every shape that it shows, and that shape's rings in the sample's pixels."""
        for sample, drawn in self.numbered(samples):
            yield sample, [(self.shapes[number], rings) for number, rings in drawn]

    def numbered(self, samples: Iterable[Sample]) -> Iterator[tuple[Sample, NumberedShapes]]:
        """Yield what `transform` does, with each shape given by its position in `shapes`."""
        samples = iter(samples)
        while batch := list(islice(samples, _SAMPLES_AT_ONCE)):
            drawn = [self._unmoved(batch[0])] if self._moves_nothing(batch) else self._drawn(batch)
            yield from zip(batch, drawn, strict=True)

    @cached_property
    def origins(self) -> list[tuple[str, int]]:
        """For each of `shapes`, the id of its shot and its position there."""
        return [(each.shot.id, position) for each in self.shots for position in range(len(each.shot.shapes))]

    def _moves_nothing(self, samples: list[Sample]) -> bool:
        """Is there one sample, which is the one shot as it is, with all its shapes inside?"""
        if len(samples) > 1 or len(self.shots) > 1 or not samples[0].is_whole_shot:
            return False
        points = shapely.get_coordinates(self.geometries)
        return bool(self.areas.all() and ((points >= 0) & (points <= samples[0].size)).all())

    def _unmoved(self, sample: Sample) -> NumberedShapes:
        """Return what `_drawn` does for such a sample. On a small photo, moving by nothing would be half the work."""
        [shot] = self.shots
        fragile = ~shapely.is_empty(shot.frail)
        if fragile.any():
            fragile &= ~shot.traced
        frame = shapely.box(0, 0, *sample.size) if fragile.any() else None
        each = (
            whole_rings(shape, frame, sample.size, None, True, None) if thin else rings_of(shape)
            for shape, thin in zip(self.geometries, fragile, strict=True)
        )
        return [(number, rings) for number, rings in enumerate(each) if rings]

    def _drawn(self, samples: list[Sample]) -> list[NumberedShapes]:
        drawn: list[NumberedShapes] = [[] for _ in samples]
        placed = [(number, placement) for number, sample in enumerate(samples) for placement in sample.placements]
        matrices = np.array([placement.matrix for _, placement in placed])
        regions = np.array([placement.region for _, placement in placed])
        frames = shapely.box(*regions.T)
        inverses = np.linalg.inv(matrices)
        views = move_each(frames, inverses)
        where, which = self.index.query(views)
        own = self.owners[which] == np.array([self.numbers[placement.shot.id] for _, placement in placed])[where]
        where, which = np.divmod(np.sort(where[own] * len(self.shapes) + which[own]), max(1, len(self.shapes)))

        # Only what is in view is moved: that is less work, and far from the view a perspective has no meaning.
        wider = move_each(shapely.box(*(regions + np.array([-1, -1, 1, 1]) * SURROUNDINGS).T), inverses)
        near = nearby(self.geometries, which, wider[where])
        inside = clip(near, views[where])
        shares = shapely.area(inside) / self.areas[which]
        where, which, near, inside, shares = (values[shares > 0] for values in (where, which, near, inside, shares))
        moved = move_each(inside, matrices[where])
        as_drawn = is_shift(matrices)[where]
        fragile = np.ones(len(where), bool)
        if as_drawn.any():
            fragile = ~(as_drawn & np.concatenate([each.traced for each in self.shots])[which])
        if (large := fragile & (least_scales(matrices)[where] >= STURDY_SCALE)).any():
            frail = np.concatenate([each.frail for each in self.shots])
            fragile[large] = shapely.intersects(frail[which[large]], views[where[large]])
        decimals = None if samples[0].is_whole_shot else _DECIMALS
        plain = iter(rings_of_each(moved[~fragile], decimals))

        for row, (place, shape_number) in enumerate(zip(where.tolist(), which.tolist(), strict=True)):
            number, shape = placed[place][0], self.shapes[shape_number]
            sample = samples[number]
            if fragile[row]:
                surroundings = (
                    partial(_seen, near[row], wider[place], matrices[place]) if shares[row] < 1 - 1e-9 else None
                )
                rings = whole_rings(moved[row], frames[place], sample.size, decimals, as_drawn[row], surroundings)
            else:
                rings = next(plain)
            if rings and (shape.crowd or shares[row] >= sample.min_visible - 1e-9):
                drawn[number].append((shape_number, rings))
        return drawn


def _seen(shape: shapely.Geometry, view: shapely.Polygon, matrix: Floats) -> shapely.Geometry:
    return move(clip(np.array([shape]), view), matrix)[0]
