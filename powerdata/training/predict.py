"""The `predict` command: overlays and pre-labels for new photos, and the model as ONNX."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import torch

from powerdata.errors import Finding, PowerdataError, Unreadable, UsageError
from powerdata.files import (
    OUTPUT_MARK,
    PathLike,
    as_text,
    is_empty_folder,
    on_disk,
    read_stored,
    relative,
    write_stored,
)
from powerdata.formats.discover import photos_under
from powerdata.formats.labelme_writer import labelme_bytes
from powerdata.photos import decode, encode
from powerdata.pipeline.dataset import absolute, find_dataset, open_dataset
from powerdata.progress import counted, notify, track
from powerdata.shots import digest
from powerdata.training.onnx_export import export_onnx
from powerdata.training.outputs import PICTURE_SIDE, add_output, shapes_of, write_output
from powerdata.training.predictor import Predictor, load_predictor
from powerdata.training.run import WEIGHTS
from powerdata.viewers.overlay import overlay

FORMAT_VERSION = 1
RECORD = "predictions.json"
COCO_INDEX = "images.json"
OUTLINE_TOLERANCE = 1.0
"""How far a pre-label may stray from the mask's staircase of pixels, so that a person can drag its few vertices."""


class Predictions(msgspec.Struct, kw_only=True):
    """The record by which a folder is known to be the output of `predict`."""

    format_version: int = FORMAT_VERSION
    model: str
    fingerprint: str
    """Of the dataset that the model was trained on."""
    weights: str
    """A digest of the weights, so that one folder never mixes two models."""
    labels: str = "model-labelled"


class Predicted(msgspec.Struct):
    output: Path | None = None
    photos: int = 0
    objects: int = 0
    labels_kept: int = 0
    """How many photos had a label file in the output already. Those files are left as they are."""
    onnx: Path | None = None


class PhotosSkipped(PowerdataError):
    """Some photos could not be read. The others were predicted."""

    def __init__(self, findings: Sequence[Finding], done: Predicted) -> None:
        self.findings = findings
        closing = (
            f"{counted(len(findings), 'photo')} could not be read. The other {done.photos:,} are in {done.output}."
        )
        super().__init__("\n\n".join([*map(str, findings), closing]))


def predict(
    run: PathLike,
    *paths: PathLike,
    output: PathLike | None = None,
    onnx: PathLike | None = None,
    device: str | None = None,
) -> Predicted:
    """Predict on photos and folders of photos. For a dataset, those are its sources' unlabelled photos."""
    if not paths and onnx is None:
        raise UsageError("name the photos to predict on, or a file to export to with --onnx.")
    predictor = load_predictor(run, device)
    result = Predicted()
    folder = Path("predictions" if output is None else output)
    photos = _named(_photos(paths), folder / "labels")
    weights = digest(Path(run, WEIGHTS).read_bytes())
    record = Predictions(model=predictor.run.settings.model, fingerprint=predictor.run.fingerprint, weights=weights)
    if photos:
        _require_ours(folder, record)
    if onnx is not None:
        result.onnx = export_onnx(predictor, Path(onnx))
    if photos:
        result.output = folder
        folder.mkdir(parents=True, exist_ok=True)
        write_stored(folder / RECORD, record)
        (folder / OUTPUT_MARK).touch()
        if findings := _predict_all(predictor, photos, folder, result):
            raise PhotosSkipped(findings, result)
    return result


def _photos(paths: Sequence[PathLike]) -> list[tuple[str, Path]]:
    found: list[tuple[str, Path]] = []
    for path in paths:
        if Path(path).is_dir() and (root := find_dataset(path)):
            found += photos_under(*(unlabelled := open_dataset(root).unlabelled))
            if not unlabelled:
                raise PowerdataError(
                    f"{path}: this dataset's sources hold no unlabelled photo.\nName a folder of photos."
                )
        elif not (own := photos_under(path)):
            raise PowerdataError(f"{path}: there is no photo in it.\nName a photo, or a folder of photos.")
        else:
            found += own
    return found


def _named(found: list[tuple[str, Path]], labels: Path) -> dict[str, Path]:
    """Give each photo a name that no other has, in this call or an earlier one, even on a disk that ignores case."""
    named: dict[str, Path] = {}
    taken: set[str] = set()
    for photo, name in {photo: name for name, photo in found}.items():
        free, number = name, 1
        while free.casefold() in taken or _labels_another(labels / on_disk(f"{free}.json"), photo):
            number += 1
            free = f"{name}-{number}"
        taken.add(free.casefold())
        named[free] = photo
    return named


def _labels_another(label: Path, photo: Path) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        return not photo.samefile(label.parent / on_disk(json.loads(label.read_bytes())["imagePath"]))
    return False


def _way(folder: Path, photo: Path) -> str:
    return as_text(relative(absolute(photo), absolute(folder)))


def _require_ours(folder: Path, record: Predictions) -> None:
    if (folder / RECORD).is_file():
        if read_stored(folder / RECORD, Predictions, FORMAT_VERSION) != record:
            raise PowerdataError(
                f"{folder}: it holds another model's predictions.\nName another folder with -o. Nothing was changed."
            )
    elif folder.exists() and not is_empty_folder(folder):
        raise PowerdataError(
            f"{folder}: it is not empty, and not the output of `predict`.\n"
            "Name another folder with -o. Nothing was changed."
        )


@torch.no_grad()
def _predict_all(predictor: Predictor, photos: dict[str, Path], folder: Path, result: Predicted) -> list[Finding]:
    findings, own, calls = [], folder, 1
    # COCO results cover one call, so a later call puts its own beside the earlier ones.
    while (own / COCO_INDEX).exists():
        calls += 1
        own = folder / f"results-{calls}"
    if own != folder:
        own.mkdir(exist_ok=True)
        notify(f"{folder} has COCO results already, so the new ones go to {own}.")
    with predictor.task.outputs(predictor, own) as detect:
        for name, photo in track(photos.items(), "Predicting", len(photos)):
            try:
                pixels = decode(photo.read_bytes())
            except Unreadable as error:
                findings.append(error.at(as_text(photo)))
                continue
            detections = detect(name, pixels, _way(own, photo))
            picture = overlay(pixels, shapes_of(detections), predictor.classes, max_side=PICTURE_SIDE)
            add_output(folder / "overlays", f"{name}.jpg", encode(picture))
            label = folder / "labels" / on_disk(f"{name}.json")
            if label.exists():
                result.labels_kept += 1
            else:
                shapes, scores = shapes_of(detections, OUTLINE_TOLERANCE), [each.score for each in detections]
                height, width = pixels.shape[:2]
                way = _way(label.parent, photo)
                content = labelme_bytes(shapes, way, width, height, unreviewed=True, scores=scores)
                write_output(folder / "labels", f"{name}.json", content)
            result.photos += 1
            result.objects += len(detections)
    return findings
