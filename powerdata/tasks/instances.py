"""Instance segmentation: how its models are trained, and how they predict."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import shapely
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from powerdata.errors import PowerdataError, UsageError
from powerdata.files import write_whole
from powerdata.formats.coco_types import Coco
from powerdata.formats.names import class_key
from powerdata.geometry.repair import join_polygons, polygons_in
from powerdata.loaders.images import stored_images
from powerdata.loaders.objects import InstanceDataset
from powerdata.metrics.instance_errors import instance_label_error
from powerdata.metrics.instances import KINDS, Compared, Label, Record, categories, instances_of, results
from powerdata.metrics.matches import Frame
from powerdata.metrics.types import SURE, Scored
from powerdata.models.instances.backbone import BACKBONES, load_backbone
from powerdata.models.instances.rcnn import RcnnConfig
from powerdata.models.instances.targets import Target
from powerdata.models.registry import MODELS
from powerdata.progress import track
from powerdata.scoring.compare import compare_objects, total
from powerdata.shots import Detection, Pixels
from powerdata.store.dataset import Dataset, object_classes
from powerdata.tasks.predictor import Predict, Prediction, Predictor
from powerdata.tasks.run_record import RunRecord, TrainSettings
from powerdata.tasks.sliced_detection import detect_instances
from powerdata.transforms.options import Tiling
from powerdata.transforms.sample import base_samples
from powerdata.transforms.shapes import ShapeTransformer

_SMALL = RcnnConfig(width=64, anchor=16, proposals=100, rois=64, head_norm=True)
_TINY = replace(_SMALL, width=32, hidden=256, rois=32)
_CRUMB = 0.05
"""A part or a hole is left out of a pre-label if it has less than this share of the largest part's area."""


class InstancePredictor(Predictor):
    """An instance model. `detect` gives the sure objects; scores and COCO results take the less sure ones too."""

    def detect(self, pixels: Pixels) -> list[Detection]:
        return _sure(detect_instances(self, pixels))

    def pre_labels(self, pixels: Pixels) -> list[Detection]:
        return [simplified(each) for each in self.detect(pixels)]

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
        shots, compared = list(self._compare(dataset, coco)), []
        sizes = {shot.shot: (photo.width, photo.height) for shot in shots for photo in [dataset.shots[shot.shot].photo]}
        lines = set(map(class_key, dataset.line_classes))
        cables = [name for name in self.classes if class_key(name) in lines] if match else None
        for shot in shots:
            (labels, found), frame = shot.instances(), Frame(shot.shot, (shot.width, shot.height), sizes[shot.shot])
            compared.append(compare_objects(frame, found, labels, self.classes, cables))
        scored = total(compared, self.classes)
        # Label errors are found in any case, because they rank the worst shots.
        class_reliability = {name: own["mask_ap50"] or 0.0 for name, own in scored.per_class.items()}
        errors = {shot.shot: instance_label_error(shot, class_reliability, sizes[shot.shot]) for shot in shots}
        return replace(scored, errors={name: error.score for name, error in errors.items()}, label_errors=errors)

    @contextmanager
    def outputs(self, folder: Path) -> Iterator[Predict]:
        images: list[Record] = []
        records: dict[str, list[Record]] = {kind: [] for kind in KINDS}

        def predict(pixels: Pixels) -> Prediction:
            detections, (height, width, _) = detect_instances(self, pixels), pixels.shape

            def record(_: str, path: str) -> None:
                images.append({"id": len(images) + 1, "file_name": path, "width": width, "height": height})
                found = instances_of(detections, height, width)
                for kind in KINDS:
                    records[kind] += results(found, len(images), self.classes, kind)

            sure = _sure(detections)
            return Prediction(sure, [simplified(each) for each in sure], record)

        yield predict
        for kind in KINDS:
            write_whole(folder / f"{kind}_results.json", json.dumps(records[kind]).encode())
        # Last, because `predict` takes it as the sign that the results are whole.
        index = {"info": {"description": "model-labelled"}, "images": images, "categories": categories(self.classes)}
        write_whole(folder / "images.json", json.dumps(index).encode())

    def _compare(self, dataset: Dataset, coco: Coco) -> Iterator[Compared]:
        """Yield each shot's labels and detections. Tiles cut and repeat objects, so tiled shots are taken whole."""
        known = {class_key(name): name for name in self.classes}
        names = {c.name: None if c.ignore else known.get(class_key(c.name), c.name) for c in coco.categories}
        by_id = {each.id: names[each.name] for each in coco.categories}
        whole = any(isinstance(framing, Tiling) for framing in (dataset.recipe.framing, self.run.framing))
        shown = {stored.image.shots[0]: stored for stored in stored_images(dataset, coco)}
        for name, image in track(shown.items(), "Scoring", len(shown)):
            if whole:
                shot = dataset.shots[name]
                pixels = dataset.pixels(shot)
                [(_, drawn)] = ShapeTransformer([shot]).transform(base_samples(shot, name, None))
                labels = [Label(names[shape.label], rings, shape.crowd) for shape, rings in drawn]
            else:
                pixels, own = image.pixels(), image.annotations
                labels = [Label(by_id[each.category_id], each.segmentation, bool(each.iscrowd)) for each in own]
            yield Compared(name, pixels.shape[1], pixels.shape[0], labels, detect_instances(self, pixels))


