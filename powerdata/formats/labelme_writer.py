"""Shapes as a Labelme file that Labelme 5, 6 and 7 open."""

import json
from collections.abc import Sequence
from typing import Any

import shapely

from powerdata.formats.classes import IGNORED, class_key
from powerdata.geometry.raster import rings_of
from powerdata.shots import Shape


def labelme_bytes(
    shapes: Sequence[Shape],
    image_path: str,
    width: int,
    height: int,
    *,
    unreviewed: bool = False,
    scores: Sequence[float] | None = None,
) -> bytes:
    """Return the file for a photo at `image_path`, which is relative to the file's own folder.

    Labelme has neither parts nor holes, so the parts of an object share a `group_id` and holes become keyholes.
    `unreviewed` marks the shapes as a model's: they count as no annotation until a person unticks that flag.
    """
    polygons: list[dict[str, Any]] = []
    for index, shape in enumerate(shapes):
        rings = rings_of(shapely.from_wkb(shape.wkb))
        remarks = ["model-labelled"] * unreviewed + ([] if scores is None else [f"score {scores[index]:.2f}"])
        polygons += (
            {
                "label": shape.label,
                "points": list(zip(ring[::2], ring[1::2], strict=True)),
                "group_id": index + 1 if len(rings) > 1 else None,
                "description": ", ".join(remarks),
                "shape_type": "polygon",
                "flags": {"iscrowd": True} if shape.crowd and class_key(shape.label) not in IGNORED else {},
                "mask": None,
            }
            for ring in rings
        )
    document = {
        "version": "5.5.0",
        "flags": {"unreviewed": True} if unreviewed else {},
        "shapes": polygons,
        "imagePath": image_path,
        "imageData": None,
        "imageHeight": height,
        "imageWidth": width,
    }
    return json.dumps(document).encode() + b"\n"
