"""A line model at work: its masks, objects, strokes and scores."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from heapq import nlargest
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely
import torch
from msgspec.structs import replace
from torch import nn

from powerdata.cables.line_map import LineMap
from powerdata.cables.sliding_window import blended
from powerdata.cables.starter import ANY, shrunk_size
from powerdata.files import add_output
from powerdata.formats.coco_types import Coco
from powerdata.geometry.repair import join_polygons, polygons_in
from powerdata.geometry.trace import trace_parts
from powerdata.loaders.images import StoredImage, images_by_shot, joined
from powerdata.metrics.lines import PixelCounts, count_pixels, line_scores
from powerdata.metrics.matches import Frame
from powerdata.metrics.types import LabelError, Scored
from powerdata.models.lines.inputs import network_input
from powerdata.models.lines.starter import load_starter
from powerdata.models.registry import MODELS
from powerdata.photos import encode_mask
from powerdata.scoring.compare import Comparison, compare_mask, total
from powerdata.scoring.doubts.judge import judge_lines
from powerdata.scoring.drawing import draw_whole
from powerdata.shots import Detection, Pixels, Probabilities, Size
from powerdata.store.dataset import Dataset
from powerdata.tasks.devices import half_type
from powerdata.tasks.predictor import Predict, Prediction, Predictor, require_rgb
from powerdata.tasks.side_by_side import room_for, side_by_side
from powerdata.transforms.pixels import scaled

SPECK = 16
"""Pieces of fewer pixels stay in the mask, but are not worth an object of their own."""
_LIGHT = 1_000_000
"""A network of fewer parameters takes less time than the work around it, and little memory."""
_MOST_KEPT = 16
"""Of how many shots a scoring may keep the probabilities."""


class _Compared(NamedTuple):
    """What is kept of one shot that was scored."""

    comparison: Comparison
    starter: PixelCounts | None
    label_error: LabelError | None


class LinePredictor(Predictor):
    """A line model. Each connected piece of its mask is one detection, of the first line class."""

    @property
    def lanes(self) -> int:
        return 8 if self.parameters < _LIGHT else 1

    def detect(self, pixels: Pixels) -> list[Detection]:
        return self._detections(self.line_map(pixels), _size(pixels))

    def pre_labels(self, pixels: Pixels) -> list[Detection]:
        return self.line_map(pixels).strokes(self.classes[0], _size(pixels))

    def line_map(self, pixels: Pixels) -> LineMap:
        """Return what the network sees in an RGB photo, which it is shown at the scale of its training."""
        require_rgb(pixels)
        framed = self.at_scale(pixels)
        shown = scaled(framed, shrunk_size(*_size(framed), self.run.shrink))
        return LineMap(blended(self._predict, shown, MODELS[self.run.settings.model].window), self.run.only_cables)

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
        compare = partial(self._compare, dataset, find_label_errors, match, self._starter(dataset) if starter else None)
        shots, worst = [], list[tuple[Comparison, LineMap]]()
        for shot, seen in side_by_side(compare, list(images_by_shot(dataset, coco).values()), self.lanes):
            shots.append(shot)
            worst = nlargest(min(keep, _MOST_KEPT), [*worst, (shot.comparison, seen)], key=lambda pair: pair[0].error)
        photos = {each.shot: (seen, dataset.shots[each.shot].photo) for each, seen in worst}
        return replace(
            total([shot.comparison for shot in shots], self.classes),
            label_errors={shot.comparison.shot: shot.label_error for shot in shots if shot.label_error},
            starter=line_scores(shot.starter for shot in shots if shot.starter) if starter else {},
            detections={name: self._detections(seen, (it.width, it.height)) for name, (seen, it) in photos.items()},
        )

    @contextmanager
    def outputs(self, folder: Path) -> Iterator[Predict]:
        def predict(pixels: Pixels) -> Prediction:
            seen, size = self.line_map(pixels), _size(pixels)
            data = encode_mask(mask := seen.mask(size))
            return Prediction(
                self._pieces(mask, seen.probabilities(size)),
                seen.strokes(self.classes[0], size),
                lambda name, _: add_output(folder / "masks", f"{name}.png", data),
            )

        yield predict

    def _starter(self, dataset: Dataset) -> "LinePredictor":
        """Return the starter as a model for a dataset's images. It is the same whatever this run is."""
        settings = replace(self.run.settings, model="lite", mixed_precision=True)
        run = replace(self.run, settings=settings, framing=dataset.recipe.framing, shrink=ANY, only_cables=True)
        # Building a network draws random weights.
        with torch.random.fork_rng(devices=[]):
            network = MODELS["lite"].build().to(memory_format=torch.channels_last)
        load_starter(network)
        return LinePredictor(run, network, self.device)

    def _compare(
        self, dataset: Dataset, judge: bool, match: bool, starter: "LinePredictor | None", images: Sequence[StoredImage]
    ) -> tuple[_Compared, LineMap]:
        shot = dataset.shots[images[0].image.shots[0]]
        with room_for(shot.photo):
            pixels, target, valid_mask = whole = joined(dataset, images)
            frame = Frame(shot.id, size := _size(target), (shot.photo.width, shot.photo.height))
            # Another dataset's images may be at a scale that the model was not trained at.
            foreign = size != frame.photo_size and dataset.recipe.framing != self.run.framing
            own = self.line_map(dataset.pixels(shot) if foreign else pixels)
            mask, other, error = own.mask(size), starter.line_map(pixels) if starter else None, None
            labels, lines = (draw_whole(shot, size), dataset.line_classes) if match else ([], [])
            if judge:
                error = judge_lines(dataset, shot, *whole, *(each.probabilities(size) for each in (own, other) if each))
            comparison = compare_mask(frame, count_pixels(mask, target, valid_mask), mask, valid_mask, labels, lines)
            by_starter = count_pixels(other.mask(size), target, valid_mask) if other else None
            return _Compared(comparison, by_starter, error), own

    def _predict(self, window: Pixels) -> Probabilities:
        # On a GPU the network is no longer what takes the time.
        half = self.device.type == "cpu" and self.run.settings.mixed_precision and half_type(self.device) is not None
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=half):
            logits = self._folded(network_input(window).to(self.device))
        return np.asarray(logits.float().sigmoid()[0, 0].cpu().numpy())

    @cached_property
    def _folded(self) -> nn.Module:
        """A copy of the network in which each convolution does the work of the batch norm after it."""
        network = copy.deepcopy(self.network)
        for layers in [each for each in network.modules() if type(each) is nn.Sequential]:
            for index, (first, second) in enumerate(pairwise(list(layers))):
                if type(first) is nn.Conv2d and type(second) is nn.BatchNorm2d:
                    layers[index], layers[index + 1] = nn.utils.fuse_conv_bn_eval(first, second), nn.Identity()
        return network

    def _detections(self, seen: LineMap, size: Size) -> list[Detection]:
        return self._pieces(seen.mask(size), seen.probabilities(size))

    def _pieces(self, mask: Pixels, probabilities: Probabilities) -> list[Detection]:
        count, numbers = cv2.connectedComponents(mask)
        places = np.flatnonzero(mask)
        own = numbers.ravel()[places].astype(np.intp)
        areas, sums = np.bincount(own, minlength=count), np.bincount(own, probabilities.ravel()[places], count)
        large = np.zeros_like(mask)
        large.ravel()[places[areas[own] >= SPECK]] = 1
        parts = [join_polygons(polygons_in(part)) for part in trace_parts(large)]
        x, y = shapely.get_coordinates(shapely.point_on_surface(parts)).astype(int).T
        return [
            # A cable that was traced is sure enough to be shown, however faint.
            Detection(self.classes[0], float(np.clip(sums[number] / areas[number], 0.5, 1)), part)
            for number, part in sorted(zip(numbers[y, x].tolist(), parts, strict=True), key=lambda pair: pair[0])
        ]


def _size(image: Pixels) -> Size:
    return image.shape[1], image.shape[0]
