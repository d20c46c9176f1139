"""The few overlays that a report embeds."""

import base64
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
import shapely
import simplejpeg

from powerdata.errors import PowerdataError
from powerdata.files import on_disk
from powerdata.geometry.graph import grouped
from powerdata.geometry.raster import enclosed_by
from powerdata.geometry.repair import width_of
from powerdata.metrics.types import Doubt
from powerdata.photos import read_photo
from powerdata.progress import notify, pluralise, track
from powerdata.shots import Pixels, Shape, Shot, Stroke, Window, digest_of
from powerdata.store.dataset import Dataset
from powerdata.store.state import Image
from powerdata.store.suspects import Suspect, box_around, spot_of
from powerdata.store.waiting import Waiting
from powerdata.viewers.overlay import draw_strokes, frame_cable, overlay

T = TypeVar("T")

_SHOTS, _AUGMENTED, _WAITING, _FITTED, _NO_CABLE = 8, 6, 12, 4, 8
_SIDE, _TILE_SIDE, _CLOSE_SIDE, _QUALITY = 640, 320, 400, 78
_LOUPE, _LOUPE_WIDTHS, _LOUPE_SHAPE = 200, 20, 0.375
"""A cable's close-up shows this many pixels across, or this many of its widths, and is that much less high."""


class Picture(NamedTuple):
    name: str
    split: str | None
    caption: str
    jpeg: str
    """In base64."""
    aspect: float
    """Width over height, kept within what a gallery can lay out."""
    by_model: int = 0
    """How many of its shapes are a model's."""


def draw_shots(dataset: Dataset) -> Iterator[Picture]:
    """Yield overlays of a few shots that show as many classes, splits and groups as they can."""
    waiting = sorted(dataset.active_shots, key=lambda shot: digest_of(shot.id))
    shown: Counter[object] = Counter()

    def traits(shot: Shot) -> set[object]:
        assignment = dataset.assignments.get(shot.id)
        sides = [("split", assignment.split), (assignment.group,)] if assignment else []
        return {*(shape.label for shape in shot.shapes), *sides, ("by a model", bool(shot.by_model))}

    for _ in track(range(min(_SHOTS, len(waiting))), "Drawing shots"):
        shot = max(waiting, key=lambda shot: sum(not shown[trait] for trait in traits(shot)))
        waiting.remove(shot)
        shown.update(traits(shot))
        yield from _draw_shot(dataset, shot, _count_labels(shot) or "no objects")


