"""Counts and distributions over shots. Sizes are in the pixels of the source photos."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd
import shapely
from msgspec import Struct

from powerdata.geometry.repair import width_of
from powerdata.shots import Category, Shot

# Sizes span orders of magnitude, so bins grow: 1, 1.5, 2, 3, 4, 6 and so on.
_PIXELS = (0.0, *(step * 2.0**power for power in range(17) for step in (1, 1.5)))
_COUNTS = tuple(edge for edge in _PIXELS if edge.is_integer())
_SHARES = (0.0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_FEWEST_BINS = 7


class Spread(Struct):
    """A distribution. `counts[i]` values lie from `edges[i]` up to `edges[i + 1]`."""

    p5: float
    median: float
    p95: float
    edges: list[float]
    counts: list[int]


class ClassCount(Struct):
    name: str
    line: bool
    ignore: bool
    objects: int
    shots: int
    splits: dict[str, int]
    """Objects in each split."""
    size: Spread | None
    """The longer side of each object's box."""
    width: Spread | None
    """Of a line class only."""


class SplitCount(Struct):
    name: str
    shots: int
    groups: int
    objects: int
    foreground: float


class Statistics(Struct):
    shots: int
    empty_shots: int
    """Labelled as holding nothing."""
    objects: int
    """Regions to ignore are not objects."""
    groups: int
    foreground: float
    """The share of all pixels under a line or, where there is no line class, under any object."""
    photo_sizes: dict[str, int]
    classes: list[ClassCount]
    splits: list[SplitCount]
    line_width: Spread | None
    object_size: Spread | None
    """Of the objects that are not lines."""
    foreground_per_shot: Spread | None
    objects_per_shot: Spread | None
    shots_per_group: Spread | None


def statistics_of(
    shots: Sequence[Shot], classes: Sequence[Category], places: Mapping[str, tuple[str, str]], splits: Sequence[str]
) -> Statistics:
    """Describe `shots`. `places` holds the split and the group of each, and `splits` names the splits in order."""
    lines = {category.name for category in classes if category.line}
    photos, shapes = _photo_table(shots, lines, places), _shape_table(shots, places)
    objects = shapes[~shapes["crowd"]]
    is_line = objects["label"].isin(lines)
    per_split = [(name, photos[photos["split"] == name]) for name in splits if (photos["split"] == name).any()]
    return Statistics(
        shots=len(photos),
        empty_shots=int((photos["objects"] == 0).sum()),
        objects=len(objects),
        groups=photos["group"].nunique(),
        foreground=_foreground(photos),
        photo_sizes={str(size): int(count) for size, count in photos["size"].value_counts().items()},
        classes=[_class_count(category, shapes, [name for name, _ in per_split]) for category in classes],
        splits=[
            SplitCount(name, len(part), part["group"].nunique(), int(part["objects"].sum()), _foreground(part))
            for name, part in per_split
        ],
        line_width=_spread(objects["width"][is_line], _PIXELS),
        object_size=_spread(objects["size"][~is_line], _PIXELS),
        foreground_per_shot=_spread(photos["covered"] / photos["pixels"], _SHARES),
        objects_per_shot=_spread(photos["objects"], _COUNTS),
        shots_per_group=_spread(photos["group"].value_counts(), _COUNTS),
    )


def _photo_table(shots: Sequence[Shot], lines: Collection[str], places: Mapping[str, tuple[str, str]]) -> pd.DataFrame:
    rows = []
    for shot in shots:
        objects = [shape for shape in shot.shapes if not shape.crowd]
        front = [shapely.from_wkb(shape.wkb) for shape in objects if shape.label in lines or not lines]
        width, height = shot.photo.width, shot.photo.height
        place = places.get(shot.id, (None, None))
        rows.append((*place, f"{width}x{height}", width * height, shapely.union_all(front).area, len(objects)))
    return pd.DataFrame(rows, columns=["split", "group", "size", "pixels", "covered", "objects"])


def _shape_table(shots: Sequence[Shot], places: Mapping[str, tuple[str, str]]) -> pd.DataFrame:
    rows = [
        (shot.id, places[shot.id][0] if shot.id in places else None, shape.label, shape.crowd)
        for shot in shots
        for shape in shot.shapes
    ]
    table = pd.DataFrame(rows, columns=["shot", "split", "label", "crowd"]).astype({"crowd": bool})
    geometries = np.concatenate([np.empty(0, object), *(shot.geometries() for shot in shots)])
    boxes = shapely.bounds(geometries)
    return table.assign(size=(boxes[:, 2:] - boxes[:, :2]).max(axis=1), width=width_of(geometries))


def _class_count(category: Category, shapes: pd.DataFrame, splits: list[str]) -> ClassCount:
    own = shapes[(shapes["label"] == category.name) & (~shapes["crowd"] | category.ignore)]
    return ClassCount(
        name=category.name,
        line=category.line,
        ignore=category.ignore,
        objects=len(own),
        shots=own["shot"].nunique(),
        splits={name: int((own["split"] == name).sum()) for name in splits},
        size=_spread(own["size"], _PIXELS),
        width=_spread(own["width"], _PIXELS) if category.line else None,
    )


def _foreground(photos: pd.DataFrame) -> float:
    return round(float(photos["covered"].sum() / max(1, photos["pixels"].sum())), 6)


def _spread(column: pd.Series, edges: Sequence[float]) -> Spread | None:
    values = column.to_numpy(float)
    if not len(values):
        return None
    counts = np.histogram(values.clip(max=edges[-1]), edges)[0]
    first, last = np.flatnonzero(counts)[[0, -1]]
    # One bar that fills a chart says nothing, so a narrow distribution gets empty bins around it.
    margin = max(0, _FEWEST_BINS - (last - first)) // 2
    first, last = max(0, first - margin), min(len(counts) - 1, last + margin)
    low, median, high = np.quantile(values, (0.05, 0.5, 0.95)).round(6).tolist()
    return Spread(low, median, high, list(edges[first : last + 2]), counts[first : last + 1].tolist())
