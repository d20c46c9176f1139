"""A trained network, ready for photos."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from powerdata.errors import UsageError
from powerdata.formats.coco_types import Coco
from powerdata.metrics.types import Scored
from powerdata.shots import Detection, Pixels
from powerdata.store.dataset import Dataset
from powerdata.tasks.run_record import RunRecord
from powerdata.transforms.pixels import at_working_size


class Prediction(NamedTuple):
    """What a predictor's `detect` and `pre_labels` would give for one photo, and how to store the task's own files."""

    detections: list[Detection]
    pre_labels: list[Detection]
    write: Callable[[str, str], None]
    """Takes a name for the photo's files, and its path from the output folder."""


Predict = Callable[[Pixels], Prediction]


def require_rgb(pixels: object) -> None:
    """Refuse anything but H x W x 3 bytes. A network would take floats from 0 to 1 for a black photo."""
    if not (isinstance(pixels, np.ndarray) and pixels.dtype == np.uint8 and pixels.shape[2:] == (3,)):
        given = f"{pixels.dtype} of shape {pixels.shape}" if isinstance(pixels, np.ndarray) else type(pixels).__name__
        raise UsageError(f"`pixels` takes a uint8 array of H x W x 3 in RGB, not {given}.")


class Predictor(ABC):
    """A trained model: its `network` on a `device`, the `run` that made it and the names of its `classes`."""

    def __init__(self, run: RunRecord, network: nn.Module, device: torch.device) -> None:
        self.run, self.classes, self.device = run, run.classes, device
        self.network = network.to(device).eval()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(classes={self.classes}, device={str(self.device)!r})"

    @property
    def parameters(self) -> int:
        """The number of the network's parameters."""
        return sum(parameter.numel() for parameter in self.network.parameters())

    @property
    def lanes(self) -> int:
        """How many photos it may work on at once."""
        return 1

    @abstractmethod
    def detect(self, pixels: Pixels) -> list[Detection]:
        """Return the objects in a photo of any size, given as H x W x 3 RGB bytes."""

    @abstractmethod
    def pre_labels(self, pixels: Pixels) -> list[Detection]:
        """Return the objects as a person would draw them, in few points: strokes or polygons."""

    @abstractmethod
    def score(
        self,
        dataset: Dataset,
        coco: Coco,
        *,
        find_label_errors: bool = False,
        match: bool = False,
        starter: bool = False,
        keep: int = 0,
    ) -> Scored:
        """Score the images of `coco`. None may be augmented, and a shot's images must be all there or all absent.

        With `find_label_errors`, the result also holds the likeliest error in each shot's labels. With `match`, it
        holds each object as matched, missing or extra. With `starter`, a line model's holds the starter's scores too.
        It may hold the detections in the `keep` worst shots, which saves predicting again to draw those.
        """

    @abstractmethod
    def outputs(self, folder: Path) -> AbstractContextManager[Predict]:
        """Give a function that predicts on a photo, whose own files for this task go under `folder`."""

    def at_scale(self, pixels: Pixels) -> Pixels:
        """Return a photo at the size that the run's dataset would give it."""
        return at_working_size(pixels, self.run.framing)
