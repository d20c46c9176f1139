"""A dataset as FiftyOne samples, with its fields and saved views. Only the App's process imports this."""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, get_args

import fiftyone as fo
import numpy as np
import shapely

from powerdata.curate.issues import duplicate_sets
from powerdata.errors import Finding
from powerdata.files import as_text
from powerdata.geometry.graph import grouped
from powerdata.geometry.raster import Rings, rings_of
from powerdata.metrics.types import Doubt, DoubtKind
from powerdata.shots import Shot, Window
from powerdata.store.dataset import Dataset
from powerdata.store.source_dataset import SourceDataset
from powerdata.store.suspects import read_doubts, read_suspects, shortlist, spot_of
from powerdata.store.waiting import Waiting
from powerdata.viewers.fiftyone.attributes import AttributeFields
from powerdata.viewers.fiftyone.documents import Fields, embedded, insert
from powerdata.viewers.fiftyone.media import Media, Paths
from powerdata.viewers.fiftyone.tags import TAGS
from powerdata.viewers.overlay import BY_MODEL, NO_CABLE, hex_colour, hex_colour_of

Objects = Iterable[tuple[str, Rings, int, Fields]]
"""The label, the rings, `iscrowd` and the attributes' fields of each object in a picture."""

_FACTS = {
    "shot": fo.StringField,
    "status": fo.StringField,
    "split": fo.StringField,
    "fold": fo.IntField,
    "group": fo.StringField,
    "augmented": fo.BooleanField,
    "duplicate_of": fo.StringField,
    "suspect_rank": fo.IntField,
    "suspect_kind": fo.StringField,
    "no_cable": fo.IntField,
    "license": fo.StringField,
}
# The App draws the first on top.
_LABELS = {
    "suspect_cables": fo.Polylines,
    "by_model": fo.Polylines,
    "strokes": fo.Polylines,
    "polygons": fo.Polylines,
    "pre_labels": fo.Polylines,
    "mask": fo.Segmentation,
    "suspect_region": fo.Detection,
}
# Red and orange are kept for verdicts.
_POOL = ["#3a6ea5", "#2a9d8f", "#7b5ea7", "#5c8d3a", "#6c757d", "#1d8fb8"]
# The App writes labels in white, so a stroke cannot be white as in the report.
_STROKE = "#0060ff"
_SUSPECT = "#b89b00"
_CLOSE_UP, _CLOSE_UP_WIDTHS = 600, 60
"""An opened sample shows this many pixels around its worst cable, or this many of that cable's widths."""


def fill(samples: Any, dataset: Dataset, waiting: Waiting, media: Media, tiles: bool) -> dict[str, str]:
    """Fill an empty FiftyOne dataset, and return the shot of each sample that shows only one, by the sample's id."""
    for name, field in (_FACTS | {"thumbnail": fo.StringField}).items():
        samples.add_sample_field(name, field)
    for name in ("verdict", "findings"):
        samples.add_sample_field(name, fo.ListField, subfield=fo.StringField)
    for name, label in _LABELS.items():
        samples.add_sample_field(name, fo.EmbeddedDocumentField, embedded_doc_type=label)
    samples.add_sample_field("polygons.polylines.ignore", fo.BooleanField)
    for name, field in {"reason": fo.StringField, "rank": fo.IntField}.items():
        samples.add_sample_field(f"suspect_cables.polylines.{name}", field)
    attributes = AttributeFields(dataset.shots.values())
    attributes.declare(samples)

    shots: list[Sequence[str]] = []
    close_ups = []

    def made() -> Iterator[Fields]:
        labelled = _entries(dataset, media, attributes, tiles)
        for shown, fields in chain(labelled, _waiting_entries(dataset, waiting, media)):
            shots.append(shown)
            close_ups.append(fields.pop("close_up", None))
            yield fields | {"verdict": []}

    ids = insert(samples, made())
    # The page opens on these.
    samples.info["close_ups"] = {sample: place for sample, place in zip(ids, close_ups, strict=True) if place}
    _configure(samples, dataset)
    _save_views(samples, dataset, tiles)
    return {sample: shown[0] for sample, shown in zip(ids, shots, strict=True) if len(shown) == 1}


