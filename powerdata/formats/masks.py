"""Reads mask pictures, binary or of class indices, from a `masks` folder beside an `images` folder."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely
from msgspec import structs
from numpy.typing import NDArray
from PIL import ImageOps

from powerdata import photos
from powerdata.errors import Unreadable
from powerdata.formats.classes import BACKGROUND, class_key, clean_name
from powerdata.formats.entries import Document, Drawing, Entry
from powerdata.geometry.trace import trace_parts

NAME_FILES = ("classes.txt", "class_names.txt", "labels.txt")
BINARY_CLASS = "cable"
UNREAD = Entry("mask")

_RESAVE = "Save the mask as a PNG with one value for each class and no smoothing, or leave it out with --skip-bad."


def read_mask(data: bytes) -> Document:
    """Trace each piece of each value. The label is the value, until `named` has seen the whole folder."""
    values, coloured = _values(data)
    found = [value for value in np.unique(values[values != 0]).tolist() if value]
    # Class indices count up from 1; smoothing leaves a spread of greys.
    if len(found) > 64 or (not coloured and sum(100 < value < 255 for value in found) > 4):
        cause = f"it holds {len(found)} different values, so its edges are smoothed or it is no mask."
        raise Unreadable("bad-mask", cause, _RESAVE)
    drawing = Drawing(line_width=0)
    for value in found:
        for part in trace_parts(values == value):
            drawing.count(shapely.get_num_coordinates(part))
            drawing.add(f"#{value:06x}" if coloured else str(value), part)
    return Document((Entry("mask", "", (values.shape[1], values.shape[0]), *drawing.finished()),))


def named(entries: Sequence[Entry], names: Sequence[str]) -> list[Entry]:
    """Give the values of one folder's masks their class names."""
    used = [{shape.label for shape in entry.shapes} for entry in entries]
    values = set().union(*used)
    binary = len(values) == 1 or (values == {"1", "255"} and all(len(own) < 2 for own in used))
    table = {str(index): name for index, name in enumerate(names, 1)}
    if binary and (len(names) < 2 or not values & table.keys()):
        table = dict.fromkeys(values, names[0] if len(names) == 1 else BINARY_CLASS)
    table = {value: f"class_{value.lstrip('#')}" for value in values} | {"255": "void"} | table
    return [
        structs.replace(entry, shapes=tuple(structs.replace(s, label=table[s.label]) for s in entry.shapes))
        for entry in entries
    ]


def class_names(file: Path, encoding: str | None) -> list[str]:
    """Return the names of the values 1, 2, ... from a file with one a line. It may start with the background's."""
    data = file.read_bytes()
    try:
        lines = data.decode(encoding or json.detect_encoding(data)).splitlines()
    except UnicodeError:
        raise Unreadable("encoding", "it is not UTF-8.", "Save it as UTF-8, or give --encoding.") from None
    names = [clean_name(line) for line in lines if line.strip()]
    return [name for name in names if class_key(name) not in ("__ignore__", BACKGROUND, "background")]


def _values(data: bytes) -> tuple[NDArray[np.integer], bool]:
    """Return one number for each pixel, and whether the numbers are packed colours."""
    with photos.opened(data) as stored:
        if stored.format == "JPEG":
            raise Unreadable("bad-mask", "a JPEG mask has lost its exact values.", _RESAVE)
        image = ImageOps.exif_transpose(stored)
        if image.mode == "L" or image.mode.startswith("I"):
            return np.asarray(image), False
        colours = np.asarray(image.convert("RGB"))
        grey = bool((colours == colours[..., :1]).all())
        # An optimiser may store a black and white mask as a palette in either order.
        if image.mode == "P" and not (grey and np.isin(colours[..., 0], (0, 255)).all()):
            return np.asarray(image), False
        return (colours[..., 0], False) if grey else (colours @ np.array([65536, 256, 1], np.int32), True)
