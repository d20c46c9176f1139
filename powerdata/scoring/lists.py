"""Which list is scored, which of its images the labels cover, and what becomes of the others."""

from collections.abc import Collection, Iterable
from functools import cache, partial
from typing import Literal, NamedTuple

from powerdata.errors import PowerdataError
from powerdata.geometry.graph import grouped
from powerdata.progress import abbreviate, notify, pluralise
from powerdata.scoring.jobs import ShotJob
from powerdata.scoring.labels.base import Labels
from powerdata.scoring.views import View, Views
from powerdata.shots import Shot
from powerdata.store.dataset import Dataset
from powerdata.store.fingerprints import fingerprints_of
from powerdata.store.recipe import Recipe

Absent = Literal["empty", "skip"]

_BY_DEFAULT: dict[str, Absent] = {"results": "empty", "yolo": "empty", "source": "skip"}
_OUTCOMES = {
    "empty": "They count as images in which nothing was found; --absent skip leaves their shots out.",
    "skip": "Those shots are not scored; --absent empty takes them as images in which nothing was found.",
}


class Plan(NamedTuple):
    split: str
    jobs: list[ShotJob]
    absent: list[str]
    """The names of the images that have no labels."""
    fingerprint: str


def plan(labels: Labels, split: str | None, absent: Absent | None) -> Plan:
    """Return the work for a list. Raise an error if images have no labels and nothing says what that means."""
    views, dataset = labels.views, labels.views.dataset
    _require_own_tiling(labels)
    given = grouped((view.shot, view) for view in labels.items)
    images_of = cache(partial(_images, views))
    names = dataset.subsets or ["all"]
    if split is None:
        split = _likeliest(labels, {name: images_of(name).keys() for name in names})
        if others := len(given.keys() & images_of("all").keys() - images_of(split).keys()):
            notify(f"Scoring the {split} list. The labels cover {pluralise(others, 'more shot')}; see --split.")
    elif split not in names:
        raise PowerdataError(f"{dataset.root}: it has no list {split!r}.\nChoose from {', '.join(names)} with --split.")
    if not (listed := images_of(split)):
        raise PowerdataError(f"{dataset.root}: the {split} list is empty.\nChoose another with --split.")
    if given and given.keys().isdisjoint(listed):
        raise PowerdataError(
            f"{labels.root}: it labels no shot of the {split} list, but {abbreviate(sorted(given), 3)}.\n"
            "Choose another list with --split."
        )
    on_tiles = any(view.window for view in labels.items)
    jobs, lacking = {}, {}
    for shot, images in listed.items():
        own = given.get(shot, [])
        if len({view.window is None for view in own}) > 1:
            cure = "Name a folder with one kind alone."
            raise PowerdataError(f"{labels.root}: it labels both {shot} and tiles of it.\n{cure}")
        wanted = images if (own[0].window if own else on_tiles) else [views.whole[shot]]
        jobs[shot] = ShotJob(dataset.shots[shot], {view: labels.items.get(view) for view in (*wanted, *own)})
        if unlabelled := [views.names[view] for view in wanted if view not in labels.items]:
            lacking[shot] = unlabelled
    without = [name for own in lacking.values() for name in own]
    if without and _settle(labels, split, without, absent) == "skip":
        jobs = {shot: job for shot, job in jobs.items() if shot not in lacking}
    if not jobs:
        cure = "Predict on the other tiles too, or take them as empty with --absent empty."
        raise PowerdataError(f"{labels.root}: no shot of the {split} list has labels on all its tiles.\n{cure}")
    skipped, shots = listed.keys() - jobs.keys(), list(jobs.values())
    fingerprint = list_fingerprint(dataset, split, skipped) if dataset.subsets else photos_fingerprint(dataset, shots)
    note_model_labels(split, [job.shot for job in shots])
    return Plan(split, shots, without, fingerprint)


def note_model_labels(name: str, shots: Collection[Shot]) -> None:
    """Say so if most labels of the shots of a list are as a model drew them."""
    drawn, count = sum(len(shot.by_model) for shot in shots), sum(len(shot.shapes) for shot in shots)
    if 2 * drawn > count:
        notify(
            f"{drawn:,} of {pluralise(count, 'label')} in the {name} list are as a model drew them, "
            "so this score partly measures agreement with that model."
        )


def list_fingerprint(dataset: Dataset, name: str, skipped: Collection[str] = ()) -> str:
    """Return the fingerprint of a list as it is scored: without the shots that have a verdict, or are `skipped`."""
    return dataset.fingerprints_without({*dataset.verdicts, *skipped})[name]


def photos_fingerprint(dataset: Dataset, jobs: Iterable[ShotJob]) -> str:
    """Return the fingerprint of shots that are scored at the size of their photos, whatever the recipe."""
    return fingerprints_of([job.shot for job in jobs], dataset.classes, {}, Recipe())["all"]


def _require_own_tiling(labels: Labels) -> None:
    """Refuse tiles of another size or overlap. Some of them have the names of the dataset's, but show other pixels."""
    tiled = {view.shot for view in labels.items if view.window}
    if others := sorted(name for name in labels.strays if tiled & labels.views.shots_of_tile(name)):
        raise PowerdataError(
            f"{labels.root}: it has tiles that the dataset lacks, as another tiling would: {abbreviate(others, 3)}.\n"
            "Predict on the dataset's tiles into an empty folder, or name the dataset that these were cut from."
        )


def _images(views: Views, name: str) -> dict[str, list[View]]:
    """Return the unaugmented images of each shot of a list that has no verdict."""
    if not views.dataset.subsets:
        return {shot.id: [views.whole[shot.id]] for shot in views.dataset}
    left_out = views.dataset.verdicts
    own = (views.of_window(image.shots[0], image.window) for image in views.images(name) if image.window)
    return grouped((view.shot, view) for view in own if view.shot not in left_out)


def _likeliest(labels: Labels, lists: dict[str, Collection[str]]) -> str:
    """Return the list that holds all labelled shots or else, as `eval` does, test or val."""
    labelled = {view.shot for view in labels.items}.intersection(lists["all"])
    held_out = [name for name in ("test", "val") if lists.get(name)]
    folds = [name for name in lists if name.endswith("_val") and labels.form != "source"]
    for name in (*held_out, *folds, "train"):
        if name in lists and labelled.issubset(lists[name]):
            return name
    # A second annotator takes shots from anywhere.
    covers = labelled.issuperset if labels.form == "source" else labelled.intersection
    return next((name for name in held_out[:1] if covers(lists[name])), "all")


def _settle(labels: Labels, split: str, names: list[str], absent: Absent | None) -> Absent:
    """Return what becomes of the images that have no labels, and say so."""
    which = f"{pluralise(len(names), 'image')} of the {split} list: {abbreviate(names, 3)}"
    absent = absent or (None if labels.complete else _BY_DEFAULT.get(labels.form))
    if not absent:
        raise PowerdataError(
            f"{labels.root}: the file is missing for {which}.\n"
            "Predict on those too, take them as empty with --absent empty, or leave their shots out with --absent skip."
        )
    notify(f"The labels are missing for {which}. {_OUTCOMES[absent]}")
    return absent
