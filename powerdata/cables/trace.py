"""A map of probabilities becomes one stroke for each cable.

Tracks start on the clearest ridges first. One is a cable if it is long and crisp, the more so if it leaves the frame.
Paint, kerbs and struts are short or smeared.
"""

import cv2
import numpy as np
import shapely
from msgspec.structs import replace
from numpy.polynomial import Polynomial

from powerdata.cables.tracing.ridges import Ridges, find_ridges, values_at
from powerdata.cables.tracing.tracks import SCATTER, Chosen, axes_of, follow
from powerdata.geometry.transform import fit_size
from powerdata.shots import Detection, Floats, Ints, Probabilities, Size

LONGEST = 1920
"""A larger map is shrunk to this side. The lengths below are in pixels of the shrunk map."""
_MOST_TRACKS = 300
_MOST_WORK = 4_000_000
"""Each track searches all ridge points. This bounds their product, and so the time on a map that is full of streaks."""
_WEAKEST = 0.3
"""The contrast below which a ridge speaks against a cable."""
_WIDEST_GAP = 160
"""A cable that is out of sight for longer becomes two strokes, so that no mask covers much that hides it."""
_LEAST_EVIDENCE = 0.11
"""What a stroke needs of its length, in longer sides, times its contrast above the weakest.

Each end at the frame halves this, as more of the cable lies beyond.
"""
_STRAY = 2.0
"""How far a stroke may stray from its cable to save points."""
_MOST_POINTS = 9
_KINK = np.cos(np.radians(8))
_ASIDE = 4
"""Two strokes are one cable if they turn by less than that, and pass each other closer than this."""


