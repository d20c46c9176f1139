"""Choosing the folder of a training, holding it against other commands, and clearing up after a kill or a power cut."""

import itertools
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from powerdata.errors import Busy, PowerdataError
from powerdata.files import OUTPUT_MARK, PathLike, flush, is_empty_folder, remove_empty_folders
from powerdata.locks import file_lock
from powerdata.progress import notify
from powerdata.tasks.run_record import CHECKPOINT, RECORD, WEIGHTS, RunRecord, read_run
from powerdata.tasks.weights import is_whole
from powerdata.training.curves import PICTURE, TABLE

Runs = dict[Path, RunRecord]
"""Runs by their folders."""


@contextmanager
def holding_folder(output: PathLike | None, runs: Runs) -> Iterator[Path]:
    """Lock the folder `output` and give it. The runs' folders are relative to it: itself, or one for each fold.

    Without `output` it is runs/MODEL, or the next such name that is free or holds this same training, interrupted.
    """
    with ExitStack() as stack:
        if output is not None:
            yield stack.enter_context(_held(Path(output), runs))
            return
        model = next(iter(runs.values())).settings.model
        for number in itertools.count(1):
            folder = Path("runs", model if number == 1 else f"{model}-{number}")
            if _is_open_to(folder, runs):
                with suppress(Busy, _Unfit):
                    stack.enter_context(_held(folder, runs))
                    break
        yield folder


def has_finished(home: Path) -> bool:
    """Does the folder hold a finished run whose weights can be read?"""
    return _has_content(home / RECORD) and read_run(home).finished and is_whole(home / WEIGHTS)


def clear_remains(home: Path) -> None:
    """Delete what an unfinished run cannot go on from. The caller holds its folder."""
    for draft in home.glob(".*.part"):
        draft.unlink()
    checkpoint, recorded = home / CHECKPOINT, _has_content(home / RECORD)
    if checkpoint.exists() and not (recorded and is_whole(checkpoint)):
        notify(f"{checkpoint if recorded else home / RECORD}: the file is damaged, so the training starts again.")
        checkpoint.unlink()
    elif recorded and read_run(home).finished:
        notify(f"{home / WEIGHTS}: the file is damaged or missing, so the model is trained again.")


class _Unfit(PowerdataError):
    """A folder holds something other than this training."""


@contextmanager
def _held(folder: Path, runs: Runs) -> Iterator[Path]:
    # Nothing is written into someone else's folder, not even a lock.
    if not (folder / OUTPUT_MARK).exists():
        _require_fit(folder, runs)
    with ExitStack() as stack:
        stack.enter_context(_locked(folder))
        _require_fit(folder, runs)
        for fold in sorted(runs.keys() - {Path()}):
            stack.enter_context(_locked(folder / fold))
        yield folder


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Create and lock a folder, and take it away again if nothing gets written there. Its mark is the lock file."""
    mark, created = folder / OUTPUT_MARK, [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    cure = "Wait for it to end, or name another folder with -o."
    busy = f"{folder}: the run is busy: another powerdata command is training there.\n{cure}"
    with file_lock(mark, busy):
        if not mark.exists():
            raise Busy(busy)
        for each in created:
            flush(each.parent)
        try:
            yield
        finally:
            with suppress(OSError):
                if os.listdir(folder) == [OUTPUT_MARK]:
                    mark.unlink()
                    remove_empty_folders(created)


def _is_open_to(folder: Path, runs: Runs) -> bool:
    try:
        _require_fit(folder, runs)
    except PowerdataError:
        return False
    return not all(has_finished(folder / home) for home in runs)


def _require_fit(folder: Path, runs: Runs) -> None:
    if folder.is_file():
        obstacle: str | None = "it is a file"
    elif Path() not in runs and not (_is_unused(folder) or any(folder.glob(f"fold*/{OUTPUT_MARK}"))):
        obstacle = "it is not empty, and not a run over all folds"
    else:
        obstacle = next(filter(None, (_obstacle(folder / home, run) for home, run in runs.items())), None)
    if obstacle:
        raise _Unfit(f"{folder}: {obstacle}.\nName another folder with -o. Nothing was changed.")


def _obstacle(home: Path, run: RunRecord) -> str | None:
    """Say why a run can be neither written to a folder nor resumed there."""
    if not _has_content(home / RECORD):
        if (home / OUTPUT_MARK).exists() and _has_content(home / WEIGHTS):
            return f"it holds a finished model whose {RECORD} is empty or missing; restore that to use the model"
        unused = _is_unused(home, RECORD, CHECKPOINT, WEIGHTS, TABLE, PICTURE)
        return None if unused else "it is not empty, and not a run"
    stored = read_run(home)
    if (stored.fingerprint, stored.trained_on) != (run.fingerprint, run.trained_on):
        return "it holds a run on another dataset, or the dataset has changed since"
    old, new = (
        {**msgspec.structs.asdict(each.settings), "weights": each.settings.weights or "none", "fold": each.fold}
        for each in (stored, run)
    )
    if changes := [f"{name} {old[name]}, not {new[name]}" for name in old if old[name] != new[name]]:
        return f"it holds a run with other settings ({'; '.join(changes)})"
    return None


def _is_unused(folder: Path, *remains: str) -> bool:
    """Is the folder absent or empty? In one that is marked as ours, hidden files and the `remains` do not count."""
    ours = [*remains, *(path.name for path in folder.glob(".*"))] if (folder / OUTPUT_MARK).exists() else []
    return not folder.exists() or is_empty_folder(folder, but_for=ours)


def _has_content(path: Path) -> bool:
    """A power cut leaves a file that was not yet on the disk empty, or full of zeros."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return any(file.read(64))
