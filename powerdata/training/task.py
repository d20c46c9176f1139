"""What a kind of model provides, so that train, evaluate, predict and validate serve every kind."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np
import shapely
from msgspec import Struct

from powerdata.curate.suspects import Kind
from powerdata.errors import UsageError
from powerdata.formats.coco_types import Coco
from powerdata.shots import Pixels
from powerdata.training.run import Settings

if TYPE_CHECKING:
    from torch import Tensor, nn

    from powerdata.pipeline.dataset import Dataset
    from powerdata.training.predictor import Predictor

LINE_MODELS = ("lite", "gunets", "yunet", "yunet-l", "improvement1", "improvement2", "improvement3", "deeplabv3plus")
INSTANCE_MODELS = ("mask-rcnn", "ms-rcnn", "ms-rcnn-mirwm")

Scores = dict[str, float | None]
"""Fractions by name; None where the list holds nothing to measure one on."""


class Detection(Struct, frozen=True):
    label: str
    score: float
    geometry: shapely.Geometry
    """A polygon or multipolygon in the photo's pixels."""


class Scored(Struct):
    scores: Scores
    errors: dict[str, float]
    """How wrong the model is on each shot. The highest are drawn."""
    per_class: dict[str, Scores] = {}


class Disagreement(Struct, frozen=True):
    """How far a model's view of one shot is from its labels."""

    score: float
    """From 0, in agreement, to 1."""
    kind: Kind
    """What kind of mistake it looks like; "none" where there is nothing to point at."""
    where: tuple[int, int, int, int] | None
    """The x, y, width and height of the place, in the shot's pixels."""
    detail: str = ""
    """The same in words, such as "a cable seems to have no label"."""


class Examples(Protocol):
    """The training examples of one list. It is sent to loader processes, so it holds paths and no open file."""

    def __len__(self) -> int: ...

    def batch(self, indices: Sequence[int], random: np.random.Generator) -> Any:
        """Return tensors, in any nest of lists, tuples and dicts. All chance comes from `random`."""


class Task(Protocol):
    headline: str
    """The score that curves and summaries show."""
    columns: Sequence[str]
    """The scores that a table of runs shows."""

    def classes(self, dataset: Dataset) -> list[str]:
        """Return the classes to learn or score, or raise an error if the dataset has none for this kind of model."""

    def settings(self, model: str, *, paper: bool, gpu: bool) -> Settings:
        """Return the defaults, a length among them. The user may override only the fields that are not None here."""

    def network(self, settings: Settings, classes: Sequence[str], *, pretrained: bool) -> nn.Module:
        """Build the network. Without `pretrained`, stored weights will follow, and `settings.weights` is not read."""

    def examples(self, dataset: Dataset, coco: Coco, settings: Settings, classes: Sequence[str]) -> Examples: ...

    def loss(self, network: nn.Module, batch: Any, settings: Settings) -> Tensor:
        """Return the loss of a batch that is on the device. `network` may be wrapped: only call it, and once."""

    def detect(self, predictor: Predictor, pixels: Pixels) -> list[Detection]:
        """Find the objects in a whole photo."""

    def score(self, predictor: Predictor, dataset: Dataset, coco: Coco) -> Scored:
        """Score the images of `coco`. None is augmented, and a shot's images are all there or all absent."""

    def audit(self, predictor: Predictor, dataset: Dataset, coco: Coco) -> tuple[Scored, dict[str, Disagreement]]:
        """Score as `score` does, and say for each shot how the model disagrees with its labels."""

    def outputs(
        self, predictor: Predictor, folder: Path
    ) -> AbstractContextManager[Callable[[str, Pixels, str], list[Detection]]]:
        """Give a function that detects in a photo and writes this kind's own files for it under `folder`.

        The function takes a name for those files, the pixels, and the photo's path from `folder`.
        """


def task_of(model: str) -> Task:
    if model not in LINE_MODELS + INSTANCE_MODELS:
        raise UsageError(f"there is no model {model!r}. Choose from {', '.join(LINE_MODELS + INSTANCE_MODELS)}.")
    module = "line_task" if model in LINE_MODELS else "instance_task"
    return cast(Task, import_module(f"powerdata.training.{module}").TASK)


def default_model(dataset: Dataset) -> str:
    return "lite" if any(category.line for category in dataset.classes) else "ms-rcnn-mirwm"
