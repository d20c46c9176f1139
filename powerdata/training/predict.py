"""The `predict` command: overlays and pre-labels for new photos, and the model as ONNX."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import torch

from powerdata.errors import Finding, PowerdataError, Unreadable, UsageError
from powerdata.files import OUTPUT_MARK, PathLike, as_text, on_disk, read_stored, relative, write_stored
from powerdata.formats.discover import photos_under
from powerdata.formats.labelme_writer import labelme_bytes
from powerdata.photos import decode, encode
from powerdata.pipeline.dataset import absolute, find_dataset, open_dataset
from powerdata.progress import counted, track
from powerdata.training.onnx_export import export_onnx
from powerdata.training.outputs import PICTURE_SIDE, shapes_of, write_output
from powerdata.training.predictor import Predictor, load_predictor
from powerdata.viewers.overlay import overlay

FORMAT_VERSION = 1
RECORD = "predictions.json"
OUTLINE_TOLERANCE = 1.0
"""How far a pre-label may stray from the mask's staircase of pixels, so that a person can drag its few vertices."""


class Predictions(msgspec.Struct, kw_only=True):
    """The record by which a folder is known to be the output of `predict`."""

    format_version: int = FORMAT_VERSION
    model: str
    fingerprint: str
    """Of the dataset that the model was trained on."""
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
    photos = _photos(paths)
    folder = Path("predictions" if output is None else output)
    if photos:
        _require_ours(folder)
    if onnx is not None:
        result.onnx = export_onnx(predictor, Path(onnx))
    if photos:
        result.output = folder
        if findings := _predict_all(predictor, photos, folder, result):
            raise PhotosSkipped(findings, result)
    return result


def _photos(paths: Sequence[PathLike]) -> dict[str, Path]:
    """Return each photo under a name that no other has, even on a disk that ignores case."""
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
    named: dict[str, Path] = {}
    taken: set[str] = set()
    for photo, name in {photo: name for name, photo in found}.items():
        free, number = name, 1
        while free.casefold() in taken:
            number += 1
            free = f"{name}-{number}"
        taken.add(free.casefold())
        named[free] = photo
    return named


def _way(folder: Path, photo: Path) -> str:
    return as_text(relative(absolute(photo), absolute(folder)))


def _require_ours(folder: Path) -> None:
    if (folder / RECORD).is_file():
        read_stored(folder / RECORD, Predictions, FORMAT_VERSION)
    elif folder.is_file() or any(folder.glob("*")):
        raise PowerdataError(
            f"{folder}: it is not empty, and not the output of `predict`.\n"
            "Name another folder with -o. Nothing was changed."
        )


@torch.no_grad()
def _predict_all(predictor: Predictor, photos: dict[str, Path], folder: Path, result: Predicted) -> list[Finding]:
    folder.mkdir(parents=True, exist_ok=True)
    write_stored(
        folder / RECORD, Predictions(model=predictor.run.settings.model, fingerprint=predictor.run.fingerprint)
    )
    (folder / OUTPUT_MARK).touch()
    findings = []
    with predictor.task.outputs(predictor, folder) as detect:
        for name, photo in track(photos.items(), "Predicting", len(photos)):
            try:
                pixels = decode(photo.read_bytes())
            except Unreadable as error:
                findings.append(error.at(as_text(photo)))
                continue
            detections = detect(name, pixels, _way(folder, photo))
            picture = overlay(pixels, shapes_of(detections), predictor.classes, max_side=PICTURE_SIDE)
            write_output(folder / "overlays", f"{name}.jpg", encode(picture))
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
