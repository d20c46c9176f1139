"""Shots and cables ranked by how far their labels disagree with a model, as `validate` stores them in the dataset."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import shapely
from msgspec.structs import replace

from powerdata.errors import PowerdataError
from powerdata.files import read_stored, write_stored
from powerdata.geometry.graph import grouped
from powerdata.metrics.types import Doubt, DoubtKind, LabelErrorKind
from powerdata.shots import Shot, Window

FILE_NAME = "suspects.json"
FORMAT_VERSION = 1
SHORTLIST = 20
_ASTRAY = 4

MEANINGS: dict[LabelErrorKind, str] = {
    "missing": "The model sees an object that has no label.",
    "shifted": "A label lies beside the object that the model sees.",
    "spurious": "The model sees nothing under a label.",
    "wrong class": "The model takes a labelled object for another class.",
    "none": "The labels agree with the model.",
}
SHOT_KINDS: dict[DoubtKind, LabelErrorKind] = {
    "missing": "missing",
    "short": "missing",
    "narrow": "missing",
    "shifted": "shifted",
    "spurious": "spurious",
    "wide": "spurious",
}
"""The kind of a shot, by that of its worst cable."""


class Suspect(msgspec.Struct, frozen=True):
    """How one shot's labels disagree with a model."""

    shot: str
    photo: str
    """The photo's digest, by which the entry follows a renamed shot."""
    labels: str
    """The shot's `labels_digest` when it was judged: the entry is stale once that changes."""
    score: float
    """Higher is worse. Scores compare only within one ranking."""
    kind: LabelErrorKind = "none"
    where: tuple[int, int, int, int] | None = None
    """The x, y, width and height of the worst disagreement, in the shot's pixels."""
    reason: str = ""

    @classmethod
    def of(
        cls,
        shot: Shot,
        score: float,
        kind: LabelErrorKind = "none",
        where: tuple[int, int, int, int] | None = None,
        reason: str = "",
    ) -> "Suspect":
        return cls(shot.id, shot.photo.digest, shot.labels_digest, float(score), kind, where, reason or MEANINGS[kind])

    @classmethod
    def by_worst(cls, shot: Shot, doubts: Iterable[Doubt]) -> "Suspect":
        """Return a shot's entry by the worst of its doubts. Without any, its labels agree with the model."""
        if worst := max(doubts, key=lambda doubt: doubt.score, default=None):
            return cls.of(shot, worst.score, SHOT_KINDS[worst.kind], box_around(worst, shot), worst.reason)
        return cls.of(shot, 0)


class Dismissal(msgspec.Struct, frozen=True):
    """A doubt that a person has looked at and turned down."""

    photo: str
    """The photo's digest."""
    doubt: Doubt

    def covers(self, photo: str, doubt: Doubt) -> bool:
        """Is that the same doubt? Another model traces the same cable a little differently."""
        if photo != self.photo or doubt.kind != self.doubt.kind:
            return False
        line, known = shapely.LineString(doubt.points), shapely.LineString(self.doubt.points)
        return bool((line & known.buffer(max(_ASTRAY, self.doubt.width))).length > line.length / 2)


class Suspects(msgspec.Struct):
    format_version: int = FORMAT_VERSION
    model: str = ""
    fingerprint: str = ""
    """Of the dataset when it was judged."""
    suspects: list[Suspect] = []
    objects: list[Doubt] = []
    """Each holds as long as the entry of its shot does."""
    dismissed: list[Dismissal] = []
    """These outlast a new ranking."""


def ranked(suspects: Iterable[Suspect]) -> list[Suspect]:
    """Return the suspects worst first."""
    return sorted(suspects, key=lambda suspect: (-suspect.score, suspect.shot))


def ranked_doubts(doubts: Iterable[Doubt]) -> list[Doubt]:
    """Return the doubts worst first."""
    return sorted(doubts, key=lambda doubt: (-doubt.score, doubt.shot))


def has_offer(doubt: Doubt) -> bool:
    """Is it known how to mend this cable: by a stroke, or by deleting its label?"""
    return bool(doubt.correction or doubt.drawn)


def spot_of(doubt: Doubt) -> tuple[float, float]:
    """Return the point of a doubtful cable at which a close look shows the fault best."""
    line, label = shapely.LineString(doubt.points), shapely.LineString(doubt.drawn or doubt.points)
    if doubt.kind == "short":
        point = min(map(shapely.Point, (doubt.drawn[0], doubt.drawn[-1])), key=line.distance)
    else:
        points = shapely.line_interpolate_point(line, [0.5, 0.3, 0.7, 0.15, 0.85], normalized=True)
        point = points[np.round(shapely.distance(points, label) / _ASTRAY).argmax()]
    return point.x, point.y


