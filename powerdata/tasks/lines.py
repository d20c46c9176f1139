"""Line segmentation: how its models are trained, and how they predict."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from powerdata.cables.sliding_window import STRIDE, blended
from powerdata.cables.trace import trace_cables
from powerdata.errors import UsageError
from powerdata.files import add_output
from powerdata.formats.coco_types import Coco
from powerdata.geometry.trace import trace
from powerdata.loaders.images import whole_shots
from powerdata.loaders.masks import LineDataset
from powerdata.metrics.lines import count_pixels
from powerdata.metrics.matches import Frame
from powerdata.metrics.types import Scored
from powerdata.models.lines.inputs import network_input
from powerdata.models.lines.losses import LOSSES
from powerdata.models.registry import DEFAULT_MODELS, MODELS
from powerdata.photos import encode_mask
from powerdata.scoring.compare import compare_mask, total
from powerdata.scoring.doubts.judge import judge_lines
from powerdata.scoring.drawing import draw_whole
from powerdata.shots import Detection, Pixels, Probabilities
from powerdata.store.dataset import Dataset
from powerdata.store.line_labels import require_lines
from powerdata.tasks.predictor import DetectAndWrite, Predictor, require_rgb
from powerdata.tasks.run_record import TrainSettings

SPECK = 16
"""Pieces of fewer pixels stay in the mask, but are not worth an object of their own."""


class LinePredictor(Predictor):
    """A line model. Each connected piece of its mask is one detection, of the first line class."""

    def detect(self, pixels: Pixels) -> list[Detection]:
        return self._pieces(line_probabilities(self, pixels))

    def pre_labels(self, pixels: Pixels) -> list[Detection]:
        return self._strokes(line_probabilities(self, pixels), pixels)

    def score(self, dataset: Dataset, coco: Coco, *, find_label_errors: bool = False, match: bool = False) -> Scored:
        shots, label_errors, lines = [], {}, dataset.line_classes if match else ()
        for name, (pixels, target, valid_mask) in whole_shots(dataset, coco):
            shot = dataset.shots[name]
            frame = Frame(name, (target.shape[1], target.shape[0]), (shot.photo.width, shot.photo.height))
            # Another dataset's images may be at a scale that the model was not trained at.
            foreign = frame.size != frame.photo_size and dataset.recipe.framing != self.run.framing
            probabilities = line_probabilities(self, dataset.pixels(shot) if foreign else pixels, target.shape)
            labels = draw_whole(shot, frame.size) if match else []
            mask = _mask(probabilities)
            shots.append(compare_mask(frame, count_pixels(mask, target, valid_mask), mask, valid_mask, labels, lines))
            if find_label_errors:
                label_errors[name] = judge_lines(dataset, shot, pixels, target, valid_mask, probabilities)
        return replace(total(shots, self.classes), label_errors=label_errors)

    @contextmanager
    def outputs(self, folder: Path) -> Iterator[DetectAndWrite]:
        def detect(name: str, pixels: Pixels, _: str) -> tuple[list[Detection], list[Detection]]:
            probabilities = line_probabilities(self, pixels)
            add_output(folder / "masks", f"{name}.png", encode_mask(_mask(probabilities)))
            return self._pieces(probabilities), self._strokes(probabilities, pixels)

        yield detect

    def _strokes(self, probabilities: Probabilities, pixels: Pixels) -> list[Detection]:
        # Enlarged to the photo's size, a resized run's crisp ridges would pass for smears.
        as_seen = cv2.resize(probabilities, self.at_scale(pixels).shape[1::-1], interpolation=cv2.INTER_AREA)
        return trace_cables(np.asarray(as_seen, np.float32), self.classes[0], (pixels.shape[1], pixels.shape[0]))

    def _pieces(self, probabilities: Probabilities) -> list[Detection]:
        _, numbers, boxes, _ = cv2.connectedComponentsWithStats(_mask(probabilities))
        detections = []
        for number, (x, y, width, height, area) in enumerate(boxes.tolist()):
            if number and area >= SPECK:
                box = np.s_[y : y + height, x : x + width]
                piece = numbers[box] == number
                score = min(1.0, float(probabilities[box][piece].mean()))
                detections.append(Detection(self.classes[0], score, trace(piece, (x, y))))
        return detections


class LineTask:
    predictor = LinePredictor
    headline = "iou"
    columns: Sequence[str] = (
        *("iou", "f1", "precision", "recall"),
        *("mean_iou", "mean_f1"),
        *("correctness", "completeness", "quality"),
    )

    def classes(self, dataset: Dataset) -> list[str]:
        require_lines(dataset, "a line model", f"use an instance model such as {DEFAULT_MODELS['instances']}")
        return list(dataset.line_classes)

    def settings(self, model: str, *, paper: bool, gpu: bool) -> TrainSettings:
        if paper:
            loss = MODELS[model].paper_loss
            return TrainSettings(
                model=model, recipe="paper", rate=1e-4, schedule="constant", batch=4, size=512, loss=loss, epochs=80
            )
        return TrainSettings(
            model=model,
            optimiser="muon",
            rate=4e-3,
            weight_decay=0.05,
            batch=16 if gpu else 8,
            size=256 if gpu else 192,
            loss=MODELS[model].loss,
            steps=8000,
        )

    def network(self, settings: TrainSettings, classes: Sequence[str], *, pretrained: bool) -> nn.Module:
        if settings.size % STRIDE or settings.size < 2 * STRIDE:
            raise UsageError(
                f"--size {settings.size}: a line model needs a multiple of {STRIDE}, from {2 * STRIDE} up."
            )
        if settings.loss not in LOSSES:
            raise UsageError(f"there is no loss {settings.loss!r}. Choose from {', '.join(LOSSES)}.")
        model = MODELS[settings.model]
        if settings.batch < (least := model.min_batch):
            raise UsageError(f"{settings.model} normalises over the batch, so --batch must be {least} or more.")
        network: nn.Module = model.build()
        return network.to(memory_format=torch.channels_last)

    def examples(self, dataset: Dataset, coco: Coco, settings: TrainSettings, classes: Sequence[str]) -> LineDataset:
        return LineDataset.for_training(dataset, coco, settings.size, augment=settings.recipe != "paper")

    def loss(self, network: nn.Module, batch: Sequence[Tensor], settings: TrainSettings) -> Tensor:
        pixels, target, valid_mask = batch
        return LOSSES[str(settings.loss)](network(network_input(pixels)).float(), target.float(), valid_mask.float())


@torch.no_grad()
def line_probabilities(predictor: Predictor, pixels: Pixels, shape: tuple[int, ...] | None = None) -> Probabilities:
    """Return the probability of a line at each pixel of an RGB photo.

    The network sees the photo at the scale of its training. The result has `shape`, by default the photo's own.
    """
    require_rgb(pixels)

    def predict(window: Pixels) -> Probabilities:
        return torch.sigmoid(predictor.network(network_input(window).to(predictor.device)))[0, 0].cpu().numpy()

    height, width = (shape or pixels.shape)[:2]
    return blended(predict, predictor.at_scale(pixels), MODELS[predictor.run.settings.model].window, (width, height))


def _mask(probabilities: Probabilities) -> Pixels:
    return (probabilities > 0.5).view(np.uint8)