def draw_waiting(dataset: Dataset, waiting: Waiting) -> Iterator[Picture]:
    """Yield a few photos that wait for labels, from all through the folder. Half have a pre-label, if enough do."""
    bare = [shot for shot in waiting.shots if not shot.annotation_path]
    chosen = _spread(waiting.pre_labelled, max(_WAITING // 2, _WAITING - len(bare)))
    chosen += _spread(bare, _WAITING - len(chosen))
    for shot in track(chosen, "Drawing photos"):
        caption = f"pre-label: {_count_labels(shot) or 'nothing found'}" if shot.annotation_path else "no pre-label"
        yield from _draw_shot(dataset, shot, caption)


def draw_fitted(dataset: Dataset) -> Iterator[Picture]:
    """Yield a close-up of a fitted stroke, at the photo's own resolution, in each of a few shots."""
    for shot in _spread([shot for shot in dataset.active_shots if shot.fitted], _FITTED):
        stroke = next(stroke for stroke in shot.strokes if stroke.fit == "fitted")
        outline = shapely.from_wkb(stroke.outline)
        x, y = map(int, outline.point_on_surface().coords[0])
        caption = f"{pluralise(len(stroke.points()), 'point')}, fitted {float(width_of(outline)):.1f} px wide"
        yield from _draw_shot(dataset, shot, caption, _around((x, y, 0, 0), shot, _CLOSE_SIDE), strokes=shot.strokes)


def draw_no_cable(dataset: Dataset) -> Iterator[Picture]:
    """Yield a few shots with strokes that found no cable, each as close up as those strokes allow."""
    for shot in _spread([shot for shot in dataset.active_shots if shot.no_cable], _NO_CABLE):
        outlines = shot.geometries()[[stroke.shape for stroke in shot.no_cable]]
        left, top, right, bottom = map(int, shapely.total_bounds(outlines))
        window = _around((left, top, right - left, bottom - top), shot)
        caption = f"{pluralise(len(shot.no_cable), 'stroke')} with no cable"
        yield from _draw_shot(dataset, shot, caption, window, strokes=shot.no_cable)


def draw_suspects(dataset: Dataset, suspects: Sequence[Suspect]) -> Iterator[Picture]:
    """Yield a close-up of each suspect, in the given order."""
    for rank, suspect in enumerate(track(suspects, "Drawing suspects"), 1):
        caption = f"{rank}. {suspect.reason} Score {suspect.score:.2f}."
        shot, box = dataset.shots[suspect.shot], suspect.where
        yield from _draw_shot(dataset, shot, caption, box and _around(box, shot), box)


def draw_doubts(dataset: Dataset, doubts: Sequence[Doubt]) -> Iterator[Picture]:
    """Yield a picture of each doubtful cable, in the given order: all of it above, and a close-up below."""
    pictures = {}
    by_shot = grouped((doubt.shot, (rank, doubt)) for rank, doubt in enumerate(doubts, 1))
    for name, own in track(by_shot.items(), "Drawing suspects", len(by_shot)):
        shot = dataset.shots[name]
        if (pixels := _pixels(dataset, shot)) is None:
            continue
        for rank, doubt in own:
            size = np.array([shot.photo.width, shot.photo.height])
            across = max(_LOUPE, _LOUPE_WIDTHS * max(doubt.width, doubt.drawn_width))
            sides = np.minimum([across, across * _LOUPE_SHAPE], size).round()
            x, y, width, height = map(int, [*np.clip(spot_of(doubt) - sides / 2, 0, size - sides), *sides])
            windows = _around(box_around(doubt, shot), shot), (x, y, width, height)
            parts = [_framed(dataset, shot, pixels, doubt, window) for window in windows]
            both = np.vstack([parts[0], np.zeros((4, _SIDE, 3), np.uint8), parts[1]])
            caption = f"{rank}. {doubt.reason} Score {doubt.score:.2f}."
            pictures[rank] = _encode(name, _split_of(dataset, shot), caption, both)
    yield from (pictures[rank] for rank in sorted(pictures))


def _framed(dataset: Dataset, shot: Shot, pixels: Pixels, doubt: Doubt, window: Window) -> Pixels:
    left, top, width, height = window
    size, method = (_SIDE, math.ceil(_SIDE * height / width)), cv2.INTER_AREA if width > _SIDE else cv2.INTER_CUBIC
    crop = np.asarray(cv2.resize(pixels[top : top + height, left : left + width], size, interpolation=method), np.uint8)
    drawn = overlay(crop, shot.shapes, [category.name for category in dataset.classes], window=window)
    frame_cable(drawn, doubt.points, doubt.width or doubt.drawn_width, window)
    return drawn


def draw_augmented(dataset: Dataset, images: Sequence[Image]) -> Iterator[Picture]:
    """Yield overlays of a few of the augmented images that show an object."""
    labelled = [image for image in images if image.window is None and image.labels]
    classes = [category.name for category in dataset.classes]
    for image in sorted(labelled, key=lambda image: image.digest)[:_AUGMENTED]:
        if (path := dataset.root / "images" / on_disk(image.name)).is_file():
            shapes = [Shape(label, enclosed_by(rings).wkb, crowd) for label, rings, crowd in image.objects()]
            pixels = overlay(read_photo(path), shapes, classes, max_side=_TILE_SIDE)
            name = "Mosaic" if len(image.shots) > 1 else image.shots[0]
            yield _encode(name, None, pluralise(len(shapes), "object"), pixels)


def _spread(items: Sequence[T], count: int) -> list[T]:
    """Return at most `count` of the items, at even steps from the first."""
    count = min(count, len(items))
    return [items[step * len(items) // count] for step in range(count)]


def _count_labels(shot: Shot) -> str:
    labels = Counter(shape.label for shape in shot.shapes).most_common()
    return ", ".join(f"{count} {label}" for label, count in labels[:4]) + ", …" * (len(labels) > 4)


def _draw_shot(
    dataset: Dataset,
    shot: Shot,
    caption: str,
    window: Window | None = None,
    box: Window | None = None,
    strokes: Sequence[Stroke] = (),
) -> Iterator[Picture]:
    """Yield a shot or a `window` of it, with its labels, a framed `box` and `strokes`; nothing if its photo is lost."""
    if (pixels := _pixels(dataset, shot)) is None:
        return
    window = window or (0, 0, shot.photo.width, shot.photo.height)
    left, top, width, height = window
    crop, classes = pixels[top : top + height, left : left + width], [category.name for category in dataset.classes]
    drawn = overlay(crop, shot.shapes, classes, max_side=_SIDE, window=window, by_model=shot.by_model)
    draw_strokes(drawn, strokes, window)
    if box:
        x, y, w, h = np.rint(np.subtract(box, (left, top, 0, 0)) * drawn.shape[1] / width).astype(int).tolist()
        corners = np.clip([[x - 4, y - 4], [x + w + 4, y + h + 4]], 2, np.array(drawn.shape[1::-1]) - 3).tolist()
        for colour, thickness in (((0, 0, 0), 5), ((255, 255, 255), 2)):
            cv2.rectangle(drawn, corners[0], corners[1], colour, thickness)
    yield _encode(shot.id, _split_of(dataset, shot), caption, drawn)._replace(by_model=len(shot.by_model))


def _pixels(dataset: Dataset, shot: Shot) -> Pixels | None:
    try:
        return dataset.pixels(shot)
    except PowerdataError as error:
        notify(f"{shot.id} is not pictured. {error}")
        return None


def _split_of(dataset: Dataset, shot: Shot) -> str | None:
    assignment = dataset.assignments.get(shot.id)
    return assignment.split if assignment else None


def _around(where: Window, shot: Shot, side: int = _SIDE) -> Window:
    """Return a window of at least `side` px around a box. In a whole 4K frame, a label 15 px off would look right."""
    size, box = np.array([shot.photo.width, shot.photo.height]), np.array(where)
    window = np.ceil(size * min(1, max(side / size.max(), *(1.3 * box[2:] / size))))
    corner = np.clip(box[:2] + (box[2:] - window) / 2, 0, size - window)
    return int(corner[0]), int(corner[1]), int(window[0]), int(window[1])


def _encode(name: str, split: str | None, caption: str, pixels: Pixels) -> Picture:
    # Full colour resolution, or thin outlines lose their colour.
    jpeg = base64.b64encode(simplejpeg.encode_jpeg(pixels, _QUALITY, colorsubsampling="444")).decode()
    return Picture(name, split, caption, jpeg, min(2.0, max(0.75, pixels.shape[1] / pixels.shape[0])))
