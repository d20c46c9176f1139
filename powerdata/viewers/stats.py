"""A dataset in numbers."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct, structs

from powerdata.curate.statistics import Statistics, statistics_of
from powerdata.errors import Finding
from powerdata.files import PathLike
from powerdata.pipeline.dataset import Dataset
from powerdata.pipeline.split_types import SPLITS
from powerdata.pipeline.survey import survey
from powerdata.progress import counted


class ListCount(Struct):
    name: str
    images: int
    augmented: int
    empty: int
    """Images that show no object."""
    annotations: int
    classes: dict[str, int]
    """Annotations of each class."""


class Stats(Statistics):
    fingerprint: str
    images: int
    annotations: int
    lists: list[ListCount]
    """Empty where sources were named."""
    rule: str
    """How shots were grouped."""
    left_out: dict[str, int]
    """How many shots are not in use, by reason."""
    unlabelled: int
    findings: list[Finding]


def stats(*paths: PathLike) -> Stats:
    """Count the shots, objects and images of a dataset, or the shots and objects of sources."""
    return stats_of(survey(*paths))


def stats_of(dataset: Dataset) -> Stats:
    shots = [shot for shot in dataset.shots.values() if dataset.status[shot.id] == "ok"]
    places = {name: (place.split, place.group) for name, place in dataset.places.items() if place.split}
    numbers = statistics_of(shots, dataset.classes, places, SPLITS)
    lists = [_list_count(dataset, name) for name in dataset.lists()]
    return Stats(
        **structs.asdict(numbers),
        fingerprint=dataset.fingerprint,
        images=lists[0].images if lists else 0,
        annotations=lists[0].annotations if lists else 0,
        lists=lists,
        rule=dataset.rule,
        left_out=dict(Counter(status for status in dataset.status.values() if status != "ok")),
        unlabelled=len(dataset.unlabelled),
        findings=[*dataset.findings, *_gaps(numbers)],
    )


def _list_count(dataset: Dataset, name: str) -> ListCount:
    coco = dataset.coco(name)
    uses = Counter(annotation.category_id for annotation in coco.annotations)
    shown = {annotation.image_id for annotation in coco.annotations if not annotation.iscrowd}
    return ListCount(
        name=name,
        images=len(coco.images),
        augmented=sum(image.augmented for image in coco.images),
        empty=len(coco.images) - len(shown),
        annotations=len(coco.annotations),
        classes={category.name: uses[category.id] for category in dataset.classes},
    )


def _gaps(numbers: Statistics) -> Iterator[Finding]:
    for row in numbers.classes:
        absent = [split for split, count in row.splits.items() if not count]
        if absent and row.objects and not row.ignore:
            cause = f"it is in {counted(row.shots, 'shot')}, and none is in {' or '.join(absent)}."
            cure = "It cannot be both learnt and scored. Label it in more scenes, or merge it with --rename."
            yield Finding(row.name, "class-not-in-split", cause, cure, "warning")