def box_around(doubt: Doubt, shot: Shot) -> Window:
    """Return the part of its photo that a doubtful cable takes."""
    reach = max(doubt.width, doubt.drawn_width, 2) / 2
    corners = np.reshape(shapely.LineString(doubt.points).buffer(reach).bounds, (2, 2))
    (left, top), (right, bottom) = corners.clip(0, (shot.photo.width, shot.photo.height)).round().astype(int).tolist()
    return left, top, max(1, right - left), max(1, bottom - top)


def write_suspects(
    root: Path, suspects: Iterable[Suspect], objects: Iterable[Doubt] = (), *, model: str = "", fingerprint: str = ""
) -> None:
    """Store a ranking in place of the last."""
    content = Suspects(FORMAT_VERSION, model, fingerprint, ranked(suspects), ranked_doubts(objects), dismissals(root))
    write_stored(root / FILE_NAME, content)


def dismissals(root: Path) -> list[Dismissal]:
    """Return what people have turned down. A file that cannot be read has none, since `validate` replaces it."""
    with suppress(PowerdataError):
        return _stored(root).dismissed
    return []


def undismissed(doubts: Iterable[Doubt], photo: str, dismissed: Sequence[Dismissal]) -> list[Doubt]:
    return [doubt for doubt in doubts if not any(each.covers(photo, doubt) for each in dismissed)]


def dismiss(root: Path, dismissed: Sequence[Dismissal]) -> None:
    """Keep doubts from being shown again, by this ranking or a later one."""
    stored = _stored(root)
    stored.dismissed += [each for each in dismissed if each not in stored.dismissed]
    write_stored(root / FILE_NAME, stored)


def read_suspects(root: Path, shots: Iterable[Shot] | None = None) -> list[Suspect]:
    """Return the stored ranking, worst first; empty where there is none.

    Given the dataset's `shots`, entries take their shot's present id, those whose photo or labels have changed
    are left out, and what was dismissed does not count.
    """
    stored = _stored(root)
    return ranked(stored.suspects if shots is None else (suspect for suspect, _ in _current(stored, shots)))


def read_doubts(root: Path, shots: Iterable[Shot], *, shortlisted: bool = False) -> list[Doubt]:
    """Return the doubtful cables that still stand in the shots, worst first.

    With `shortlisted`, these are what is left of the ranking's own shortlist: no cable moves up for one that is done.
    """
    stored = _stored(root)
    if shortlisted:
        stored.objects = doubt_shortlist(stored.objects)
    return ranked_doubts(doubt for _, doubts in _current(stored, shots) for doubt in doubts)


def shortlist(suspects: Iterable[Suspect], count: int = SHORTLIST) -> list[Suspect]:
    """Return the worst few, which are worth a person's look. A shot that agrees with the model is never among them."""
    return [suspect for suspect in ranked(suspects) if suspect.kind != "none"][:count]


def doubt_shortlist(doubts: Iterable[Doubt], count: int = SHORTLIST) -> list[Doubt]:
    """Return the worst few cables, and the worst of each of the worst few shots: one shot must not hide the others."""
    doubts = ranked_doubts(doubts)
    leading = [own[0] for own in grouped((doubt.shot, doubt) for doubt in doubts).values()][:count]
    return doubts[:count] + [doubt for doubt in leading if doubt not in doubts[:count]]


def _stored(root: Path) -> Suspects:
    path = root / FILE_NAME
    return read_stored(path, Suspects, FORMAT_VERSION) if path.exists() else Suspects()


def _current(stored: Suspects, shots: Iterable[Shot]) -> Iterator[tuple[Suspect, list[Doubt]]]:
    by_content = {(suspect.photo, suspect.labels): suspect for suspect in stored.suspects}
    by_name = {(suspect.photo, suspect.labels, suspect.shot): suspect for suspect in stored.suspects}
    doubts = grouped((doubt.shot, doubt) for doubt in stored.objects)
    for shot in shots:
        content = shot.photo.digest, shot.labels_digest
        if suspect := by_name.get((*content, shot.id), by_content.get(content)):
            own = [replace(doubt, shot=shot.id) for doubt in doubts.get(suspect.shot, ())]
            left = undismissed(own, shot.photo.digest, stored.dismissed)
            yield replace(suspect, shot=shot.id) if left == own else Suspect.by_worst(shot, left), left
