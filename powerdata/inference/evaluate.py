"""The `eval` command: scores of one run or several on a list that they have not seen."""

import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np

from powerdata.errors import PowerdataError, UsageError
from powerdata.files import PathLike, absolute, on_disk, write_output
from powerdata.formats.names import class_key
from powerdata.inference.seen import seen_shots
from powerdata.loaders.subsets import load_subset, shots_in, training_subsets
from powerdata.metrics.types import Match, Scored, Scores, mean_and_deviation
from powerdata.models.registry import MODELS
from powerdata.photos import encode
from powerdata.progress import notify, pluralise
from powerdata.reprs import Brief, brief_repr
from powerdata.scoring.compare import MATCH_KINDS, Worst, count_matches, worst_shots
from powerdata.scoring.lists import list_fingerprint, note_model_labels
from powerdata.shots import Pixels, digest_of, shapes_of
from powerdata.store.dataset import Dataset, find_dataset, open_dataset, reading_dataset
from powerdata.store.fingerprints import scores_compare
from powerdata.tasks.base import task_of
from powerdata.tasks.loading import load_predictor
from powerdata.tasks.predictor import Predictor
from powerdata.tasks.run_record import RECORD, RunRecord, fold_folders, read_run
from powerdata.tasks.side_by_side import room_for, side_by_side
from powerdata.viewers.overlay import PICTURE_SIDE, overlay, shrink

TIMED_SIDE = 512


