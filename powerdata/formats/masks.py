"""Reads mask pictures, binary or of class indices, from a `masks` folder beside an `images` folder."""

import json
import re
from collections.abc import Mapping, Sequence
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
from powerdata.shots import Shape

NAME_FILES = ("classes.txt", "class_names.txt", "labels.txt")
BINARY_CLASS = "cable"
UNREAD = Entry("mask")

_BACKGROUNDS = (BACKGROUND, "background", "__background__", "bg", "none", "unlabeled", "unlabelled", "背景")
# EISeg's lists add a colour.
_NUMBERED_LINE = re.compile(r"(\d{1,5})[ :,]+(.+?)(?: \d+ \d+ \d+)?")
_RESAVE = "Save the mask as a PNG with one value for each class and no smoothing, or leave it out with --skip-bad."


def read_mask(data: bytes) -> Document:
    """Trace each piece of each value. The label is the value, until a `Palette` has seen the whole source."""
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


class Palette:
    """What the values of one source's masks mean. That shows only in all of them together."""

    def __init__(self, entries: Sequence[Entry], names: Mapping[str, str]) -> None:
        used = [values for entry in entries if (values := {shape.label for shape in entry.shapes})]
        values = set[str]().union(*used)
        white = sum(own == {"255"} for own in used)
        # A mask of nothing but ignored pixels is rare, so mostly white masks are binary, whatever the odd one holds.
        self.binary = len(values) == 1 or 2 * white > len(used) or all(own in ({"1"}, {"255"}) for own in used)
        self.binary &= len(names) < 2 or not values & names.keys()
        self._binary_name = next(iter(names.values())) if len(names) == 1 else BINARY_CLASS
        # Beside greys that were chosen to be seen, white is one more class.
        indexed = all(value == "255" or (value.isdecimal() and int(value) < 64) for value in values)
        self._names = {value: f"class_{value.lstrip('#')}" for value in values} | ({"255": "void"} if indexed else {})
        self._names |= names
        self.spare_name = not self.binary and bool(names) and max(names, key=int) not in values

    def named(self, entry: Entry) -> Entry:
        """Return the entry with class names in place of its values."""
        values = sorted({shape.label for shape in entry.shapes})
        if self.binary and len(values) > 1:
            cause = f"it holds the values {', '.join(values)}, while the other masks are black and white."
            return structs.replace(entry, problem=("bad-mask", cause, _RESAVE))
        shapes = (Shape(self._binary_name if self.binary else self._names[s.label], s.wkb) for s in entry.shapes)
        return structs.replace(entry, shapes=tuple(shapes))


def class_names(file: Path, encoding: str | None) -> tuple[dict[str, str], bool]:
    """Return the name of each value from a file with one a line, and whether the file says where counting starts.

    Lines count from 1, unless they start with their value or the first one names the background.
    """
    data = file.read_bytes()
    try:
        lines = [line.strip() for line in data.decode(encoding or json.detect_encoding(data)).splitlines()]
    except UnicodeError:
        raise Unreadable("encoding", "it is not UTF-8.", "Save it as UTF-8, or give --encoding.") from None
    lines = [clean_name(line) for line in lines if line and line != "__ignore__"]
    numbered = [match for line in lines if (match := _NUMBERED_LINE.fullmatch(line))]
    if len(numbered) == len(lines):
        return {str(int(match[1])): match[2] for match in numbered if int(match[1])}, True
    from_zero = class_key(lines[0]) in _BACKGROUNDS
    return {str(value): name for value, name in enumerate(lines[from_zero:], 1)}, from_zero


def _values(data: bytes) -> tuple[NDArray[np.integer], bool]:
    """Return one number for each pixel, and whether the numbers are packed colours."""
    with photos.opened(data) as stored:
        if stored.format == "JPEG":
            raise Unreadable("bad-mask", "a JPEG mask has lost its exact values.", _RESAVE)
        image = ImageOps.exif_transpose(stored)
        if image.mode == "L" or image.mode.startswith("I"):
            return np.asarray(image), False
        with_alpha = np.asarray(image.convert("RGBA"))
        colours, alpha = with_alpha[..., :3], with_alpha[..., 3]
        # Some tools paint one colour on a clear layer.
        if (colours == colours[0, 0]).all() and alpha.min() == 0:
            return alpha, False
        grey = bool((colours == colours[..., :1]).all())
        # An optimiser may store a black and white mask as a palette in either order.
        if image.mode == "P" and not (grey and np.isin(colours[..., 0], (0, 255)).all()):
            return np.asarray(image), False
        return (colours[..., 0], False) if grey else (colours @ np.array([65536, 256, 1], np.int32), True)