def _entries(
    dataset: Dataset, media: Media, attributes: AttributeFields, tiles: bool
) -> Iterator[tuple[Sequence[str], Fields]]:
    """Yield the ids of the shots that each sample shows, with its fields. A shot without tiles is shown whole."""
    facts, regions = _shot_facts(dataset)
    doubts = _doubts(dataset, regions)
    whole = dict(dataset.shots)
    if tiles:
        coco = dataset.coco()
        names = {category.id: category.name for category in coco.categories}
        annotations, licences = coco.by_image(), {each["id"]: each["name"] for each in coco.licenses}
        for image in sorted(coco.images, key=lambda image: image.augmented):
            shots = sorted(set(image.shots))
            objects: Objects = (
                (names[each.category_id], each.segmentation, each.iscrowd, attributes.of(each.attributes))
                for each in annotations[image.id]
            )
            fields = _picture(media.add_image(image), objects, image.width, image.height, image.augmented)
            if len(shots) > 1:
                fields["license"] = licences.get(image.license)
                yield shots, fields | {"shot": " + ".join(shots), "split": "train", "status": "ok"}
                continue
            whole.pop(shots[0], None)
            fields |= _origins(dataset.shots[shots[0]], image.window) if image.window else {}
            fields |= _cables(doubts[shots[0]], image.window) if image.window and shots[0] in doubts else {}
            yield shots, fields | facts[shots[0]] | _region(regions.get(shots[0]), image.window)
    for name, shot in sorted(whole.items()):
        size, pairs = (shot.photo.width, shot.photo.height), zip(shot.shapes, shot.geometries(), strict=True)
        objects = (
            (shape.label, rings_of(geometry), shape.crowd, attributes.of(shot.attributes_of(position)))
            for position, (shape, geometry) in enumerate(pairs)
        )
        fields = _picture(media.add_shot(shot), objects, *size, augmented=False) | _origins(shot, (0, 0, *size))
        fields |= _cables(doubts[name], (0, 0, *size)) if name in doubts else {}
        yield [name], fields | facts[name] | _region(regions.get(name), (0, 0, *size))


def _waiting_entries(dataset: Dataset, waiting: Waiting, media: Media) -> Iterator[tuple[Sequence[str], Fields]]:
    """Yield the same for each photo that waits for labels."""
    findings = _findings(dataset, waiting.shots, waiting.findings)
    for shot in waiting.shots:
        size = shot.photo.width, shot.photo.height
        fields = _picture(media.add_shot(shot, labelled=False), [], *size, augmented=False)
        fields |= {"shot": shot.id, "status": "unlabelled", "findings": findings[shot.id], "polygons": None}
        if shot.annotation_path:
            fields["pre_labels"] = _model_outlines(shot, (0, 0, *size))
        yield [shot.id], fields


def _origins(shot: Shot, window: Window) -> Fields:
    """Return the fields that show, in a window of a shot, the strokes as they were drawn and what a model drew."""
    strokes = [(stroke.fit or "not fitted", shapely.from_wkb(stroke.line)) for stroke in shot.strokes]
    return {"strokes": _lines(strokes, window), "by_model": _model_outlines(shot, window)}


def _model_outlines(shot: Shot, window: Window) -> Any:
    shapes = [shot.shapes[index] for index in shot.by_model]
    return _lines([(shape.label, shapely.from_wkb(shape.wkb).boundary) for shape in shapes], window)


def _lines(labelled: Iterable[tuple[str, shapely.Geometry]], window: Window) -> Any:
    """Return the parts of labelled lines that lie in a window, as polylines."""
    x, y, width, height = window
    polylines = []
    for label, line in labelled:
        parts = shapely.get_parts(line.intersection(shapely.box(x, y, x + width, y + height)))
        if points := [((shapely.get_coordinates(p) - (x, y)) / (width, height)).tolist() for p in parts if p.length]:
            polylines.append(embedded(fo.Polyline, label=label, points=points, closed=False, filled=False))
    return embedded(fo.Polylines, polylines=polylines)


def _picture(paths: Paths, objects: Objects, width: int, height: int, augmented: bool) -> Fields:
    """Return the fields that show one picture with its labels."""
    path, thumbnail, mask = paths
    polylines = [
        embedded(
            fo.Polyline,
            label=label,
            points=[(np.reshape(ring, (-1, 2)) / (width, height)).tolist() for ring in rings],
            closed=True,
            filled=True,
            ignore=bool(crowd),
            **attributes,
        )
        for label, rings, crowd, attributes in objects
    ]
    return {
        "filepath": path,
        "thumbnail": thumbnail,
        "metadata": embedded(fo.ImageMetadata, width=width, height=height),
        "polygons": embedded(fo.Polylines, polylines=polylines),
        "mask": embedded(fo.Segmentation, mask_path=mask) if mask else None,
        "augmented": augmented,
    }


