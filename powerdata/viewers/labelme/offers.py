"""The corrections of `validate` as flagged strokes in a draft. None leaves the draft unless a person accepts it.

Labelme keeps the keys that it does not know, so an offer and the label that it would replace are known again by those.
"""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
import shapely

from powerdata.formats.labelme.marks import BY_MODEL, MODEL_KEY, model_mark
from powerdata.formats.labelme.reading import read_labelme
from powerdata.formats.labelme.writing import labelme_parts
from powerdata.geometry.repair import join_polygons, polygons_in, stroke
from powerdata.metrics.ribbons import Ribbon, ribbons_of
from powerdata.metrics.types import Doubt, DoubtKind
from powerdata.shots import Shot, digest_of
from powerdata.sources.options import PLAIN_WIDTH
from powerdata.viewers.labelme.files import Json
from powerdata.viewers.labelme.no_cable import CLICK_ERROR, hand_on

FLAG = "suggested"
SUFFIXES: dict[DoubtKind, str] = {
    "missing": " (add?)",
    "shifted": " (move here?)",
    "short": " (lengthen?)",
    "wide": " (narrow?)",
    "narrow": " (widen?)",
    "spurious": " (remove?)",
}
HOW = f"Untick `{FLAG}` to accept this, or delete it."

_OFFER_KEY, _REPLACED_KEY = "powerdataOffer", "powerdataReplacedBy"


class Offers(msgspec.Struct):
    """What a draft offers."""

    photo: str
    """The photo's digest."""
    doubts: list[Doubt]
    as_strokes: bool
    """The dataset fits its strokes. One that draws them all alike gets polygons of the cable's width."""
    shown: list[str] = []
    """A digest of each of the draft's other shapes, as it was at first."""
    ticked: list[str] = []
    """The file's flags that were ticked at first."""

    def is_all(self, document: Json) -> bool:
        """Has a person changed nothing in a settled draft but these offers?"""
        return (digests_of(document["shapes"]), ticked_in(document)) == (self.shown, self.ticked)


def with_offers(shapes: list[Json], shot: Shot, doubts: Sequence[Doubt], classes: Mapping[str, str]) -> list[Json]:
    """Return a shot's upright Labelme shapes with a stroke for each doubt. `classes` gives the class of each label."""
    shapes, offers = [dict(shape) for shape in shapes], []
    areas = {n: _area(shape, shot) for n, shape in enumerate(shapes) if shape["label"] in classes}
    for doubt in doubts:
        label = doubt.label
        own = {n: area for n, area in areas.items() if classes[shapes[n]["label"]] == doubt.label}
        if doubt.drawn and own:
            drawn = stroke(doubt.drawn, doubt.drawn_width)
            old = shapes[max(own, key=lambda n: (own[n] & drawn).area / (own[n] | drawn).area)]
            old[_REPLACED_KEY], label = [*old.get(_REPLACED_KEY, ()), _key(doubt)], old["label"]
        offers.append(
            {
                "label": label + SUFFIXES[doubt.kind],
                "points": _points(doubt),
                "group_id": None,
                "description": f"{doubt.reason} {HOW}",
                "shape_type": "linestrip",
                "flags": {FLAG: True},
                _OFFER_KEY: _key(doubt),
            }
        )
    return shapes + offers


def digests_of(shapes: Sequence[Json]) -> list[str]:
    """Return a digest of what a person can change in each shape. Saving alone changes none."""
    return [
        digest_of(
            *(shape.get(key) or None for key in ("label", "shape_type", "description")),
            shape.get("group_id"),
            np.round(np.array(shape["points"], float), 3).tolist(),
            ticked_in(shape),
        )
        for shape in shapes
    ]


def ticked_in(owner: Json) -> list[str]:
    return sorted(name for name, ticked in (owner.get("flags") or {}).items() if ticked)


def settled(shapes: list[Json], offers: Offers | None) -> tuple[list[Json], list[Doubt]]:
    """Return a saved draft's shapes with the accepted offers carried out and the others gone, and those deleted."""
    kept = [shape | {"label": _plain(shape["label"])} for shape in shapes if _OFFER_KEY not in shape]
    dismissed, doubts = [], offers.doubts if offers else []
    by_hand = [shape for shape, mark in zip(kept, digests_of(kept), strict=True) if offers and mark not in offers.shown]
    for doubt in doubts:
        own = [shape for shape in shapes if shape.get(_OFFER_KEY) == _key(doubt)]
        accepted = [s for s in own if (s.get("flags") or {}).get(FLAG) is False or s["label"] == _plain(s["label"])]
        if not own:
            dismissed.append(doubt)
        elif accepted:
            new = [_label(shape, doubt, bool(offers and offers.as_strokes)) for shape in accepted if doubt.correction]
            kept = _carried_out(kept, doubt, new, by_hand)
    return [_without(shape, _REPLACED_KEY) for shape in kept], dismissed


