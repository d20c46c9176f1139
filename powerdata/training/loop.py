"""The training loop, for every kind of model."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import torch
from torch import nn

from powerdata.errors import PowerdataError
from powerdata.formats.coco_types import Coco
from powerdata.parallel import cores
from powerdata.progress import notify
from powerdata.store.dataset import Dataset
from powerdata.tasks.base import task_of
from powerdata.tasks.devices import ProcessGroup, half_type, to_device
from powerdata.tasks.predictor import Predictor
from powerdata.tasks.run_record import CHECKPOINT, RunRecord
from powerdata.tasks.weights import load_into, read_tensors, write_tensors
from powerdata.training.batches import Batches
from powerdata.training.curves import Point, write_curves
from powerdata.training.optimisers import learning_rate_at, make_optimisers
from powerdata.training.threads import pace_threads

POINTS = 40
POINTS_PER_SCORE = 8
CHECKPOINT_SECONDS = 15.0


class Training:
    """The training of a run's network on the images of `coco`.

    With a `folder` it keeps a checkpoint and curves there, and resumes from them.
    """

    def __init__(
        self, dataset: Dataset, coco: Coco, run: RunRecord, group: ProcessGroup, folder: Path | None = None
    ) -> None:
        self.settings, self.group, self.folder = run.settings, group, folder
        self.task = task_of(run.settings.model)
        checkpoint = folder / CHECKPOINT if folder and (folder / CHECKPOINT).exists() else None
        self.network = self.task.network(run.settings, run.classes, pretrained=not checkpoint).to(group.device)
        self.run = self.task.fitted(dataset, coco, run)
        self.examples = self.task.examples(dataset, coco, self.run)
        self.listed = len(coco.images)
        """The examples of an epoch. Fresh draws take the place of the list's stored copies and Mosaics."""
        self.optimisers = make_optimisers(self.network, self.settings)
        self.half = half_type(self.group.device) if self.settings.mixed_precision else None
        self.scaler = torch.GradScaler(self.group.device.type, enabled=self.half == torch.float16)
        self.step, self.progress = 0, 0.0
        self._by_clock, self._seconds_before = 0.0, 0.0
        self.curve: list[Point] = []
        self.started, self.reserve = time.monotonic(), 0.0
        """When the clock that `settings.minutes` bounds was started, and the seconds to leave for what follows."""
        self.score: Callable[[], float | None] | None = None
        """Scores the network for the curves."""
        if checkpoint:
            self._resume(checkpoint)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started + self._seconds_before

    def predictor(self) -> Predictor:
        """Return the network, as it is now, as a predictor."""
        return self.task.predictor(self.run, self.network, self.group.device)

    def fit(self, workers: int | None = None) -> None:
        """Train to the end. `workers` are loader processes: by default none on the CPU, whose cores are needed."""
        group, on_cpu = self.group, self.group.device.type == "cpu"
        if workers is None:
            workers = 0 if on_cpu else max(0, min(8, cores() // group.size - 1))
        batches = Batches(self.examples, self.settings, group.rank, group.size).stream(self.step, workers)
        paced = pace_threads(timed=self.settings.minutes is not None)
        with closing(batches), closing(paced):
            self._fit(batches, paced if on_cpu and group.size == 1 else itertools.repeat(None))

    def _fit(self, batches: Iterator[Any], pace: Iterator[None]) -> None:
        shared = self.group.wrap_ddp(self.network.train())
        losses: list[float] = []
        ticked, save_at = self.seconds, self.seconds + CHECKPOINT_SECONDS
        while self.progress < 1:
            next(pace)
            losses.append(self._learn(shared, to_device(next(batches), self.group.device)))
            self.step += 1
            passed, ticked = self.seconds - ticked, self.seconds
            before, self.progress = self.progress, max(self.group.gather(self._progress(passed)))
            if self.group.is_main_process and int(self.progress * POINTS) > int(before * POINTS):
                self._record(sum(losses) / len(losses), before)
                losses.clear()
            if self.folder and self.group.is_main_process and self.seconds >= save_at and self.progress < 1:
                began = self.seconds
                self._save(self.folder / CHECKPOINT)
                # A large model is saved less often, so that saving takes a fiftieth of the time at most.
                save_at = self.seconds + max(CHECKPOINT_SECONDS, 50 * (self.seconds - began))

    def _learn(self, shared: nn.Module, batch: Any) -> float:
        with torch.autocast(self.group.device.type, self.half, enabled=self.half is not None):
            loss = self.task.loss(shared, batch, self.settings)
        value = sum(self.group.gather(loss.item())) / self.group.size
        if not math.isfinite(value):
            raise PowerdataError(
                f"The loss became {value} at step {self.step + 1}, so training stopped.\n"
                f"Train again with a --rate below {self.settings.rate:g}."
            )
        torch.autograd.backward(self.scaler.scale(loss))
        for optimiser in self.optimisers:
            self.scaler.unscale_(optimiser)
        if self.settings.clip:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.settings.clip)
        for optimiser in self.optimisers:
            for parameters in optimiser.param_groups:
                parameters["lr"] = learning_rate_at(self.progress, self.settings)
            self.scaler.step(optimiser)
            optimiser.zero_grad()
        self.scaler.update()
        return value

    def _progress(self, passed: float) -> float:
        """Return the share of the training that is done, by whichever limit is nearest."""
        settings, shares = self.settings, [self.progress]
        if settings.steps:
            shares.append(self.step / settings.steps)
        if settings.epochs:
            shares.append(self.step * settings.batch * self.group.size / (settings.epochs * self.listed))
        if settings.minutes:
            # The step takes its share of the time that was left, so setting up does not eat the warm-up.
            left = settings.minutes * 60 - self.reserve - self.seconds
            self._by_clock += (1 - self._by_clock) * passed / (passed + left) if left > 0 else 1
            shares.append(self._by_clock)
        return min(1.0, max(shares))

    def _record(self, loss: float, before: float) -> None:
        parts = POINTS / POINTS_PER_SCORE
        due = int(self.progress * parts) > int(before * parts) and self.progress < 1
        score = self.score() if self.score and due else None
        self.network.train()
        self.curve.append(Point(self.step, self.seconds, learning_rate_at(before, self.settings), loss, score))
        if self.folder:
            write_curves(self.folder, self.curve, self.task.headline)
        if score is not None or int(self.progress * 10) > int(before * 10):
            scored = "" if score is None else f"  validation {self.task.headline} {score:.3f}"
            notify(f"{self.progress:4.0%}  step {self.step:,}  {self.seconds:.0f} s  loss {loss:.3f}{scored}")

    def _save(self, path: Path) -> None:
        tensors = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for number, optimiser in enumerate(self.optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser{number}/{index}/{name}": value for name, value in state.items()}
        tensors["clock"] = torch.tensor([self.step, self.progress, self._by_clock, self.seconds], dtype=torch.float64)
        rows = [[math.nan if value is None else value for value in point] for point in self.curve]
        write_tensors(path, tensors | {"curve": torch.tensor(rows, dtype=torch.float64)})

    def _resume(self, path: Path) -> None:
        tensors = read_tensors(path)

        def under(prefix: str) -> dict[str, torch.Tensor]:
            return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}

        load_into(self.network, under("network/"), path)
        for number, optimiser in enumerate(self.optimisers):
            parameters = [each for own in optimiser.param_groups for each in own["params"]]
            for index, parameter in enumerate(parameters):
                for name, value in under(f"optimiser{number}/{index}/").items():
                    # Fused AdamW pairs elements by their place in memory, so the state takes the parameter's layout.
                    like = torch.empty_like(parameter) if value.ndim else torch.empty((), device=parameter.device)
                    optimiser.state[parameter][name] = like.copy_(value)
        step, self.progress, self._by_clock, self._seconds_before = tensors["clock"].tolist()
        self.step = int(step)
        for at, seconds, learning_rate, loss, score in tensors["curve"].tolist():
            self.curve.append(Point(int(at), seconds, learning_rate, loss, None if math.isnan(score) else score))
        if self.group.is_main_process:
            notify(f"Resuming at step {self.step:,}, with {self.progress:.0%} done.")
