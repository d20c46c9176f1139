"""Box and mask AP, from pycocotools."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pycocotools.mask
from numpy.typing import NDArray
from pycocotools.cocoeval import COCOeval

from powerdata.geometry.raster import Rle, rings_of, rle_of
from powerdata.metrics.types import Box, Instance, Scores
from powerdata.shots import Detection, Floats

Record = dict[str, Any]
Tally = dict[tuple[str, str], list[Record | None]]
"""By kind and class, for each size of object: which detections of one shot are right, without their masks."""
KINDS = {"box": "bbox", "mask": "segm"}
"""Our name for each kind of result, and pycocotools'."""

_AT = {"": slice(None), "50": slice(0, 1), "75": slice(5, 6)}
_MOST = 100
_SIZES = ("small", "medium", "large")


class Label(NamedTuple):
    """One labelled object or crowd. Without a `name` it is a region to ignore."""

    name: str | None
    rings: list[list[float]]
    crowd: bool = False


class Compared(NamedTuple):
    """What is labelled in one shot and what the model found there, both on a frame of `width` x `height`."""

    shot: str
    width: int
    height: int
    labels: list[Label]
    detections: list[Detection]

    def instances(self) -> tuple[list[Instance], list[Instance]]:
        """Return the labels and the detections, drawn."""
        frame = self.height, self.width
        labels = [Instance(label.name, rle_of(label.rings, *frame), crowd=label.crowd) for label in self.labels]
        return labels, instances_of(self.detections, *frame)


def instances_of(detections: Sequence[Detection], height: int, width: int) -> list[Instance]:
    """Return a model's detections as they are drawn in an image of that size."""
    found = []
    for each in detections:
        x1, y1, x2, y2 = each.box or each.geometry.bounds
        box = round(x1, 2), round(y1, 2), round(x2 - x1, 2), round(y2 - y1, 2)
        mask = None if each.geometry.is_empty else rle_of(rings_of(each.geometry), height, width)
        found.append(Instance(each.label, mask, box, each.score, each.mask_score))
    return found


def box_of(instance: Instance) -> Box:
    x, y, width, height = instance.box or pycocotools.mask.toBbox(instance.mask).tolist()
    return x, y, width, height


def ious_of(rows: Sequence[Rle], columns: Sequence[Rle], crowd: bool = False) -> Floats:
    """Compare masks or boxes. Under `crowd`, give the share of each of `rows` that lies in each of `columns`."""
    ious = pycocotools.mask.iou(list(rows), list(columns), [crowd] * len(columns))
    return np.reshape(ious, (len(rows), len(columns)))


def results(found: Sequence[Instance], image_id: int, classes: Sequence[str], kind: str) -> list[Record]:
    """Return one image's objects in COCO's results format, as boxes or as masks, each with its own score."""
    records = []
    for each in found:
        record: Record = {"image_id": image_id, "category_id": classes.index(each.label) + 1}
        if kind == "box":
            records.append(record | {"bbox": list(box_of(each)), "score": each.score})
        elif each.mask:
            mask = {"size": list(each.mask["size"]), "counts": each.mask["counts"].decode()}
            score = each.score if each.mask_score is None else each.mask_score
            records.append(record | {"segmentation": mask, "score": score})
    return records


def categories(classes: Sequence[str]) -> list[Record]:
    """Return COCO categories for class names, numbered from 1."""
    return [{"id": number, "name": name} for number, name in enumerate(classes, 1)]


def tally(labels: Sequence[Instance], found: Sequence[Instance], classes: Sequence[str]) -> Tally:
    """Match one shot's objects as COCOeval does, and return what `average_precision` needs of that."""
    tallied: Tally = {}
    for kind in KINDS:
        # `COCOeval.evaluate` prints, which no thread can hide by itself, and wants all shots' masks at once.
        evaluation = COCOeval(iouType=KINDS[kind])
        for number, record in enumerate(results(found, 0, classes, kind), 1):
            evaluation._dts[0, record["category_id"]].append(record | {"id": number, "area": _area(record)})
        for number, name in enumerate(classes, 1):
            evaluation._gts[0, number] = _targets(labels, name)
            evaluation.ious = {(0, number): evaluation.computeIoU(0, number)}
            tallied[kind, name] = _by_size(evaluation, number)
    return tallied


def _by_size(evaluation: COCOeval, number: int) -> list[Record | None]:
    """Match one class for each size of object. A size that takes in all the objects, or none, needs no matching."""
    areas = [each["area"] for each in (*evaluation._gts[0, number], *evaluation._dts[0, number])]
    sizes = [(tuple(low <= area <= high for area in areas), [low, high]) for low, high in evaluation.params.areaRng]
    distinct = {taken: size for taken, size in sizes if any(taken)}
    matches = {taken: _brief(evaluation.evaluateImg(0, number, size, _MOST)) for taken, size in distinct.items()}
    return [matches.get(taken) for taken, _ in sizes]


def average_precision(shots: Sequence[Tally], classes: Sequence[str]) -> tuple[Scores, dict[str, Scores]]:
    """Return box and mask AP over all `classes`, and those of each class by its name."""
    overall: Scores = {}
    per_class: dict[str, Scores] = {name: {} for name in classes}
    for kind, theirs in KINDS.items():
        evaluation = COCOeval(iouType=theirs)
        evaluation._paramsEval = settings = evaluation.params
        settings.imgIds, settings.catIds, settings.maxDets = [*range(len(shots))], [*range(len(classes))], [_MOST]
        evaluation.evalImgs = [
            shot[kind, name][size] for name in classes for size in range(len(settings.areaRng)) for shot in shots
        ]
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation.accumulate()
        precision = evaluation.eval["precision"][..., -1]
        overall |= _summary(precision, kind)
        for index, name in enumerate(classes):
            per_class[name] |= _summary(precision[:, :, index], kind)
    return overall, per_class


def _targets(labels: Sequence[Instance], name: str) -> list[Record]:
    # pycocotools lets a crowd excuse detections of its own class only, so an ignored region is one in every class.
    own = [(label, int(label.crowd or label.label is None)) for label in labels if label.label in (name, None)]
    records = [{"segmentation": each.mask, "bbox": list(box_of(each)), "iscrowd": it, "ignore": it} for each, it in own]
    return [record | {"id": number, "area": _area(record)} for number, record in enumerate(records, 1)]


def _brief(matches: Record) -> Record:
    kept = {key: np.asarray(matches[key], bool) for key in ("dtMatches", "dtIgnore", "gtIgnore")}
    return kept | {"dtScores": np.array(matches["dtScores"])}


def _area(record: Record) -> float:
    mask = record.get("segmentation")
    return float(pycocotools.mask.area(mask) if mask else record["bbox"][2] * record["bbox"][3])


def _summary(precision: NDArray[np.float64], kind: str) -> Scores:
    """`precision` has IoU thresholds on its first axis, object sizes on its last, and -1 where there is no object."""
    parts = {name: precision[thresholds, ..., 0] for name, thresholds in _AT.items()}
    parts |= {f"_{size}": precision[..., index] for index, size in enumerate(_SIZES, 1)}
    known = {f"{kind}_ap{name}": part[part >= 0] for name, part in parts.items()}
    # pycocotools adds a hair to every denominator, which would keep a perfect score below 1.
    return {name: round(float(part.mean()), 12) if part.size else None for name, part in known.items()}
