"""Reads COCO, EISeg's too: polygons, both forms of RLE, crowds and bare boxes."""

from typing import Any

import msgspec
import shapely
from pycocotools import mask as coco_mask

from powerdata import photos
from powerdata.errors import Unreadable
from powerdata.formats.classes import clean_name
from powerdata.formats.entries import REDRAW, Document, Drawing, Entry, Kind, declared_size, id_text
from powerdata.geometry.raster import mask_of, runs_of
from powerdata.geometry.trace import trace

_EXPORT = "Export the file again, or go on without what is wrong in it with --skip-bad."


class SourceImage(msgspec.Struct):
    id: int | float | str
    file_name: str
    width: float | None = None
    height: float | None = None
    shots: Any = None


class SourceCategory(msgspec.Struct):
    id: int | float | str
    name: str | int


class SourceRle(msgspec.Struct):
    size: tuple[float, float]
    counts: str | list[int]


class SourceAnnotation(msgspec.Struct):
    image_id: int | float | str
    category_id: int | float | str
    segmentation: list[list[float] | float] | SourceRle | None = None
    bbox: list[float] | None = None
    iscrowd: float | bool | None = 0


class SourceCoco(msgspec.Struct):
    """The keys that are read. Each annotation is checked by itself, so that a bad one costs only its photo."""

    images: list[SourceImage]
    annotations: list[dict[str, Any]]
    categories: list[SourceCategory]


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and "images" in content and "annotations" in content


def read_coco(content: dict[str, Any], line_width: float) -> Document:
    file = msgspec.convert(content, SourceCoco)
    names = {id_text(c.id): clean_name(str(c.name).strip() or f"class_{c.id}") for c in file.categories}
    annotations: dict[str, list[dict[str, Any]]] = {id_text(image.id): [] for image in file.images}
    if len(annotations) < len(file.images) or len(names) < len({(c.id, c.name) for c in file.categories}):
        raise Unreadable("duplicate-id", "two images, or two categories, have the same id.", _EXPORT)
    strays = 0
    for annotation in file.annotations:
        if (own := annotations.get(id_text(annotation.get("image_id")))) is None:
            strays += 1
        else:
            own.append(annotation)
    kind: Kind = "eiseg-coco" if content.get("info") == "" else "coco"
    # A photo that is listed twice has the annotations of both.
    firsts: dict[str, SourceImage] = {}
    for image in file.images:
        if (first := firsts.setdefault(image.file_name, image)) is not image:
            annotations[id_text(first.id)] += annotations[id_text(image.id)]
    shown = [str(image.shots) for image in file.images if image.shots]
    entries = tuple(_entry(kind, image, annotations[id_text(image.id)], names, line_width) for image in firsts.values())
    ids = {name: int(key) for key, name in names.items() if key.isdecimal() and len(key) < 10}
    stray = ("unknown-id", f"{strays:,} of its annotations name an image that it does not list.", _EXPORT)
    return Document(entries, ids, stray if strays else None, derived=len(set(shown)) < len(shown))


def _entry(kind: Kind, image: SourceImage, found: list[Any], names: dict[str, str], line_width: float) -> Entry:
    drawing, size = Drawing(line_width), declared_size(image.width, image.height)
    try:
        for annotation in msgspec.convert(found, list[SourceAnnotation]):
            if (name := names.get(id_text(annotation.category_id))) is None:
                raise Unreadable("unknown-id", f"category {annotation.category_id} is not listed.", _EXPORT)
            if isinstance(annotation.segmentation, SourceRle):
                size = size or declared_size(*annotation.segmentation.size[::-1])
            drawing.add(name, _geometry(annotation, drawing, size), crowd=bool(annotation.iscrowd))
    except msgspec.ValidationError as error:
        problem = ("bad-value", f"among the annotations of {image.file_name}: {error}.", REDRAW)
    except Unreadable as error:
        problem = (error.code, f"among the annotations of {image.file_name}, {error.cause}", error.cure)
    else:
        return Entry(kind, image.file_name, size, *drawing.finished())
    return Entry(kind, image.file_name, problem=problem)


def _geometry(annotation: SourceAnnotation, drawing: Drawing, size: tuple[int, int] | None) -> shapely.Geometry:
    segmentation = annotation.segmentation
    if isinstance(segmentation, SourceRle):
        geometry = _traced(segmentation, size)
        drawing.count(shapely.get_num_coordinates(geometry))
        return geometry
    # Some converters write a lone ring without the list around it.
    loose = [value for value in segmentation or () if not isinstance(value, list)]
    rings = [ring for ring in (*(segmentation or ()), loose) if ring and isinstance(ring, list)]
    if any(len(ring) % 2 for ring in rings):
        raise Unreadable("bad-shape", "a polygon has an odd number of coordinates.", REDRAW)
    if rings:
        parts = [drawing.polygon(drawing.points(ring)) for ring in rings]
        return parts[0] if len(parts) == 1 else shapely.union_all(parts)
    if annotation.bbox and len(annotation.bbox) == 4:
        drawing.tally["box-only"] += 1
        return drawing.rectangle(drawing.points(annotation.bbox).cumsum(axis=0))
    return shapely.Polygon()


def _traced(rle: SourceRle, size: tuple[int, int] | None) -> shapely.Geometry:
    if size is None or rle.size[::-1] != size:
        cause = f"a mask is {rle.size[1]:g}x{rle.size[0]:g}, which is not its image's size."
        raise Unreadable("size-mismatch", cause, _EXPORT)
    width, height = size
    photos.require_size(width, height)
    runs = runs_of(rle.counts.encode("ascii", "replace")).tolist() if isinstance(rle.counts, str) else rle.counts
    # pycocotools trusts the runs, and leaves whatever was in memory where they fall short.
    if min(runs, default=-1) < 0 or sum(runs) != width * height:
        raise Unreadable("bad-shape", "the runs of an RLE mask do not add up to its size.", _EXPORT)
    packed = coco_mask.frPyObjects({"size": [height, width], "counts": runs}, height, width)
    return trace(mask_of([packed], height, width))
