"""The `predict` command: overlays and pre-labels for new photos, and the model as ONNX."""

from contextlib import closing
from functools import partial
from pathlib import Path

import msgspec

from powerdata.errors import Finding, FindingsError, PowerdataError, Unreadable, UsageError
from powerdata.files import OUTPUT_MARK, PathLike, add_output, as_text, read_stored, require_own_folder, write_stored
from powerdata.formats.loading import read_bytes
from powerdata.inference.onnx import export_onnx
from powerdata.photos import decode, encode, probe
from powerdata.progress import notify, pluralise, track
from powerdata.shots import digest, shapes_of
from powerdata.sources.discover import photos_under
from powerdata.store.dataset import find_dataset, open_dataset
from powerdata.store.pre_labels import PreLabel, note_pre_labels, way
from powerdata.tasks.loading import load_predictor
from powerdata.tasks.predictor import Predict, Prediction, Predictor
from powerdata.tasks.run_record import WEIGHTS
from powerdata.tasks.side_by_side import room_for, side_by_side
from powerdata.viewers.overlay import PICTURE_SIDE, overlay

FORMAT_VERSION = 1
RECORD = "predictions.json"
LABELS = "labels"
COCO_INDEX = "images.json"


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
    """What `predict` wrote, and how many objects it found."""

    output: Path | None = None
    photos: int = 0
    objects: int = 0
    labels_kept: int = 0
    """How many photos had a label file in the output already. Those files are left as they are."""
    onnx: Path | None = None


def predict(
    run: PathLike,
    *paths: PathLike,
    output: PathLike | None = None,
    onnx: PathLike | None = None,
    device: str | None = None,
) -> Predicted:
    """Write masks or COCO results, overlays and Labelme pre-labels for photos of any size.

    Args:
        run: The folder that `train` wrote.
        paths: Photos and folders of photos. A dataset stands for its sources' unlabelled photos.
        output: Where the results go. Default: ./predictions.
        onnx: Export a line model to this ONNX file. `paths` may then be left out.
        device: "cpu", "cuda", "cuda:N" or "mps". Default: "cuda" if there is one.
    """
    if not paths and onnx is None:
        raise UsageError("name the photos to predict on, or a file to export to with --onnx.")
    predictor = load_predictor(run, device)
    result = Predicted()
    folder = Path("predictions" if output is None else output)
    datasets = {path: root for path in paths if Path(path).is_dir() and (root := find_dataset(path))}
    photos = {photo: name for path in paths for name, photo in _photos(path, datasets.get(path))}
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
        for marked in (folder, folder / LABELS):
            marked.mkdir(exist_ok=True)
            (marked / OUTPUT_MARK).touch()
        for root in datasets.values():
            try:
                note_pre_labels(root, folder / LABELS)
            except OSError as error:
                notify(f"{root}: it cannot be written ({error.strerror}), so `annotate` will not find the pre-labels.")
        if findings := _predict_all(predictor, photos, folder, result):
            skipped = f"{pluralise(len(findings), 'photo')} could not be read."
            raise FindingsError(findings, f"{skipped} The other {result.photos:,} are in {folder}.")
    return result


def _photos(path: PathLike, dataset: Path | None) -> list[tuple[str, Path]]:
    if found := photos_under(*(open_dataset(dataset).unlabelled if dataset else [path])):
        return found
    if dataset:
        raise PowerdataError(f"{path}: this dataset's sources hold no unlabelled photo.\nName a folder of photos.")
    raise PowerdataError(f"{path}: there is no photo in it.\nName a photo, or a folder of photos.")


def _require_ours(folder: Path, record: Predictions) -> None:
    is_ours = (folder / RECORD).is_file()
    require_own_folder(folder, is_ours, "the output of `predict`")
    if is_ours and read_stored(folder / RECORD, Predictions, FORMAT_VERSION) != record:
        cure = "Name another folder with -o. Nothing was changed."
        raise PowerdataError(f"{folder}: it holds another model's predictions.\n{cure}")


def _predict_all(predictor: Predictor, photos: dict[Path, str], folder: Path, result: Predicted) -> list[Finding]:
    findings, own, calls, taken = [], folder, 1, set[str]()
    # COCO results cover one call, so a later call puts its own beside the earlier ones.
    while (own / COCO_INDEX).exists():
        calls += 1
        own = folder / f"results-{calls}"
    if own != folder:
        own.mkdir(exist_ok=True)
        notify(f"{folder} has COCO results already, so the new ones go to {own}.")
    with predictor.outputs(own) as predict_one:
        outcomes = side_by_side(partial(_predicted, predict_one, predictor.classes), list(photos), predictor.lanes)
        with closing(outcomes):
            for (photo, name), outcome in track(zip(photos.items(), outcomes, strict=True), "Predicting", len(photos)):
                if isinstance(outcome, Finding):
                    findings.append(outcome)
                    continue
                data, prediction, picture = outcome
                label = PreLabel(folder / LABELS, name, photo, data, taken)
                taken.add(label.name.casefold())
                prediction.write(label.name, way(own, photo))
                add_output(folder / "overlays", f"{label.name}.jpg", picture)
                if not label.write(prediction.pre_labels):
                    result.labels_kept += 1
                result.photos += 1
                result.objects += len(prediction.pre_labels)
    return findings


def _predicted(predict_one: Predict, classes: list[str], photo: Path) -> tuple[bytes, Prediction, bytes] | Finding:
    """Return a photo's file, what is found in it and the JPEG of its overlay, or why it cannot be read."""
    try:
        with room_for(probe(data := read_bytes(str(photo)))):
            prediction = predict_one(pixels := decode(data))
            picture = overlay(pixels, shapes_of(prediction.detections), classes, max_side=PICTURE_SIDE)
    except Unreadable as error:
        return error.at(as_text(photo))
    return data, prediction, encode(picture)