def _region(box: Sequence[int] | None, window: Sequence[int] | None) -> Fields:
    """Return the part of a suspect's region that lies in a window of its shot."""
    if box is None or window is None:
        return {}
    corners = np.clip((np.cumsum(np.reshape(box, (2, 2)), axis=0) - window[:2]) / window[2:], 0, 1)
    size = corners[1] - corners[0]
    if not size.all():
        return {}
    return {
        "suspect_region": embedded(fo.Detection, label="suspect", bounding_box=[*corners[0].tolist(), *size.tolist()])
    }


def _doubts(dataset: Dataset, shots: Container[str]) -> dict[str, list[tuple[int, Doubt]]]:
    """Return the doubtful cables of these shots, each with its rank among all."""
    doubts = [] if isinstance(dataset, SourceDataset) else read_doubts(dataset.root, dataset.shots.values())
    return grouped((doubt.shot, (rank, doubt)) for rank, doubt in enumerate(doubts, 1) if doubt.shot in shots)


def _cables(doubts: Iterable[tuple[int, Doubt]], window: Window) -> Fields:
    """Return the doubtful cables in a window of their shot, and the `close_up` of the worst.

    That is its middle and its breadth as shares of the window, and the window's width over its height.
    """
    x, y, width, height = window
    polylines, close_up = [], None
    for rank, doubt in doubts:
        line = shapely.LineString(doubt.points)
        for polyline in _lines([(doubt.kind, line)], window)["polylines"]:
            polylines.append(polyline | {"confidence": doubt.score, "reason": doubt.reason, "rank": rank})
            shown = line & shapely.box(x, y, x + width, y + height)
            spot = shapely.shortest_line(shown, shapely.Point(spot_of(doubt))).coords[0]
            breadth = max(_CLOSE_UP, _CLOSE_UP_WIDTHS * max(doubt.width, doubt.drawn_width))
            close_up = close_up or [(spot[0] - x) / width, (spot[1] - y) / height, breadth / width, width / height]
    return {"suspect_cables": embedded(fo.Polylines, polylines=polylines), "close_up": close_up}


def _shot_facts(dataset: Dataset) -> tuple[dict[str, Fields], dict[str, Sequence[int] | None]]:
    """Return the fields of each shot, and where each suspect is most in doubt."""
    shots = list(dataset.shots.values())
    standing = dataset.verdicts
    findings = _findings(dataset, shots, dataset.findings)
    facts: dict[str, Fields] = {}
    for shot in shots:
        reasons = [verdict.reason for verdict in standing.get(shot.id, []) if verdict.reason]
        facts[shot.id] = {"shot": shot.id, "status": dataset.status[shot.id], "findings": findings[shot.id] + reasons}
        facts[shot.id] |= {"no_cable": len(shot.no_cable), "license": shot.licence and shot.licence.name}
        if assignment := dataset.assignments.get(shot.id):
            facts[shot.id] |= {"split": assignment.split, "fold": assignment.fold or None, "group": assignment.group}
    if isinstance(dataset, SourceDataset):
        return facts, {}
    for copies in duplicate_sets(dataset):
        for name in copies:
            facts[name]["duplicate_of"] = copies[0]
    suspects = shortlist(read_suspects(dataset.root, shots))
    for rank, suspect in enumerate(suspects, 1):
        facts[suspect.shot] |= {"suspect_rank": rank, "suspect_kind": suspect.kind}
    return facts, {suspect.shot: suspect.where for suspect in suspects}


def _findings(dataset: Dataset, shots: Sequence[Shot], findings: Iterable[Finding]) -> dict[str, list[str]]:
    """Return the findings about each shot. One names a shot, or a file under its source, perhaps with a prefix."""
    named: dict[str, set[str]] = {}
    by_photo: dict[str, set[str]] = {}
    for shot in shots:
        by_photo.setdefault(as_text(shot.photo_path).rpartition("/")[2], set()).add(shot.id)
        files = [as_text(path) for path in (shot.annotation_path, shot.photo_path) if path]
        source = dataset.catalog.source_names[shot.source]
        for name in (shot.id, *files, *(f"{source}/{file}" for file in files)):
            named.setdefault(name, set()).add(shot.id)
    found: dict[str, list[str]] = {shot.id: [] for shot in shots}
    for finding in findings:
        about = named.get(finding.file, set())
        if len(about) > 1:
            # A COCO file holds many shots, and its findings name the photo.
            words = set(finding.cause.replace("\\", " ").replace("/", " ").split())
            about = {shot for word in words & by_photo.keys() for shot in by_photo[word] & about}
        for name in about:
            found[name].append(f"{finding.code}: {finding.cause}")
    return found


