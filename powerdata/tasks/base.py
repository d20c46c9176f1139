"""What a task, lines or instances, provides for training, and which task a model has. Importing it needs no torch."""

from __future__ import annotations

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from powerdata.errors import UsageError
from powerdata.formats.coco_types import Coco
from powerdata.models.registry import DEFAULT_MODELS, MODELS
from powerdata.store.dataset import Dataset
from powerdata.tasks.run_record import RunRecord, TrainSettings

if TYPE_CHECKING:
    from torch import Tensor, device, nn

    from powerdata.tasks.predictor import Predictor

_TASKS = {"lines": "powerdata.tasks.lines.task:LineTask", "instances": "powerdata.tasks.instances:InstanceTask"}


class Examples(Protocol):
    """The training examples of one subset. It is sent to loader processes, so it holds paths and no open file."""

    def __len__(self) -> int: ...

    def batch(self, indices: Sequence[int], random: np.random.Generator) -> Any:
        """Return tensors, in any nest of lists and tuples. All randomness comes from `random`."""


class Task(Protocol):
    """What differs between line and instance models, so that one training loop serves both."""

    headline: str
    """The score that curves and summaries show."""
    columns: Sequence[str]
    """The scores that a table of runs shows."""

    def classes(self, dataset: Dataset) -> list[str]:
        """Return the classes to learn or score, or raise an error if the dataset has none for this task."""

    def settings(self, model: str, *, paper: bool, gpu: bool, weights: str | None = None) -> TrainSettings:
        """Return the defaults, a length among them. The user may override only the fields that are not None here.

        `weights` is what the user wants to start from, where that asks for other defaults.
        """

    def fitted(self, dataset: Dataset, coco: Coco, run: RunRecord) -> RunRecord:
        """Return a run with what it takes from the labels of `coco`, its training images."""

    def network(self, settings: TrainSettings, classes: Sequence[str], *, pretrained: bool) -> nn.Module:
        """Build the network. Without `pretrained`, stored weights will follow, and `settings.weights` is not read."""

    def examples(self, dataset: Dataset, coco: Coco, run: RunRecord) -> Examples:
        """Return the images of `coco` as training examples."""

    def loss(self, network: nn.Module, batch: Any, settings: TrainSettings) -> Tensor:
        """Return the loss of a batch that is on the device. `network` may be wrapped: only call it, and once."""

    def predictor(self, run: RunRecord, network: nn.Module, device: device) -> Predictor:
        """Return the network as a predictor. It is moved to the device and put in evaluation mode, not copied."""


def task_of(model: str) -> Task:
    """Return the task of the model of that name. Only that task is imported, since torchvision takes seconds."""
    if model not in MODELS:
        raise UsageError(f"there is no model {model!r}. Choose from {', '.join(MODELS)}.")
    task: Task = resolve_name(_TASKS[MODELS[model].task])()
    return task


def default_model(dataset: Dataset) -> str:
    """Return the name of the default line model if the dataset has a line class, else of the instance model."""
    return DEFAULT_MODELS["lines" if dataset.line_classes else "instances"]
