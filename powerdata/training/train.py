"""The `train` command: what to train, on which lists, and into which folder."""

import time
from numbers import Integral
from pathlib import Path
from typing import Literal

import msgspec

from powerdata.errors import PowerdataError, UsageError
from powerdata.files import PathLike, absolute, as_text, relative
from powerdata.loaders.subsets import load_subset, photo_digests, training_subsets
from powerdata.metrics.types import Scores, mean_and_deviation
from powerdata.options import Edit, documented
from powerdata.progress import notify
from powerdata.reprs import Brief
from powerdata.store.dataset import Dataset, reading_dataset
from powerdata.store.features import stored_signatures
from powerdata.tasks.base import Task, default_model, task_of
from powerdata.tasks.run_record import TRAIN, RunRecord, TrainSettings, read_run

_LENGTHS = ("epochs", "steps", "minutes")


class TrainedRun(msgspec.Struct):
    run: Path
    fold: int | None
    steps: int
    seconds: float
    validation: Scores
    """Empty without a validation list."""
    fingerprints: dict[str, str] = {}
    """Those of its training list, its validation list and the test list, by name."""


class Trained(Brief):
    """The result of `train`: the run folder, and the validation scores of each training in it."""

    run: Path
    model: str
    fingerprint: str
    held_out: bool
    """Whether the dataset has shots that are left to score the model on."""
    runs: list[TrainedRun]
    mean: Scores
    """Of the validation scores, over the folds."""
    deviation: Scores


@documented(TRAIN)
def train(
    dataset: PathLike | None = None,
    *,
    output: PathLike | None = None,
    model: str | None = None,
    recipe: Literal["default", "paper"] | None = None,
    fold: int | Literal["all"] | None = None,
    device: str | None = None,
    processes: int = 1,
    workers: int | None = None,
    minutes: float | None = None,
    epochs: float | None = None,
    steps: int | None = None,
    batch: int | None = None,
    size: int | None = None,
    rate: float | None = None,
    loss: str | None = None,
    backbone: str | None = None,
    weights: PathLike | None = None,
    seed: int | None = None,
) -> Trained:
    """Train a model, or resume the training that was interrupted in `output`, and return its validation scores.

    A setting that is None has the value of the model's recipe. Training stops at the first of `minutes`, `epochs` and
    `steps` that is given.

    Args:
        dataset: Its folder. Default: the dataset in the current folder, above it or in ./dataset.
        output: The run folder. Default: runs/MODEL.
        model: One of those that `powerdata train --help` lists. Default: "lite" with a line class, else
            "ms-rcnn-mirwm".
        fold: Train on the list of this fold, counted from 1, or with "all" on each in turn.
        device: "cpu", "cuda", "cuda:N" or "mps". Default: "cuda" if there is one.
        processes: Train in this many: one a GPU, or on the CPU.
        workers: Loader processes. Default: 0 on the CPU, else up to 8.
    """
    started = time.monotonic()
    edit = Edit(TrainSettings, locals())
    if processes < 1:
        raise UsageError("--processes must be 1 or more.")
    if (workers or 0) < 0:
        raise UsageError("--workers must be 0 or more.")
    with reading_dataset(dataset) as data:
        folds = _folds(data, fold)
        model = model or default_model(data)
        task = task_of(model)

        from powerdata.tasks.devices import pick_device, require_processes
        from powerdata.training.launch import launch
        from powerdata.training.run_folder import clear_remains, has_finished, holding_folder

        place = pick_device(device)
        require_processes(place, processes)
        settings = settings_for(task, model, place.type != "cpu", edit)
        if settings.minutes:
            settings = msgspec.structs.replace(settings, minutes=settings.minutes / len(folds))
        planned = [_planned(data, settings, task.classes(data), number) for number in folds]
        held_out = not photo_digests(data, data.coco()).issubset(planned[0].trained_on)
        runs = {Path(f"fold{run.fold}" if fold == "all" else ""): run for run in planned}
        with holding_folder(output, runs) as folder:
            homes, unfinished = [folder / home for home in runs], {}
            for home, run in zip(homes, planned, strict=True):
                if has_finished(home):
                    notify(f"{home}: this run has finished already.")
                else:
                    clear_remains(home)
                    way = as_text(relative(data.root, absolute(home)))
                    unfinished[home] = msgspec.structs.replace(run, dataset=way)
            launch(data, unfinished, place, processes, workers, started)

    stored = {home: read_run(home) for home in homes}
    results = [
        TrainedRun(home, run.fold, run.steps, run.seconds, run.validation, _used(data, run))
        for home, run in stored.items()
    ]
    mean, deviation = mean_and_deviation([result.validation for result in results])
    return Trained(folder, model, data.fingerprint, held_out, results, mean, deviation)


def settings_for(task: Task, model: str, gpu: bool, edit: Edit[TrainSettings]) -> TrainSettings:
    """Return a recipe with the user's options in it. Any length that is given replaces the recipe's own."""
    settings = task.settings(
        model, paper=edit.changes.get("recipe") == "paper", gpu=gpu, weights=edit.changes.get("weights")
    )
    for name in edit.changes:
        if name not in _LENGTHS and getattr(settings, name) is None:
            raise UsageError(f"{model} has no option --{name}.")
    if edit.changes.keys() & _LENGTHS:
        settings = msgspec.structs.replace(settings, **dict.fromkeys(_LENGTHS))
    return edit.apply(settings)


def _used(data: Dataset, run: RunRecord) -> dict[str, str]:
    names = (*training_subsets(data, run.fold), "test")
    return {name: value for name, value in run.fingerprints.items() if name in names}


def _folds(data: Dataset, fold: int | str | None) -> list[int | None]:
    if fold is None:
        return [None]
    fold = int(fold) if isinstance(fold, Integral) else fold
    if fold != "all" and not (isinstance(fold, int) and fold >= 1):
        raise UsageError(f"--fold takes a fold's number, from 1, or all, not {fold!r}.")
    count = sum(name.startswith("fold") and name.endswith("_train") for name in data.subsets)
    if not count or (isinstance(fold, int) and fold > count):
        raise PowerdataError(
            f"{data.root}: the dataset has {f'only {count}' if count else 'no'} folds.\n"
            "Write the folds that you need with `powerdata split --folds K`."
        )
    return [fold] if isinstance(fold, int) else list(range(1, count + 1))


def _planned(data: Dataset, settings: TrainSettings, classes: list[str], fold: int | None) -> RunRecord:
    name, _ = training_subsets(data, fold)
    if name == "all":
        notify(
            "The dataset is not split, so every shot is trained on and none is left to score. See `powerdata split`."
        )
    seen = photo_digests(data, load_subset(data, name))
    if not seen:
        raise PowerdataError(f"{data.root}: the {name} list is empty.\nGive it a share with `powerdata split --ratio`.")
    signatures = stored_signatures(data.root)
    return RunRecord(
        settings=settings,
        classes=classes,
        framing=data.recipe.framing,
        fingerprint=data.fingerprint,
        fold=fold,
        trained_on=sorted(seen),
        signatures=sorted({signatures[photo] for photo in seen if photo in signatures}),
        fingerprints=data.fingerprints_without(data.verdicts),
    )
