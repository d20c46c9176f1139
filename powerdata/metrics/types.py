"""What scoring gives."""

import statistics
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from powerdata.geometry.raster import Rle
from powerdata.shots import Detection

SURE = 0.5
"""The class score from which an object is shown to people. Scores and COCO results take the less sure ones too."""
MATCH = 0.5
"""The IoU from which two masks are one object."""

Box = tuple[float, float, float, float]
"""x, y, width and height."""
MatchKind = Literal["matched", "missing", "extra"]
LabelErrorKind = Literal["missing", "shifted", "spurious", "wrong class", "none"]
DoubtKind = Literal["missing", "shifted", "spurious", "short", "wide", "narrow"]
Points = list[tuple[float, float]]
Scores = dict[str, float | None]
"""Fractions by name; None where the list holds nothing to measure one on."""


class Instance(NamedTuple):
    """One object, labelled or found, in the pixels of the frame that is scored."""

    label: str | None
    """None for a region in which every class is ignored."""
    mask: Rle | None
    """None where only its box is known."""
    box: Box | None = None
    """Without it, the mask's bounds are scored."""
    score: float = 1.0
    mask_score: float | None = None
    crowd: bool = False


class Match(Struct, gc=False):
    """One cable or other object: in both sets of labels, `missing` from those that are scored, or `extra` in them."""

    shot: str
    label: str
    kind: MatchKind
    iou: float
    """With its partner, or else with the most alike of the other set. 0 for an extra cable of a mask."""
    box: tuple[int, int, int, int]
    """The x, y, width and height in the photo's pixels."""
    points: list[tuple[float, float]] = []
    """Along the middle of a cable, in the photo's pixels. Empty for other classes."""


class Doubt(Struct, frozen=True):
    """One cable whose label looks wrong. Points and widths are in the photo's pixels."""

    shot: str
    label: str
    kind: DoubtKind
    score: float
    """From 0 to 1. Higher is worse."""
    points: Points
    """Along the cable. For `short` they are those of the part without a label, and for `spurious` the label's."""
    reason: str
    drawn: Points = []
    """Along the middle of the label that is in doubt, if there is one."""
    drawn_width: float = 0.0
    correction: Points = []
    """The stroke that would take that label's place. Empty where it would only be deleted, or none is known."""
    width: float = 0.0
    """Of the cable under that stroke."""


class LabelError(Struct, frozen=True):
    """The likeliest error in one shot's labels, as a model that never saw the shot finds it."""

    score: float
    """From 0, in agreement, to 1."""
    kind: LabelErrorKind
    """What kind of mistake it looks like; "none" where there is nothing to point at."""
    where: tuple[int, int, int, int] | None
    """The x, y, width and height of the place, in the shot's pixels."""
    detail: str = ""
    """The same in words, such as "a cable seems to have no label"."""
    points: Points = []
    """Along the place, if it is a line."""
    doubts: tuple[Doubt, ...] = ()
    """Each doubtful cable, worst first."""


class Scored(Struct):
    """A model's scores on a subset."""

    scores: Scores
    errors: dict[str, float]
    """How wrong the model is on each shot. The highest are drawn."""
    per_class: dict[str, Scores] = {}
    label_errors: dict[str, LabelError] = {}
    """By shot id, where they were looked for."""
    objects: list[Match] = []
    """Shot by shot, where they were matched."""
    starter: Scores = {}
    """The starter's scores on the same shots, where they were asked for beside a line model's."""
    detections: dict[str, list[Detection]] = {}
    """By shot id, in the photo's pixels, where they were kept."""


def mean_and_deviation(results: Sequence[Scores]) -> tuple[Scores, Scores]:
    """Return each score's mean and sample standard deviation over the results that have it."""
    names = dict.fromkeys(name for scores in results for name in scores)
    values = {name: [value for scores in results if (value := scores.get(name)) is not None] for name in names}
    mean = {name: statistics.fmean(each) if each else None for name, each in values.items()}
    return mean, {name: statistics.stdev(each) if len(each) > 1 else None for name, each in values.items()}