class RunScores(msgspec.Struct, kw_only=True):
    """One run's scores; for a run over all folds, their mean."""

    run: Path
    model: str
    split: str
    shots: int
    fingerprint: str
    """Of the dataset that was scored."""
    trained_fingerprint: str
    scores: Scores
    starter: Scores
    """The starter's on the same list, for a line model: what is reached without any label."""
    per_class: dict[str, Scores]
    parameters: int
    milliseconds: float
    """For one 512x512 photo, from pixels to outlines."""
    device: str
    list_fingerprint: str
    """Of the list that was scored. Scores compare where its first eight digits agree."""
    matched: int
    missing: int
    extra: int
    """These count cables or, where the model knows no line class, the objects of all its classes."""
    objects: list[Match] = []
    """Each of them, shot by shot. They are not in `flat`."""
    worst: list[Worst] = []
    """Their pictures have the labels on the left and the prediction on the right."""
    deviation: Scores = {}
    folds: list["RunScores"] = []

    __repr__ = brief_repr

    def flat(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.structs.asdict(self) | {"folds": [fold.flat() for fold in self.folds]}
        del fields["objects"]
        return {**fields.pop("scores"), **fields}


class Evaluation(Brief):
    """The result of `evaluate`: the scores of each run, in the order given."""

    runs: list[RunScores]

    def flat(self) -> dict[str, Any]:
        """Return what `eval --json` prints: the first run's scores at the top, and every run's under `runs`."""
        return self.runs[0].flat() | {"runs": [run.flat() for run in self.runs]}


def evaluate(
    *paths: PathLike,
    dataset: PathLike | None = None,
    split: str | None = None,
    worst: int = 8,
    device: str | None = None,
) -> Evaluation:
    """Score runs on shots that they have not seen.

    Args:
        paths: Run folders. The last may be the dataset instead.
        dataset: The dataset to score on. Default: the one that each run was trained on.
        split: The list to score; "all" for a whole other dataset. Default: "test".
        worst: How many shots to draw, worst first.
        device: "cpu", "cuda", "cuda:N" or "mps". Default: "cuda" if there is one.
    """
    folders = [Path(path) for path in paths]
    if dataset is None and len(folders) > 1 and not _runs_in(folders[-1]):
        if not find_dataset(folders[-1]):
            raise PowerdataError(
                f"{folders[-1]}: it is neither a run nor a dataset.\n"
                "Make a dataset of labelled photos with `powerdata convert`, then score it with --split all."
            )
        dataset = folders.pop()
    if not folders or worst < 0:
        raise UsageError("name a run to score." if not folders else "--worst must be 0 or more.")
    members = [_runs_in(folder) or [folder] for folder in folders]
    with ExitStack() as stack:
        hold = cache(lambda path: stack.enter_context(reading_dataset(path)))
        # Whatever can be refused is refused before the first slow step.
        plans = [[(member, *_list_for(member, dataset, split, hold)) for member in group] for group in members]
        results = []
        for folder, plan in zip(folders, plans, strict=True):
            scored = [_scored(member, data, name, worst, device) for member, data, name in plan]
            results.append(scored[0] if plan[0][0] == folder else _over_folds(folder, scored))
    return Evaluation(results)


def _runs_in(folder: Path) -> list[Path]:
    return [folder] if (folder / RECORD).exists() else fold_folders(folder)


def _list_for(
    folder: Path, path: PathLike | None, split: str | None, hold: Callable[[Path], Dataset]
) -> tuple[Dataset, str]:
    run = read_run(folder)
    dataset = hold(_own_dataset(folder, run) if path is None else Path(path))
    names = set(map(class_key, task_of(run.settings.model).classes(dataset)))
    if MODELS[run.settings.model].task == "instances" and names.isdisjoint(map(class_key, run.classes)):
        raise PowerdataError(
            f"{dataset.root}: it has none of the classes that {folder} knows ({', '.join(run.classes)}).\n"
            "Give its classes those names with `powerdata build --rename OLD=NEW`."
        )
    name = _list_name(run, dataset, split)
    shots = shots_in(load_subset(dataset, name).subset(augmented=False))
    if not shots:
        raise PowerdataError(f"{dataset.root}: the {name} list is empty.\nChoose another with --split.")
    seen = seen_shots(run, _stored_place(folder, run), dataset, shots)
    if seen and not name.endswith("train"):
        raise PowerdataError(
            f"{folder}: the model was trained on {pluralise(len(seen), 'shot')} of the {name} list of {dataset.root}, "
            f"such as {seen[0]}, so its score there would be too good.\n"
            "Score it on shots that it has not seen, or train again on the dataset as it is split now."
        )
    if seen:
        notify(f"{folder}: the model was trained on {pluralise(len(seen), 'shot')} of this list.")
    if path is None and (changed := _what_changed(run, dataset, name)):
        notify(f"{folder}: {changed} has changed since this run, so scores from before do not compare with these.")
    note_model_labels(name, [dataset.shots[shot] for shot in shots])
    return dataset, name


def _what_changed(run: RunRecord, dataset: Dataset, name: str) -> str:
    """Name the scored list if it is not as it was. Of a list that the run has no record of, only the dataset tells."""
    if name not in run.fingerprints:
        return "the dataset" * (dataset.fingerprint != run.fingerprint)
    is_same = scores_compare(run.fingerprints[name], list_fingerprint(dataset, name))
    return "" if is_same else f"the {name} list of the dataset"


def _stored_place(folder: Path, run: RunRecord) -> Path:
    return Path(absolute(on_disk(run.dataset), folder))


def _own_dataset(folder: Path, run: RunRecord) -> Path:
    """Return the dataset that a run was trained on: where it was, or else here if that one is the very same."""
    own = _stored_place(folder, run)
    if own.is_dir() and find_dataset(own):
        return own
    if (here := find_dataset()) and open_dataset(here).fingerprint == run.fingerprint:
        return here
    raise PowerdataError(f"{folder}: its dataset is no longer at {own}.\nName it: powerdata eval RUN DATASET")


def _list_name(run: RunRecord, dataset: Dataset, split: str | None) -> str:
    lists = dataset.subsets
    train, val = training_subsets(dataset, run.fold)
    if split is None:
        choices = [val] * (run.fold is not None) + ["test", "val"]
        return next((name for name in choices if name and name in lists and dataset.coco(name).images), "all")
    name = {"train": train, "val": val}.get(split) if run.fold is not None else None
    name = name if name in lists else split
    if name not in lists:
        raise PowerdataError(f"{dataset.root}: it has no list {split!r}.\nChoose from {', '.join(lists)} with --split.")
    return str(name)


def _scored(folder: Path, dataset: Dataset, name: str, worst: int, device: str | None) -> RunScores:
    predictor = load_predictor(folder, device)
    coco = load_subset(dataset, name).subset(augmented=False)
    scored = predictor.score(dataset, coco, match=True, starter=True, keep=worst)
    shots = shots_in(coco)
    lines = set(map(class_key, dataset.line_classes))
    cables = [name for name in predictor.classes if class_key(name) in lines]
    counts = count_matches(scored.objects, () if MODELS[predictor.run.settings.model].task == "lines" else cables)
    drawn = worst_shots(scored.errors, worst)
    jpegs = side_by_side(partial(_picture, predictor, dataset, scored), drawn, predictor.lanes)
    pictures = folder / "worst" / f"{name}-{dataset.fingerprint[:8]}"
    return RunScores(
        run=folder,
        model=predictor.run.settings.model,
        split=name,
        shots=len(shots),
        fingerprint=dataset.fingerprint,
        trained_fingerprint=predictor.run.fingerprint,
        scores=scored.scores,
        starter=scored.starter,
        per_class=scored.per_class,
        parameters=predictor.parameters,
        milliseconds=milliseconds(predictor, dataset.pixels(dataset.shots[shots[0]])),
        device=str(predictor.device),
        list_fingerprint=list_fingerprint(dataset, name),
        matched=counts["matched"],
        missing=counts["missing"],
        extra=counts["extra"],
        objects=scored.objects,
        worst=[
            Worst(shot, write_output(pictures, f"{rank:02}.jpg", jpeg))
            for rank, (shot, jpeg) in enumerate(zip(drawn, jpegs, strict=True), 1)
        ],
    )


def milliseconds(predictor: Predictor, pixels: Pixels) -> float:
    """Return the median time to detect in a photo, once that is shrunk to 512x512. A slow model is timed only once."""
    square = np.asarray(cv2.resize(pixels, (TIMED_SIDE, TIMED_SIDE), interpolation=cv2.INTER_AREA), np.uint8)
    times: list[float] = []
    while len(times) < 2 or (len(times) < 12 and sum(times) < 1):
        began = time.perf_counter()
        predictor.detect(square)
        times.append(time.perf_counter() - began)
    return round(1000 * statistics.median(times[1:]), 1)


def _picture(predictor: Predictor, dataset: Dataset, scored: Scored, shot: str) -> bytes:
    """Return a JPEG of a shot twice: with its labels, and with the prediction."""
    classes = [*predictor.classes, *sorted(set(dataset.line_classes) - set(predictor.classes))]
    labels = [shape for shape in dataset.shots[shot].shapes if shape.crowd or shape.label in classes]
    with room_for(photo := dataset.shots[shot].photo):
        pixels = dataset.pixels(dataset.shots[shot])
        found = shapes_of(scored.detections[shot] if shot in scored.detections else predictor.detect(pixels))
        small, window = shrink(pixels, PICTURE_SIDE), (0, 0, photo.width, photo.height)
    return encode(np.hstack([overlay(small, shapes, classes, window=window) for shapes in (labels, found)]))


def _over_folds(folder: Path, folds: list[RunScores]) -> RunScores:
    mean, deviation = mean_and_deviation([fold.scores for fold in folds])
    classes = dict.fromkeys(name for fold in folds for name in fold.per_class)
    one_list = len({fold.split for fold in folds}) == 1
    counts = {kind: sum(getattr(fold, kind) for fold in folds) for kind in MATCH_KINDS}
    return msgspec.structs.replace(
        folds[0],
        run=folder,
        split=folds[0].split if one_list else f"val of {len(folds)} folds",
        shots=folds[0].shots if one_list else sum(fold.shots for fold in folds),
        scores=mean,
        starter=mean_and_deviation([fold.starter for fold in folds])[0],
        deviation=deviation,
        per_class={name: mean_and_deviation([fold.per_class.get(name, {}) for fold in folds])[0] for name in classes},
        milliseconds=statistics.median(fold.milliseconds for fold in folds),
        list_fingerprint=folds[0].list_fingerprint if one_list else _joint([fold.list_fingerprint for fold in folds]),
        **{kind: round(count / len(folds)) if one_list else count for kind, count in counts.items()},
        objects=[],
        worst=[],
        folds=folds,
    )


def _joint(fingerprints: list[str]) -> str:
    """Return one fingerprint for several lists, whose first eight digits depend on theirs alone."""
    return digest_of([each[:8] for each in fingerprints])[:8] + digest_of(fingerprints)[:8]
