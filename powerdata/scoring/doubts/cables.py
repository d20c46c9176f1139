"""Compares a shot's labels, cable by cable, with what the photo and a model show."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from powerdata.metrics.line_errors import REACH
from powerdata.metrics.matches import best_pairs
from powerdata.metrics.ribbons import Ribbon
from powerdata.metrics.types import DoubtKind
from powerdata.scoring.doubts.evidence import Sighting, View, apart, fitted, traced
from powerdata.shots import Floats

LEAST_SCORE = 0.25
"""A fault that scores less is not worth a look."""
_WIDTHS = 4
"""How many widths from its label a cable is looked for, where that is more than `REACH`."""
_UNSEATED = 0.3
"""Where a label lies on a cable less plainly than this, the photo is searched further out."""
_NOTHING = 0.2
"""Where it does so less plainly than this, it may lie on nothing."""
_HALF_LENGTH = 0.1
"""A fault of this length, as a share of the photo's longer side, counts half."""
_SPURIOUS = 0.6
"""A cable that neither photo nor model shows may be a faint one, so a label over nothing counts less."""
_MISDRAWN = 0.8
"""A label of the wrong width still marks its cable."""
_UNUSUAL, _FAR = 1.5, 2.2
"""The ratios of two widths from which they differ at all, and beyond doubt."""
_ALONE = 0.75
"""Cables run in company, so an unlabelled line that is parallel to no label counts less."""


class Fault(NamedTuple):
    kind: DoubtKind
    score: float
    place: Ribbon
    label: int | None = None
    """The position of the label that is at fault."""
    correction: Ribbon | None = None


def faults_of(view: View, labels: Sequence[Ribbon], taken: shapely.Geometry, others: shapely.Geometry) -> list[Fault]:
    """Return what is wrong with the `labels`, at most one fault each, and the cables that have none, worst first.

    `taken` is what all line labels cover, those too that make no ribbon, and `others` what the shapes of other classes
    do. Some people label a cable where it passes a tower, and some stop there.
    """
    own = fitted(view, labels)
    seats = [_seat(view, label, cable) for label, cable in zip(labels, own, strict=True)]
    cables = [(cable, _bare(view, cable.ribbon, labels, taken)) for cable in _sightings(view, labels, own, seats)]
    cables = [(cable, bare) for cable, bare in cables if bare.sum() >= 2]

    shifts = {
        (row, column): fault
        for row, (cable, bare) in enumerate(cables)
        for column, seat in enumerate(seats)
        if (fault := _shifted(view, cable, bare, column, labels[column], seat))
    }
    scores = np.zeros((len(cables), len(labels)))
    for pair, fault in shifts.items():
        scores[pair] = fault.score
    moved = dict(best_pairs(scores, LEAST_SCORE))
    faults = [shifts[pair] for pair in moved.items()]

    for row, (cable, bare) in enumerate(cables):
        if cable.traced and row not in moved:
            faults += _unlabelled(view, cable, bare, labels, others)
    for number, (label, fit, seat) in enumerate(zip(labels, own, seats, strict=True)):
        if number not in moved.values():
            faults += _misdrawn(view, number, label, fit, seat)
    return _distinct(fault for fault in faults if fault.score >= LEAST_SCORE)


def _sightings(
    view: View, labels: Sequence[Ribbon], own: Sequence[Sighting | None], seats: Sequence[Floats]
) -> list[Sighting]:
    """Return each cable once: those that the model traces, and those that the photo shows at or near a label."""
    sightings = traced(view)
    for label, cable, seat in zip(labels, own, seats, strict=True):
        further = fitted(view, [label], max(label.width, REACH / 6)) if seat.mean() < _UNSEATED else []
        for each in filter(None, (cable, *further)):
            if all(apart(each.ribbon, known.ribbon).mean() > 0.3 for known in sightings):
                sightings.append(each)
    return sightings


def _bare(view: View, cable: Ribbon, labels: Sequence[Ribbon], taken: shapely.Geometry) -> Floats:
    """Return from 0 to 1 how far each station of a cable lacks a label that it should have."""
    counts = view.at(view.valid_mask, cable.stations) * ~shapely.contains_xy(taken, *cable.stations.T)
    return np.asarray(
        np.min([counts, *(apart(cable, label) for label in labels)] if counts.any() else [counts], axis=0)
    )


def _distinct(faults: Iterable[Fault]) -> list[Fault]:
    """Return the faults worst first, less each that is about the label or the stretch of a worse one."""
    kept: list[Fault] = []
    for fault in sorted(faults, key=lambda fault: -fault.score):
        same_label = fault.label is not None and any(fault.label == other.label for other in kept)
        if not same_label and all(apart(fault.place, other.place).mean() > 0.5 for other in kept):
            kept.append(fault)
    return kept


def _seat(view: View, label: Ribbon, cable: Sighting | None) -> Floats:
    """Return how plainly each station of a label lies on a cable."""
    in_photo = cable.in_photo * (1 - apart(label, cable.ribbon)) if cable else 0
    return np.asarray((in_photo + view.under(label)) / 2)


def _weight(view: View, length: float) -> float:
    return length / (length + _HALF_LENGTH * view.side)


def _unlabelled(
    view: View, cable: Sighting, bare: Floats, labels: Sequence[Ribbon], others: shapely.Geometry
) -> Iterator[Fault]:
    """Yield the faults of a cable that has no label at its `bare` stations."""
    ribbon = cable.ribbon
    clear = bare * ~shapely.contains_xy(others, *ribbon.stations.T)
    on_it = ((number, label) for number, label in enumerate(labels) if apart(label, ribbon).mean() < 0.6)
    if owners := {number: label for number, label in on_it if apart(ribbon, label).mean() < 0.95}:
        yield from _short(view, cable, clear, owners)
    else:
        yield _missing(view, cable, (bare + clear) / 2, labels)