def trace_cables(probabilities: Probabilities, label: str = "cable", size: Size | None = None) -> list[Detection]:
    """Return a LineString of few points for each cable in a map. Its score is how far it stands out, from 0 to 1.

    `size` is that of the photo, where the map shows it at another scale. The result is in the photo's pixels.
    """
    size = size or (probabilities.shape[1], probabilities.shape[0])
    shrunk = _shrunk(probabilities)
    frame = np.array(shrunk.shape[::-1], float)
    ridges = find_ridges(shrunk)
    free = np.ones(len(ridges.points), bool)
    untried, seeds = free.copy(), _seeds(ridges, shrunk)
    found: list[Detection] = []
    for _ in range(min(_MOST_TRACKS, _MOST_WORK // (len(free) + 1))):
        if not len(seeds := seeds[untried[seeds]]):
            break
        track = follow(ridges, free, seeds[0])
        untried[track] = False
        for piece in _pieces(ridges, track):
            course = _course(ridges.points[piece], frame)
            own = _under(ridges, course, float(np.median(ridges.widths[piece])))
            untried &= ~own
            length = shapely.LineString(course).length
            score = min(1.0, float((ridges.contrasts * ridges.lengths)[piece[free[piece]]].sum() / length))
            ends_at_frame = np.sum(np.minimum(course, frame - course)[[0, -1]].min(axis=1) < 1)
            if (score - _WEAKEST) * length / frame.max() * 2**ends_at_frame >= _LEAST_EVIDENCE:
                free &= ~own
                found.append(Detection(label, score, shapely.LineString(_few(course))))
    return scaled_strokes(_joined(found), label, size / frame)


def scaled_strokes(strokes: list[Detection], label: str, scales: Floats) -> list[Detection]:
    """Return strokes of the class `label`, with their x and y multiplied by the two `scales`."""
    return [
        Detection(label, each.score, shapely.transform(each.geometry, lambda points: (points * scales).round(1)))
        for each in strokes
    ]


def _shrunk(probabilities: Probabilities) -> Probabilities:
    height, width = probabilities.shape
    if max(width, height) <= LONGEST:
        return np.asarray(probabilities, np.float32)
    # Averaging alone would fade a cable that is thinner than the new pixels. An even kernel would shift it.
    side = max(width, height) // (2 * LONGEST + 1) * 2 + 1
    widened = cv2.dilate(probabilities, np.ones((side, side), np.uint8))
    return np.asarray(cv2.resize(widened, fit_size(width, height, LONGEST), interpolation=cv2.INTER_AREA), np.float32)


def _seeds(ridges: Ridges, probabilities: Probabilities) -> Ints:
    """Return the points from which a track may start, those first whose ridge is crisp and runs straight on."""
    along = ridges.points[:, None] + ridges.directions[:, None] * np.linspace(-40, 40, 11)[:, None]
    clearness = np.sqrt(values_at(probabilities, along).mean(axis=1) * ridges.contrasts)
    return np.argsort(-clearness, kind="stable")[: np.count_nonzero(clearness > _WEAKEST)]


def _pieces(ridges: Ridges, track: Ints) -> list[Ints]:
    """Return a track without its weak ends, cut where the cable is out of sight for too long. Crumbs are dropped."""
    steps = np.hypot(*np.diff(ridges.points[track], axis=0, prepend=ridges.points[track[:1]]).T)
    # A stretch is weak if it has under half of the track's usual probability.
    cost = float(np.median(ridges.heights[track])) / 2
    gains = np.cumsum(ridges.heights[track] * ridges.lengths[track] - cost * steps).tolist()
    pieces, first, last = [], 0, 0
    for index, gain in enumerate(gains):
        if gain >= gains[last]:
            last = index
        elif gain < max(gains[first], gains[last] - cost * _WIDEST_GAP):
            pieces.append(track[first : last + 1])
            first = last = index
    return [piece for piece in (*pieces, track[first : last + 1]) if len(piece) >= 8]


def _course(points: Floats, frame: Floats) -> Floats:
    """Return close points on the smooth curve through a track. An end that is near the frame goes on to it."""
    axes = axes_of(points[-1] - points[0])
    along, across = (points @ axes).T
    steps = np.linspace(along.min(), along.max(), 121)
    course = np.column_stack([steps, Polynomial.fit(along, across, 3)(steps)]) @ axes.T
    for end, inner in ((0, 1), (-1, -2)):
        outward = axes_of(course[end] - course[inner])[:, 0]
        room = np.where(outward > 0, frame - course[end], course[end])
        to_frame = (room / (np.abs(outward) + 1e-9)).min()
        if 0 < to_frame < min(np.ptp(along) / 5, _WIDEST_GAP):
            course[end] += outward * to_frame
    return np.asarray(course.clip(0, frame))


def _under(ridges: Ridges, course: Floats, width: float) -> Chosen:
    """Return which ridge points belong to the cable of that course and width."""
    axes = axes_of(course[-1] - course[0])
    (along, across), own = (ridges.points @ axes).T, (course @ axes).T
    return np.asarray(np.abs(across - np.interp(along, own[0], own[1], np.inf, np.inf)) < 2 * SCATTER + width / 2)


def _few(course: Floats) -> Floats:
    """Return the fewest evenly spaced points of a course that stay close to it."""
    line = shapely.LineString(course)
    for count in range(2, _MOST_POINTS + 1):
        points = shapely.get_coordinates(line.interpolate(np.linspace(0, 1, count), normalized=True))
        # Two points say that the cable is straight, so they must be closer than those that show its sag.
        allowed = _STRAY / 2 if count == 2 else _STRAY
        if shapely.distance(shapely.points(course), shapely.LineString(points)).max() <= allowed:
            break
    return np.asarray(points)


def _joined(strokes: list[Detection]) -> list[Detection]:
    """Return the strokes, with those made one that meet at a slight kink, as a cable does at a clamp."""
    strokes = list(strokes)
    while len(strokes) > 1:
        # Each stroke comes twice, so that either of its ends is the last.
        ways = [shapely.get_coordinates(each.geometry)[::step] for each in strokes for step in (1, -1)]
        ends, axes = np.array([way[-1] for way in ways]), np.array([axes_of(way[-1] - way[-2]) for way in ways])
        ahead, aside = ((ends - ends[:, None]) @ axes).transpose(2, 0, 1)
        aside = np.minimum(np.abs(aside), np.abs(aside.T))
        facing = np.triu(axes[..., 0] @ axes[..., 0].T < -_KINK)
        meet = facing & (ahead > -4 * _ASIDE) & (ahead < _WIDEST_GAP) & (aside < _ASIDE)
        meet[::2, 1::2] &= ~np.eye(len(strokes), dtype=bool)
        if not meet.any():
            break
        first, second = divmod(int(np.where(meet, aside, np.inf).argmin()), len(ways))
        line = shapely.LineString([*ways[first][:-1], (ends[first] + ends[second]) / 2, *ways[second][-2::-1]])
        one, other = strokes[first // 2], strokes.pop(second // 2)
        score = np.average([one.score, other.score], weights=[one.geometry.length, other.geometry.length])
        strokes[first // 2] = replace(one, score=float(score), geometry=line.simplify(_STRAY / 2))
    return strokes
