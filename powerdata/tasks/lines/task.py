"""How line models are trained."""

from collections.abc import Sequence

import torch
from msgspec.structs import replace
from torch import Tensor, nn

from powerdata.cables.sliding_window import STRIDE
from powerdata.errors import UsageError
from powerdata.formats.coco_types import Coco
from powerdata.loaders.masks import LineDataset
from powerdata.loaders.replay import WithGenerated
from powerdata.loaders.subsets import shots_in
from powerdata.models.lines.inputs import network_input
from powerdata.models.lines.losses import LOSSES
from powerdata.models.lines.starter import load_starter
from powerdata.models.registry import DEFAULT_MODELS, MODELS
from powerdata.store.dataset import Dataset
from powerdata.store.line_labels import require_lines
from powerdata.tasks.base import Examples
from powerdata.tasks.lines.labels import are_cables, most_shrink
from powerdata.tasks.lines.predictor import LinePredictor
from powerdata.tasks.run_record import FORMAT_VERSION, RunRecord, TrainSettings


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

    def settings(self, model: str, *, paper: bool, gpu: bool, weights: str | None = None) -> TrainSettings:
        spec = MODELS[model]
        if weights not in (None, *(choices := ("starter", "none") if spec.starter else ("none",))):
            raise UsageError(f"{model} takes --weights {' or '.join(choices)}, not {weights!r}.")
        if paper:
            published = TrainSettings(model=model, recipe="paper", rate=1e-4, schedule="constant", batch=4, size=512)
            return replace(published, loss=spec.paper_loss, weights="none", epochs=80)
        from_nothing = TrainSettings(
            model=model,
            optimiser="muon",
            rate=4e-3,
            weight_decay=0.05,
            batch=16 if gpu else 8,
            size=256 if gpu else 192,
            loss=spec.loss,
            weights="none",
            steps=8000,
        )
        if weights == "none" or not spec.starter:
            return from_nothing
        return replace(from_nothing, weights="starter", rate=1e-3)

    def fitted(self, dataset: Dataset, coco: Coco, run: RunRecord) -> RunRecord:
        if (run.settings.weights, run.settings.recipe) != ("starter", "default"):
            return run
        shots = [dataset.shots[shot] for shot in shots_in(coco)]
        shrink = most_shrink(dataset, shots)
        return replace(
            run, format_version=FORMAT_VERSION, shrink=shrink, only_cables=are_cables(dataset, shots, shrink)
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
        if pretrained and settings.weights == "starter":
            load_starter(network)
        return network.to(memory_format=torch.channels_last)

    def examples(self, dataset: Dataset, coco: Coco, run: RunRecord) -> Examples:
        augment = run.settings.recipe != "paper"
        real = LineDataset.for_training(dataset, coco, run.settings.size, augment=augment, shrink=run.shrink)
        return WithGenerated(real) if run.only_cables else real

    def loss(self, network: nn.Module, batch: Sequence[Tensor], settings: TrainSettings) -> Tensor:
        pixels, target, valid_mask = batch
        return LOSSES[str(settings.loss)](network(network_input(pixels)).float(), target.float(), valid_mask.float())