def _configure(samples: Any, dataset: Dataset) -> None:
    """Set the App's colours, sidebar and the fields that it shows at first."""
    colours = [
        {"value": category.name, "color": hex_colour_of(index, category.ignore)}
        for index, category in enumerate(dataset.classes)
    ]
    fits = {"fitted": _STROKE, "not fitted": _STROKE, "no-cable": hex_colour(NO_CABLE)}
    fit_colours = [{"value": fit, "color": colour} for fit, colour in fits.items()]
    # The App colours by value, so each label that a model gave must be named to be green.
    green = {
        path: [{"value": label, "color": hex_colour(BY_MODEL)} for label in samples.distinct(f"{path}.polylines.label")]
        for path in ("by_model", "pre_labels")
    }
    doubted = [{"value": kind, "color": _SUSPECT} for kind in get_args(DoubtKind)]
    by_label = {**green, "suspect_cables": doubted, "strokes": fit_colours, "polygons": colours}
    in_sidebar = {"suspect_cables": _SUSPECT}
    fields = [
        *(
            {"path": path, "colorByAttribute": "label", "valueColors": own, "fieldColor": in_sidebar.get(path)}
            for path, own in by_label.items()
        ),
        {"path": "mask", "maskTargetsColors": [{"intTarget": 255, "color": "#00ffff"}]},
        {
            "path": "verdict",
            "valueColors": [{"value": "reject", "color": "#d62828"}, {"value": "relabel", "color": "#e07000"}],
        },
    ]
    # The verdict comes before the lists that grow, so that it is in sight on a small screen.
    groups = {"tags": ["tags", "_label_tags"], "review": ["verdict"]}
    groups |= {"labels": list(_LABELS), "dataset": [*_FACTS, "findings"]}
    config = samples.app_config
    config.color_scheme = fo.ColorScheme(color_by="value", color_pool=_POOL, opacity=0.5, fields=fields)
    config.media_fields, config.grid_media_field = ["filepath", "thumbnail"], "thumbnail"
    # Only its status tells an unlabelled photo from one that is labelled as empty.
    place = "status" if isinstance(dataset, SourceDataset) else "split"
    config.active_fields = fo.ActiveFields(paths=[*by_label, "suspect_region", place, "verdict"], exclude=False)
    config.sidebar_groups = [fo.SidebarGroupDocument(name=name, paths=paths) for name, paths in groups.items()]
    config.sidebar_groups.append(fo.SidebarGroupDocument(name="metadata", paths=["metadata.width"], expanded=False))
    samples.mask_targets = {"mask": {255: "line"}}
    samples.save()


def _save_views(samples: Any, dataset: Dataset, tiles: bool) -> None:
    field = fo.ViewField
    used = samples.match(field("status") == "ok")
    views = {name: used.match(field("split") == name) for name in dataset.subsets if name in ("train", "val", "test")}
    views["findings"] = samples.match(field("findings").length() > 0)
    if not isinstance(dataset, SourceDataset):
        views |= {
            "duplicates": samples.exists("duplicate_of").sort_by("duplicate_of"),
            "suspects": samples.exists("suspect_rank").sort_by("suspect_rank"),
            "left out": samples.match(field("status") != "ok"),
            "tagged": samples.match_tags(TAGS),
        }
    if tiles:
        views["augmented"] = samples.match(field("augmented"))
    of_labelling = {
        "suspect cables": samples.match(field("suspect_cables.polylines").length() > 0).sort_by("suspect_rank"),
        "no cable": samples.match(field("no_cable") > 0),
        "by a model": samples.match(field("by_model.polylines").length() > 0),
        "unlabelled": samples.match(field("status") == "unlabelled"),
        "pre-labelled": samples.exists("pre_labels"),
    }
    views |= {name: view for name, view in of_labelling.items() if len(view)}
    for name, view in views.items():
        samples.save_view(name, view)
