"""The stream of batches. A batch depends on the seed, the step and the process, so workers and resuming change none."""

import itertools
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import DataLoader, Dataset

from powerdata.training.run import Settings
from powerdata.training.task import Examples


class Batches(Dataset[Any]):
    def __init__(self, examples: Examples, settings: Settings, rank: int = 0, processes: int = 1) -> None:
        self.examples, self.settings, self.rank, self.processes = examples, settings, rank, processes

    def __getitem__(self, step: int) -> Any:
        seed, size, count = self.settings.seed, self.settings.batch, len(self.examples)
        first = (step * self.processes + self.rank) * size
        indices = [int(_order(seed, place // count, count)[place % count]) for place in range(first, first + size)]
        return self.examples.batch(indices, np.random.default_rng([seed, 1, first]))

    def stream(self, start: int, workers: int) -> Iterator[Any]:
        """Return the batches from step `start` on, without end."""
        context = "spawn" if workers else None
        steps = itertools.count(start)
        return iter(DataLoader(self, None, sampler=steps, num_workers=workers, multiprocessing_context=context))


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)
