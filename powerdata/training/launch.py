"""Carrying out planned runs, in this process or in several."""

import logging
import os
import socket
import time
from collections.abc import Callable
from functools import partial
from logging.handlers import QueueHandler
from multiprocessing.connection import wait
from pathlib import Path
from timeit import timeit
from types import SimpleNamespace

import msgspec
import torch

from powerdata.files import write_stored
from powerdata.formats.coco_types import Coco
from powerdata.loaders.subsets import load_subset, shots_in, training_subsets
from powerdata.progress import log, notify, pluralise
from powerdata.store.dataset import Dataset
from powerdata.tasks.devices import ProcessGroup, seeded
from powerdata.tasks.predictor import Predictor
from powerdata.tasks.run_record import CHECKPOINT, RECORD, WEIGHTS, RunRecord
from powerdata.tasks.weights import write_tensors
from powerdata.training.children import Send, children, receive
from powerdata.training.curves import write_curves
from powerdata.training.loop import Training
from powerdata.training.run_folder import Runs

CURVE_SHARE, FINAL_SHARE = 0.01, 0.1
"""The shares of a time budget that a point of the validation curve, and the last validation, may take."""
CLOSING_SECONDS = 2.0


def launch(
    dataset: Dataset, runs: Runs, device: torch.device, processes: int, workers: int | None, started: float
) -> None:
    """Train each run into its folder, one after the other. The first one's minutes count from `started`.

    The caller holds the locks of the dataset and the folders, for the child processes too.
    """
    work = partial(_train_all, dataset, runs, workers, started)
    if processes == 1 or not runs:
        work(ProcessGroup(device))
        return
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    shared = {"WORLD_SIZE": processes, "LOCAL_WORLD_SIZE": processes, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    shared["OMP_NUM_THREADS"] = max(1, torch.get_num_threads() // processes)
    # PyTorch would warn that a line model has no unused parameters to look for.
    shared["TORCH_CPP_LOG_LEVEL"] = os.environ.get("TORCH_CPP_LOG_LEVEL", "ERROR")
    members = [partial(_member, work, device, rank, processes) for rank in range(processes)]
    with children(members, {name: str(value) for name, value in shared.items()}) as pipes:
        working = set(pipes)
        while working:
            for pipe in working.intersection(wait(working)):
                if record := receive(pipe):
                    notify(record.getMessage())
                else:
                    working.remove(pipe)


def _member(work: Callable[[ProcessGroup], None], device: torch.device, rank: int, processes: int, send: Send) -> None:
    """Be one process of a group. Send each notice's log record, and None at the end."""
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
    if rank == 0:
        log.handlers, log.propagate = [QueueHandler(SimpleNamespace(put_nowait=send))], False
        log.setLevel(logging.INFO)
    work(ProcessGroup(device, processes))
    torch.distributed.destroy_process_group()
    send(None)


def _train_all(dataset: Dataset, runs: Runs, workers: int | None, started: float, group: ProcessGroup) -> None:
    for folder, run in runs.items():
        with seeded(run.settings.seed, group.device):
            _train(dataset, run, folder, group, workers, started)
        started = time.monotonic()


def seconds_per_image(predictor: Predictor, dataset: Dataset, coco: Coco) -> float:
    """Return how long scoring an image takes, timed on one shot, so that a time budget can leave room for it."""
    part = coco.subset(shots_in(coco)[:1], augmented=False)
    timed = partial(timeit, lambda: predictor.score(dataset, part), number=1)
    # The first time includes warming up, which only matters where the work is short.
    first = timed()
    return (first if first > 2 else min(first, timed())) / len(part.images)


def _train(
    dataset: Dataset, run: RunRecord, folder: Path, group: ProcessGroup, workers: int | None, started: float
) -> None:
    train_list, val_list = training_subsets(dataset, run.fold)
    # A verdict that was taken back since the run was planned must not bring in a photo that its record lacks.
    recorded = set(run.trained_on)
    learnt = [shot.id for shot in dataset.shots.values() if shot.photo.digest in recorded]
    training = Training(dataset, load_subset(dataset, train_list).subset(learnt), run, group, folder)
    training.started, training.reserve = started, CLOSING_SECONDS
    # Every process has looked at the folder before one of them writes to it.
    group.barrier()
    if group.is_main_process:
        write_stored(folder / RECORD, training.run)
        images = f"{pluralise(training.listed, 'image')} of the {train_list} list"
        notify(f"Training {run.settings.model} on the {images}, on {group.device}, in {folder}.")

    whole = final = load_subset(dataset, val_list) if val_list and group.is_main_process else None
    headline = training.task.headline
    if final and final.images:
        sample = final
        if run.settings.minutes:
            cost = seconds_per_image(training.predictor(), dataset, final)
            affordable = run.settings.minutes * 60 / cost
            sample, final = _subsample(final, CURVE_SHARE * affordable), _subsample(final, FINAL_SHARE * affordable)
            training.reserve += 1.5 * cost * len(final.images)
            if final != whole:
                shots = pluralise(len(shots_in(final)), "shot")
                notify(f"To keep to the time, validation uses {shots}. `powerdata eval --split val` scores them all.")
        training.score = lambda: training.predictor().score(dataset, sample).scores[headline]
    training.fit(workers)
    if group.is_main_process:
        write_tensors(folder / WEIGHTS, training.network.state_dict())
        scores = training.predictor().score(dataset, final).scores if final and final.images else {}
        training.curve[-1] = training.curve[-1]._replace(score=scores.get(headline))
        write_curves(folder, training.curve, headline, durable=True)
        done = {"finished": True, "steps": training.step, "seconds": round(training.seconds, 1), "validation": scores}
        write_stored(folder / RECORD, msgspec.structs.replace(training.run, **done))
        (folder / CHECKPOINT).unlink(missing_ok=True)
    group.barrier()


def _subsample(coco: Coco, images: float) -> Coco:
    """Return evenly spaced shots that have about that many images; one shot at least."""
    shots = shots_in(coco)
    count = min(len(shots), max(1, int(len(shots) * images / len(coco.images))))
    return coco.subset([shots[number * len(shots) // count] for number in range(count)], augmented=False)
