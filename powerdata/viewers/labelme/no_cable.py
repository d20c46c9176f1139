"""Makes the strokes that found no cable stand out in a draft.

Labelme colours and lists a shape by its label alone, so they get a label of their own, which never leaves the draft.
"""

from collections.abc import Sequence

import numpy as np
import shapely

from powerdata.formats.labelme.marks import own_words
from powerdata.formats.names import class_key
from powerdata.shots import Stroke
from powerdata.viewers.labelme.files import Json

SUFFIX = " (no cable)"

CLICK_ERROR = 4
"""How many pixels a quick stroke may lie beside the outline of its own cable."""


def with_marks(shapes: list[Json], strokes: Sequence[Stroke]) -> list[Json]:
    """Return upright Labelme shapes, with `SUFFIX` added to the label of each that is one of the strokes."""
    lines = [stroke.points() for stroke in strokes]

    def is_one(points: list[list[float]]) -> bool:
        return any(len(points) == len(line) and np.allclose(points, line, atol=0.01) for line in lines)

    return [shape | {"label": shape["label"] + SUFFIX} if is_one(shape["points"]) else shape for shape in shapes]


def without_marks(shapes: list[Json]) -> list[Json]:
    """Return a saved draft's shapes under their own labels, less each marked stroke that a polygon has replaced.

    The polygon gets the flags, description and other keys of that stroke, where it has none of its own.
    """
    plain = [shape | {"label": shape["label"].removesuffix(SUFFIX)} for shape in shapes]
    kept = []
    for old, new in zip(shapes, plain, strict=True):
        if old["label"] != new["label"] and (outline := _outline_of(new, plain)):
            hand_on(new, outline)
        else:
            kept.append(new)
    return kept


def hand_on(stroke: Json, outline: Json) -> None:
    """Give a shape the flags, description and other keys of the one that it replaces, where it has none itself."""
    # Labelme gives a new shape every flag that its settings name, unticked.
    ticked = {name: True for name, value in (stroke.get("flags") or {}).items() if value}
    outline["flags"] = (stroke.get("flags") or {}) | (outline.get("flags") or {}) | ticked
    outline["description"] = outline.get("description") or own_words(stroke.get("description") or "")
    # A mask is the old shape's outline, and our own keys speak of that shape alone.
    outline |= {key: stroke[key] for key in stroke if key not in (*outline, "mask") and not key.startswith("powerdata")}


def _outline_of(stroke: Json, shapes: list[Json]) -> Json | None:
    """Return the polygon of a stroke's class in which most of it runs. Both would give one cable two objects."""
    if stroke["shape_type"] not in ("line", "linestrip") or len(stroke["points"]) < 2:
        return None
    line = shapely.LineString(stroke["points"])
    outlines = (
        (shape, shapely.make_valid(shapely.Polygon(shape["points"])).buffer(CLICK_ERROR))
        for shape in shapes
        if shape["shape_type"] == "polygon"
        and len(shape["points"]) > 2
        and class_key(shape["label"]) == class_key(stroke["label"])
    )
    return next((shape for shape, area in outlines if line.intersection(area).length > line.length / 2), None)
