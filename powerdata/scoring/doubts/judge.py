"""Judges the line labels of one shot: cable by cable, and as a whole."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import cast

import cv2
import numpy as np
import shapely
from msgspec.structs import replace

from powerdata import photos
from powerdata.cables.starter import starter_probabilities
from powerdata.errors import PowerdataError
from powerdata.metrics.line_errors import line_label_error
from powerdata.metrics.ribbons import Ribbon, few_points, ribbons_of
from powerdata.metrics.types import Doubt, DoubtKind, LabelError, Points
from powerdata.scoring.doubts.cables import Fault, faults_of
from powerdata.scoring.doubts.evidence import View
from powerdata.shots import Floats, Pixels, Probabilities, Shot
from powerdata.store.dataset import Dataset
from powerdata.store.suspects import SHOT_KINDS, ranked_doubts

_STARTER = 0.9
"""The most that the starter counts beside a model that has learnt from the labels."""
_MOST_LABELS = 200
"""Of a shot with more, only the longest are judged one by one."""


def judge_lines(
    dataset: Dataset,
    shot: Shot,
    pixels: Pixels,
    target: Pixels,
    valid_mask: Pixels,
    probabilities: Probabilities | None = None,
    starter: Probabilities | None = None,
) -> LabelError:
    """Return how a shot's mask disagrees with a model, with each doubtful cable under `doubts`.

    The arrays are of the shot's images, joined. Without `probabilities`, the photo and the starter judge its cables.
    `starter` is what the starter sees in the images, if that is known.
    """
    size = shot.photo.width, shot.photo.height
    if pixels.shape[1::-1] != size:
        # Resizing may have left little of a thin cable.
        with suppress(PowerdataError):
            pixels = photos.decode(dataset.photo_bytes(shot), shot.photo)
            starter = None
    seen = starter_probabilities(pixels) if starter is None else starter
    view = View(pixels, seen if probabilities is None else with_starter(probabilities, seen, target), valid_mask)
    doubts = list(doubts_in(view, shot, dataset.line_classes))
    if probabilities is None:
        return LabelError(0, "none", None, doubts=tuple(doubts))
    whole = line_label_error(probabilities, target, valid_mask, size)
    return replace(whole, doubts=tuple(ranked_doubts(_with_whole(doubts, whole, shot.id, dataset.line_classes[0]))))


def with_starter(probabilities: Probabilities, starter: Probabilities, target: Pixels) -> Probabilities:
    """Return a model's probabilities with the starter's, which count as far as they match the labels as well.

    A model that has learnt from few shots, with their mistakes, overlooks kinds of cable that the starter still sees.
    """
    if starter.shape != target.shape:
        starter = np.asarray(cv2.resize(starter, target.shape[::-1], interpolation=cv2.INTER_AREA), np.float32)
    own, theirs = (_dice(each[::3, ::3] > 0.5, target[::3, ::3] > 0) for each in (probabilities, starter))
    weight = np.float32(_STARTER * min(1, theirs / max(own, 0.1)) ** 2)
    return np.asarray(np.maximum(probabilities, starter * weight), np.float32)


def _dice(one: np.ndarray, other: np.ndarray) -> float:
    return 2 * int((one & other).sum()) / max(1, int(one.sum() + other.sum()))


def doubts_in(view: View, shot: Shot, lines: Sequence[str]) -> Iterator[Doubt]:
    """Yield a shot's doubtful cables, worst first. `lines` are the line classes."""
    size = shot.photo.width, shot.photo.height
    scale = np.divide(size, view.pixels.shape[1::-1])
    geometries = shapely.transform(shot.geometries(), lambda points: points / scale)
    labels = [
        (ribbon, position)
        for position, shape in enumerate(shot.shapes)
        if shape.label in lines and not shape.crowd
        for ribbon in ribbons_of(geometries[position])
    ]
    labels = sorted(labels, key=lambda label: -label[0].length)[:_MOST_LABELS]
    is_line = np.array([shape.label in lines for shape in shot.shapes], bool)
    taken, others = (shapely.union_all(geometries[chosen]) for chosen in (is_line, ~is_line))
    fitted = shot.fitted
    for fault in faults_of(view, [ribbon for ribbon, _ in labels], taken, others):
        label, position = (None, None) if fault.label is None else labels[fault.label]
        # A fitted stroke has the photo's own width, which no other stroke would change.
        if fault.kind not in ("wide", "narrow") or position not in fitted:
            name = lines[0] if position is None else shot.shapes[position].label
            yield _doubt(shot, name, fault, label, scale)


def _doubt(shot: Shot, name: str, fault: Fault, label: Ribbon | None, scale: Floats) -> Doubt:
    """Return a fault in words and in the pixels of the photo, which are `scale` times as many."""
    size, zoom = (shot.photo.width, shot.photo.height), math.sqrt(scale.prod())

    def measured(ribbon: Ribbon | None) -> tuple[Points, float]:
        if ribbon is None:
            return [], 0.0
        width = float(ribbon.width * zoom)
        return few_points(ribbon.line * scale, size, max(0.7, width / 8)), round(width, 1)

    (drawn, drawn_width), (correction, width) = measured(label), measured(fault.correction)
    length = fault.place.length * zoom
    if fault.kind == "shifted" and label:
        gap = np.quantile(np.hypot(*((label.stations - fault.place.stations) * scale).T), 0.75)
        reason = f"A label lies about {gap:.0f} px beside its cable."
    else:
        reason = {
            "missing": f"A cable of {length:,.0f} px has no label.",
            "short": f"A label stops short: its cable goes on for {length:,.0f} px.",
            "spurious": f"No cable shows under a label of {length:,.0f} px.",
        }.get(fault.kind, f"A label is {drawn_width:.0f} px wide, and its cable {width:.0f} px.")
    score, points = round(float(fault.score), 4), measured(fault.place)[0]
    return Doubt(shot.id, name, fault.kind, score, points, reason, drawn, drawn_width, correction, width)


def _with_whole(doubts: list[Doubt], whole: LabelError, shot: str, label: str) -> list[Doubt]:
    """Return a shot's doubts, with what its mask as a whole says.

    That strengthens the worst doubt that it is about, so that a shot with no right label outranks one with a single
    slip. Where it is about no cable, as with a crack or a short wire, it is a doubt of its own.
    """
    if not whole.where:
        return doubts
    x, y, width, height = whole.where
    place, score = shapely.box(x, y, x + width, y + height), round(whole.score, 4)
    for index, doubt in enumerate(doubts):
        lines = shapely.MultiLineString([line for line in (doubt.points, doubt.drawn) if line])
        if SHOT_KINDS[doubt.kind] == whole.kind and place.dwithin(lines, doubt.width):
            stronger = round(max(score, doubt.score + (1 - doubt.score) * score**2), 4)
            return [*doubts[:index], replace(doubt, score=stronger), *doubts[index + 1 :]]
    if doubts and doubts[0].score >= score:
        return doubts
    return [Doubt(shot, label, cast(DoubtKind, whole.kind), score, whole.points, whole.detail), *doubts]