def _shifted(view: View, cable: Sighting, bare: Floats, number: int, label: Ribbon, seat: Floats) -> Fault | None:
    """Return the fault of a label that runs beside the `bare` stations of a cable, and has none so plain under it."""
    gaps, nearest = label.beside(cable.ribbon)
    reach = max(_WIDTHS * max(label.width, cable.ribbon.width), REACH)
    near = gaps < reach
    off = near * bare[nearest] * apart(label, cable.ribbon)
    if near.mean() < 0.4 or off.sum() < 4:
        return None
    if (gain := 1 - np.average(seat, weights=off) / max(cable.belief, 0.01)) < 0.4:
        return None
    # The label vouches for a cable here, so either the photo or the model may say where.
    sure = 1 - (1 - cable.in_photo) * (1 - cable.by_model)
    score = sure * min(1, gain / 0.8) * _weight(view, 2 * off.sum() * label.step) * min(1, 0.3 + off.mean())
    # Of two cables, the nearer is the likelier.
    score *= 1 - 0.2 * (np.median(gaps[near]) / reach) ** 2
    moved = _moved_onto(label, cable.ribbon)
    return Fault("shifted", score, moved, number, moved)


def _moved_onto(label: Ribbon, cable: Ribbon) -> Ribbon:
    """Return a label on its cable. Where the cable was not seen, it moves as it does next to that."""
    gaps, nearest = label.beside(cable)
    seen, across = np.flatnonzero(np.isfinite(gaps)), cable.across[nearest]
    moves = ((cable.stations[nearest] - label.stations) * across).sum(axis=1, keepdims=True) * across
    moves = np.column_stack([np.interp(np.arange(len(gaps)), seen, values[seen]) for values in moves.T])
    return Ribbon(label.stations + moves, cable.width)


def _missing(view: View, cable: Sighting, bare: Floats, labels: Sequence[Ribbon]) -> Fault:
    ribbon = cable.ribbon
    score = cable.by_model * (1 + cable.in_photo) / 2 * _weight(view, bare.sum() * ribbon.step)
    score *= min(1, 1.5 * bare.mean())
    if labels:
        score *= 1 if any(np.isfinite(ribbon.beside(label).gaps).mean() > 0.3 for label in labels) else _ALONE
        # Paint and kerbs are as long and as plain as cables, but wider.
        score *= min(1, _UNUSUAL * (max(label.width for label in labels) + 1) / (ribbon.width + 1)) ** 0.5
    return Fault("missing", score, ribbon, None, ribbon)


def _short(view: View, cable: Sighting, bare: Floats, owners: Mapping[int, Ribbon]) -> Iterator[Fault]:
    """Yield a fault for each of a cable's labels beyond whose ends it goes on."""
    ribbon, under = cable.ribbon, view.under(cable.ribbon)
    numbers, stations = list(owners), np.arange(len(bare))
    abreast = np.array([np.isfinite(ribbon.beside(label).gaps) for label in owners.values()])
    # Each stretch without a label goes whole to the label before it, or to the first.
    labelled = np.flatnonzero(abreast.any(axis=0))
    owner = abreast.argmax(axis=0)[labelled[(labelled.searchsorted(stations, "right") - 1).clip(0)]]
    for index, number in enumerate(numbers):
        beyond = bare * (owner == index) * ~abreast.any(axis=0)
        if beyond.sum() >= 2:
            label, plain = owners[number], min(cable.by_model, np.average(under, weights=beyond))
            score = plain * (1 + cable.in_photo) / 2 * _weight(view, beyond.sum() * ribbon.step)
            runs = np.split(stations[beyond > 0], np.flatnonzero(np.diff(stations[beyond > 0]) > 1) + 1)
            longest = max(runs, key=len)
            stretch = Ribbon(ribbon.stations[max(longest[0] - 1, 0) : longest[-1] + 2], ribbon.width)
            points = np.concatenate([label.stations, ribbon.stations[beyond > 0]])
            whole = Ribbon(points[np.argsort(points @ (label.line[-1] - label.line[0]))], label.width)
            yield Fault("short", score, stretch, number, whole)


def _misdrawn(view: View, number: int, label: Ribbon, cable: Sighting | None, seat: Floats) -> Iterator[Fault]:
    """Yield the fault of a label that has no cable under it, or is not as wide as its cable."""
    weight = _weight(view, view.at(view.valid_mask, label.stations).sum() * label.step)
    if (unseen := 1 - seat.mean() / _NOTHING) > 0:
        yield Fault("spurious", _SPURIOUS * unseen * weight, label, number)
    elif cable and apart(cable.ribbon, label).mean() < 0.3:
        # The photo alone would take a bundle for one of its strands, and knows nothing of how this dataset draws.
        widths = [cable.ribbon.width, view.model_width(label, 0.6 * max(label.width, cable.ribbon.width) + 1)]
        ratios = [(label.width + 1) / (width + 1) for width in widths if width]
        wide, narrow = min(ratios), 1 / max(ratios)
        if (ratio := max(wide, narrow)) > _UNUSUAL:
            score = _MISDRAWN * cable.belief * weight * min(1, (ratio - _UNUSUAL) / (_FAR - _UNUSUAL))
            yield Fault("wide" if wide > narrow else "narrow", score, cable.ribbon, number, cable.ribbon)