class InstanceTask:
    predictor = InstancePredictor
    headline = "mask_ap"
    columns: Sequence[str] = ("box_ap", "mask_ap", "mask_ap50", "mask_ap75")

    def classes(self, dataset: Dataset) -> list[str]:
        names = object_classes(dataset)
        if not names:
            raise PowerdataError(f"{dataset.root}: it has no class to learn.\nLabel some objects, and build it again.")
        return names

    def settings(self, model: str, *, paper: bool, gpu: bool, weights: str | None = None) -> TrainSettings:
        small = TrainSettings(
            model=model,
            rate=5e-4,
            weight_decay=0.05,
            clip=1.0,
            batch=4 if gpu else 2,
            size=640 if gpu else 384,
            backbone="resnet18",
            weights="imagenet",
            steps=5000 if gpu else 2000,
        )
        if not paper:
            return small
        sgd = replace(small, optimiser="sgd", rate=2e-4, weight_decay=1e-4, schedule="constant", clip=None, batch=2)
        return replace(sgd, recipe="paper", mixed_precision=False, size=1024, backbone="resnet50", steps=100_000)

    def network(self, settings: TrainSettings, classes: Sequence[str], *, pretrained: bool) -> nn.Module:
        backbone = str(settings.backbone)
        if backbone not in BACKBONES:
            raise UsageError(f"there is no backbone {backbone!r}. Choose from {', '.join(BACKBONES)}.")
        # Nobody has trained the tiny backbone on ImageNet.
        weights = "none" if (backbone, settings.weights) == ("tiny", "imagenet") else str(settings.weights)
        config = _TINY if backbone == "tiny" else RcnnConfig() if settings.recipe == "paper" else _SMALL
        config = replace(config, backbone=backbone, frozen=weights != "none")
        network: nn.Module = MODELS[settings.model].build(len(classes), config)
        if pretrained:
            load_backbone(network.get_submodule("backbone.body"), f"{backbone}.a1_in1k", weights)
        return network

    def fitted(self, dataset: Dataset, coco: Coco, run: RunRecord) -> RunRecord:
        return run

    def examples(self, dataset: Dataset, coco: Coco, run: RunRecord) -> InstanceDataset:
        return InstanceDataset.for_training(dataset, coco, run.settings.size, augment=run.settings.recipe != "paper")

    def loss(self, network: nn.Module, batch: Any, settings: TrainSettings) -> Tensor:
        images, targets = batch
        losses = network(images, [Target(*target) for target in targets])
        return torch.stack(list(losses.values())).sum()


def simplified(detection: Detection) -> Detection:
    """Return a detection without crumbs and pinholes, and with vertices few enough for a person to drag."""
    parts = polygons_in(detection.geometry)
    least = _CRUMB * max(part.area for part in parts)
    solid = [
        shapely.Polygon(part.exterior, [hole for hole in part.interiors if shapely.Polygon(hole).area >= least])
        for part in parts
        if part.area >= least
    ]
    outline = shapely.union_all(solid)
    # Area over perimeter is half of a thin shape's width, so a pole keeps its outline as well as a tower does.
    tolerance = max(1.0, outline.area / outline.length / 5)
    return replace(detection, geometry=join_polygons(polygons_in(outline.simplify(tolerance))))


def _sure(detections: list[Detection]) -> list[Detection]:
    return [each for each in detections if each.score >= SURE and not each.geometry.is_empty]
