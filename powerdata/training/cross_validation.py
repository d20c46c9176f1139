"""Two trainings within one time budget, each of which then judges the half of the shots that it never saw."""

import time
from collections.abc import Iterator, Sequence

import msgspec
import torch

from powerdata.formats.coco_types import Coco
from powerdata.metrics.types import Scored
from powerdata.progress import notify, pluralise
from powerdata.store.dataset import Dataset
from powerdata.tasks.devices import ProcessGroup, seeded
from powerdata.tasks.run_record import RunRecord
from powerdata.training.launch import CLOSING_SECONDS, seconds_per_image
from powerdata.training.loop import Training

JUDGING_COST = 3.5
"""How many times as long as scoring alone finding label errors is expected to take."""
LEAST_TRAINING = 0.5
"""The share of the budget that the models get even where that makes the whole run late."""


def cross_validate(
    dataset: Dataset, coco: Coco, halves: Sequence[list[str]], run: RunRecord, device: torch.device, started: float
) -> Iterator[tuple[int, Scored]]:
    """Yield, for each half of the shots, the steps of a model trained on it, and its scores on the other half.

    The scores come with label errors. The run's minutes, which count from `started`, cover both models.
    """
    for number, (learnt, judged) in enumerate([halves, halves[::-1]]):
        with seeded(run.settings.seed, device):
            training = Training(dataset, coco.subset(learnt, augmented=False), run, ProcessGroup(device))
            unseen = coco.subset(judged, augmented=False)
            notify(f"Model {number + 1} of 2 learns from {pluralise(len(learnt), 'shot')} and judges {len(judged):,}.")
            if minutes := run.settings.minutes:
                cost = seconds_per_image(training.predictor(), dataset, unseen)
                waiting = len(unseen.images if number else coco.subset(augmented=False).images)
                left = started + minutes * 60 - CLOSING_SECONDS - time.monotonic()
                seconds = (left - JUDGING_COST * cost * waiting) / (2 - number)
                least = LEAST_TRAINING * minutes * 60 / 2
                if seconds < least and not number:
                    notify(f"Judging every shot takes long, so this will pass the {minutes:g} minutes.")
                training.settings = msgspec.structs.replace(run.settings, minutes=max(seconds, least) / 60)
                training.started = time.monotonic()
            training.fit()
        yield training.step, training.predictor().score(dataset, unseen, find_label_errors=True, starter=True)
