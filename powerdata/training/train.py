"""The `train` command: what to train, on which lists, and into which folder."""

import itertools
import os
import time
from pathlib import Path
from typing import Any, Literal

import msgspec

from powerdata.errors import PowerdataError, UsageError
from powerdata.files import OUTPUT_MARK, PathLike, as_text, is_empty_folder, relative
from powerdata.pipeline.dataset import Dataset, absolute, open_dataset
from powerdata.progress import notify
from powerdata.training.lists import digests_of, list_names, mean_and_deviation, usable
from powerdata.training.run import RECORD, Run, Settings, read_run
from powerdata.training.task import Scores, Task, default_model, task_of

_LENGTHS = ("epochs", "steps", "minutes")


class TrainedRun(msgspec.Struct):
    run: Path
    fold: int | None
    steps: int
    seconds: float
    validation: Scores
    """Empty without a validation list."""


class Trained(msgspec.Struct):
    run: Path
    model: str
    fingerprint: str
    held_out: bool
    """Whether the dataset has shots that are left to score the model on."""
    runs: list[TrainedRun]
    mean: Scores
    """Of the validation scores, over the folds."""
    deviation: Scores


def train(
    dataset: PathLike | None = None,
    *,
    output: PathLike | None = None,
    model: str | None = None,
    recipe: Literal["default", "paper"] = "default",
    fold: int | Literal["all"] | None = None,
    device: str | None = None,
    processes: int = 1,
    workers: int | None = None,
    **options: Any,
) -> Trained:
    """Train a model, or resume the training that was interrupted in `output`.

    The `options` are epochs, steps, minutes, batch, size, rate, loss, backbone, weights and seed. `minutes` bounds the
    whole call, over all folds.
    """
    started = time.monotonic()
    data = open_dataset(dataset)
    folds = _folds(data, fold)
    if processes < 1 or (workers or 0) < 0:
        raise UsageError("--processes must be 1 or more, and --workers 0 or more.")
    model = model or default_model(data)
    task = task_of(model)

    from powerdata.training.devices import pick_device
    from powerdata.training.launch import Job, launch

    place = pick_device(device)
    settings = settings_for(task, model, recipe, place.type == "cuda", options)
    if settings.minutes:
        settings = msgspec.structs.replace(settings, minutes=settings.minutes / len(folds))
    runs = [_planned(data, settings, task.classes(data), number) for number in folds]
    folder = Path(output) if output is not None else _default_folder(runs, fold == "all")
    if obstacle := _obstacle(folder, runs, fold == "all"):
        raise PowerdataError(f"{folder}: {obstacle}.\nName another folder with -o. Nothing was changed.")
    homes = _homes(folder, runs, fold == "all")
    jobs = []
    for home, run in zip(homes, runs, strict=True):
        if (home / RECORD).exists() and read_run(home).finished:
            notify(f"{home}: this run has finished already.")
        else:
            jobs.append(
                Job(data.root, home, msgspec.structs.replace(run, dataset=as_text(relative(data.root, absolute(home)))))
            )
    launch(jobs, place, processes, workers, started)

    results = []
    for home in homes:
        run = read_run(home)
        results.append(TrainedRun(home, run.fold, run.steps, run.seconds, run.validation))
    mean, deviation = mean_and_deviation([result.validation for result in results])
    held_out = not digests_of(data, data.coco()).issubset(runs[0].trained_on)
    return Trained(folder, model, data.fingerprint, held_out, results, mean, deviation)


def settings_for(task: Task, model: str, recipe: str, gpu: bool, options: dict[str, Any]) -> Settings:
    """Return a recipe with the user's options in it. Any length that is given replaces the recipe's own."""
    if recipe not in ("default", "paper"):
        raise UsageError(f"there is no recipe {recipe!r}. Choose from default and paper.")
    fields = msgspec.structs.asdict(task.settings(model, paper=recipe == "paper", gpu=gpu))
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if name not in _LENGTHS and fields.get(name) is None:
            raise UsageError(f"{model} has no option --{name}.")
        given[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
    if given.keys() & _LENGTHS:
        fields |= dict.fromkeys(_LENGTHS)
    try:
        return msgspec.convert(fields | given, Settings)
    except msgspec.ValidationError as error:
        problem, _, name = str(error).partition(" - at `$.")
        raise UsageError(f"--{name.rstrip('`')}: {problem.replace('`', '').lower()}.") from None


def _folds(data: Dataset, fold: int | str | None) -> list[int | None]:
    if fold is None:
        return [None]
    if fold != "all" and not (isinstance(fold, int) and fold >= 1):
        raise UsageError(f"--fold {fold}: give a fold's number, from 1, or all.")
    count = sum(name.startswith("fold") and name.endswith("_train") for name in data.lists())
    if not count or (isinstance(fold, int) and fold > count):
        raise PowerdataError(
            f"{data.root}: the dataset has {f'only {count}' if count else 'no'} folds.\n"
            "Write the folds that you need with `powerdata split --folds K`."
        )
    return [fold] if isinstance(fold, int) else list(range(1, count + 1))


def _planned(data: Dataset, settings: Settings, classes: list[str], fold: int | None) -> Run:
    name, _ = list_names(data, fold)
    if name == "all":
        notify(
            "The dataset is not split, so every shot is trained on and none is left to score. See `powerdata split`."
        )
    seen = digests_of(data, usable(data, name))
    if not seen:
        raise PowerdataError(f"{data.root}: the {name} list is empty.\nGive it a share with `powerdata split --ratio`.")
    return Run(
        settings=settings,
        classes=classes,
        framing=data.recipe.framing,
        fingerprint=data.fingerprint,
        fold=fold,
        trained_on=sorted(seen),
    )


def _homes(folder: Path, runs: list[Run], nested: bool) -> list[Path]:
    return [folder / f"fold{run.fold}" for run in runs] if nested else [folder]


def _default_folder(runs: list[Run], nested: bool) -> Path:
    """Return runs/MODEL, or the next such name that is free or holds this same training, unfinished."""
    model = runs[0].settings.model
    for number in itertools.count(1):
        folder = Path("runs", model if number == 1 else f"{model}-{number}")
        homes = _homes(folder, runs, nested)
        if not _obstacle(folder, runs, nested) and not all(
            (home / RECORD).exists() and read_run(home).finished for home in homes
        ):
            break
    return folder


def _obstacle(folder: Path, runs: list[Run], nested: bool) -> str | None:
    """Say why the runs cannot be written to a folder or resumed there."""
    if folder.is_file():
        return "it is a file"
    if nested and folder.exists() and not (is_empty_folder(folder) or any(folder.glob(f"fold*/{OUTPUT_MARK}"))):
        return "it is not empty, and not a run over all folds"
    for home, run in zip(_homes(folder, runs, nested), runs, strict=True):
        if not (home / RECORD).exists():
            # A kill before run.json was written leaves only hidden files of ours.
            begun = (home / OUTPUT_MARK).exists() and not any(home.glob("[!.]*"))
            if home.exists() and not (is_empty_folder(home) or begun):
                return "it is not empty, and not a run"
            continue
        stored = read_run(home)
        if (stored.fingerprint, stored.trained_on) != (run.fingerprint, run.trained_on):
            return "it holds a run on another dataset, or the dataset has changed since"
        old, new = ({**msgspec.structs.asdict(each.settings), "fold": each.fold} for each in (stored, run))
        if changes := [f"{name} {old[name]}, not {new[name]}" for name in old if old[name] != new[name]]:
            return f"it holds a run with other settings ({'; '.join(changes)})"
    return None