def _carried_out(shapes: list[Json], doubt: Doubt, new: list[Json], by_hand: Sequence[Json]) -> list[Json]:
    """Return the shapes with `new` in place of the label in doubt. What a person drew there themselves comes first."""
    kept = []
    for shape in shapes:
        if _key(doubt) not in shape.get(_REPLACED_KEY, ()):
            kept.append(shape)
            continue
        rest = _other_cables(shape, doubt) if shape["shape_type"] not in ("line", "linestrip") else []
        for each in new:
            each["group_id"] = None if rest else shape.get("group_id")
            hand_on(shape, each)
        kept += rest
    theirs = [_area(shape).buffer(CLICK_ERROR) for shape in by_hand if shape in kept and _is_thin(shape)]
    if doubt.correction:
        line = shapely.LineString(doubt.correction)
        new = new[:0] if any((line & area).length > 0.8 * line.length for area in theirs) else new
    for each in new:
        each["description"] = ", ".join(filter(None, [BY_MODEL * (MODEL_KEY in each), each["description"]]))
    return kept + new


def _other_cables(shape: Json, doubt: Doubt) -> list[Json]:
    """Return what is left of a label without the cable in doubt. A piece of a mask may hold several cables."""
    area, drawn = _area(shape), Ribbon(np.array(doubt.drawn), doubt.drawn_width)
    others = [each for each in ribbons_of(area) if np.median(each.beside(drawn).gaps) > drawn.width / 2]
    if not others and (area - shapely.LineString(drawn.line).buffer(1.5 * drawn.width + 3)).area < drawn.width**2:
        return []
    spared = shapely.union_all([stroke(each.line, each.width + 1) for each in others])
    cut = shapely.LineString(drawn.line).buffer(0.75 * drawn.width + 1.5).difference(spared or shapely.Polygon())
    near = cut.buffer(drawn.width + 2)
    parts = [part for part in polygons_in(area - cut) if not near.contains(part) or part.intersects(spared)]
    outlines = labelme_parts(join_polygons(parts)) if parts else []
    return [shape | {"shape_type": kind, "points": points, "mask": None} for kind, points in outlines]


def _label(offer: Json, doubt: Doubt, as_stroke: bool) -> Json:
    """Return an accepted offer as a label. It is a model's unless its points were changed."""
    words = (offer.get("description") or "").replace(doubt.reason, "").replace(HOW, "").strip()
    flags = _without(offer.get("flags") or {}, FLAG)
    label = _without(offer, _OFFER_KEY)
    label.update(label=_plain(offer["label"]), flags=flags, description=words)
    if not as_stroke and (outlines := labelme_parts(stroke(label["points"], doubt.width))):
        label["shape_type"], label["points"] = outlines[0]
    unchanged = model_mark("", offer["points"]) == model_mark("", _points(doubt))
    return label | ({MODEL_KEY: model_mark(label["label"], label["points"])} if unchanged else {})


def _area(shape: Json, shot: Shot | None = None) -> shapely.Geometry:
    """Return what a Labelme shape covers. A stroke of the `shot` covers what it was fitted to."""
    for each in shot.strokes if shot else ():
        if each.outline and model_mark("", each.points().tolist()) == model_mark("", shape["points"]):
            return shapely.from_wkb(each.outline)
    (entry,) = read_labelme({"shapes": [shape | {"label": "any"}]}, PLAIN_WIDTH).entries
    return shapely.from_wkb(entry.shapes[0].wkb) if entry.shapes else shapely.Polygon()


def _is_thin(shape: Json) -> bool:
    return bool(ribbons_of(_area(shape)))


def _points(doubt: Doubt) -> list[list[float]]:
    return [list(point) for point in doubt.correction or doubt.drawn]


def _key(doubt: Doubt) -> str:
    return digest_of(doubt)[:16]


def _plain(label: str) -> str:
    return next((label.removesuffix(suffix) for suffix in SUFFIXES.values() if label.endswith(suffix)), label)


def _without(content: Json, key: str) -> Json:
    return {name: value for name, value in content.items() if name != key}
