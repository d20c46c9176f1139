"""A dataset's lists as training and scoring need them, and scores summed up over folds."""

import statistics
from collections.abc import Collection, Sequence

import msgspec

from powerdata.curate.verdicts import in_force, read_verdicts
from powerdata.errors import PowerdataError
from powerdata.formats.coco_types import Coco
from powerdata.pipeline.dataset import Dataset
from powerdata.training.images import damaged_image
from powerdata.training.task import Scores


def list_names(dataset: Dataset, fold: int | None) -> tuple[str, str | None]:
    """Return the names of the list to train on and, where there is one, of the list to validate on."""
    if fold is not None:
        return f"fold{fold}_train", f"fold{fold}_val"
    return ("train", "val" if "val" in dataset.lists() else None) if "train" in dataset.lists() else ("all", None)


def usable(dataset: Dataset, name: str = "all") -> Coco:
    """Return a list without the shots that were given a verdict since the last build. Its images must be there."""
    coco = dataset.coco(name)
    verdicts = in_force(read_verdicts(dataset.root), list(dataset.shots.values()))
    coco = part_of(coco, set(shots_of(coco)) - verdicts.keys(), augmented=True)
    for path in map(dataset.image_path, coco.images):
        if not path.is_file():
            raise PowerdataError(f"{path}: the image is missing.\nRun `powerdata build` to write it again.")
        if not path.stat().st_size:
            raise damaged_image(path)
    return coco


def shots_of(coco: Coco) -> list[str]:
    return list(dict.fromkeys(shot for image in coco.images for shot in image.shots))


def digests_of(dataset: Dataset, coco: Coco) -> set[str]:
    return {dataset.shots[shot].photo.digest for shot in shots_of(coco)}


def part_of(coco: Coco, shots: Collection[str] | None = None, *, augmented: bool = False) -> Coco:
    """Return the images that show only the given shots, by default any, with or without the augmented ones."""
    wanted = set(shots_of(coco) if shots is None else shots)
    images = [image for image in coco.images if wanted.issuperset(image.shots) and (augmented or not image.augmented)]
    ids = {image.id for image in images}
    annotations = [annotation for annotation in coco.annotations if annotation.image_id in ids]
    return msgspec.structs.replace(coco, images=images, annotations=annotations)


def mean_and_deviation(results: Sequence[Scores]) -> tuple[Scores, Scores]:
    """Return each score's mean and sample standard deviation over the results that have it."""
    names = dict.fromkeys(name for scores in results for name in scores)
    values = {name: [value for scores in results if (value := scores.get(name)) is not None] for name in names}
    mean = {name: statistics.fmean(each) if each else None for name, each in values.items()}
    return mean, {name: statistics.stdev(each) if len(each) > 1 else None for name, each in values.items()}
