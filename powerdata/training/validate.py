"""The `validate` command: check a dataset, learn it in two halves, and rank the labels that the models dispute."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from powerdata.curate.check import check
from powerdata.errors import Finding, FindingsError, PowerdataError, UsageError
from powerdata.files import PathLike
from powerdata.formats.coco_types import Coco
from powerdata.formats.names import is_cable
from powerdata.geometry.graph import components
from powerdata.loaders.images import whole_shots
from powerdata.loaders.subsets import load_subset, shots_in
from powerdata.metrics.types import Doubt, LabelError, Scored, Scores, mean_and_deviation
from powerdata.models.registry import MODELS
from powerdata.options import Edit, documented
from powerdata.parallel import Workers
from powerdata.pipeline.commands import build
from powerdata.progress import notify, pluralise, track
from powerdata.reprs import Brief
from powerdata.scoring.doubts.judge import judge_lines
from powerdata.shots import digest_of
from powerdata.similarity.overlaps import Overlap, find_overlaps
from powerdata.splitting.assign import assign_splits
from powerdata.splitting.group_keys import pairs_sharing_keys
from powerdata.splitting.options import Splitting
from powerdata.splitting.types import Assignment
from powerdata.store.dataset import Dataset, find_dataset, reading_dataset
from powerdata.store.features import stored_features
from powerdata.store.suspects import Suspect, dismissals, ranked, ranked_doubts, undismissed, write_suspects
from powerdata.tasks.base import default_model, task_of
from powerdata.tasks.run_record import VALIDATE, RunRecord, TrainSettings
from powerdata.training.train import settings_for

MINUTES = 5.0
LEAST_SCORE = 0.1
"""A model that scores less disagrees with right labels as much as with wrong ones."""
LEAST_HALF = 0.25
"""The least share of the shots that one half may hold."""
_UNJUDGED = "The model learnt too little to judge it."


class Validated(Brief, kw_only=True):
    """The result of `validate`: scores on unseen shots, and the shots and cables whose labels are suspect."""

    dataset: Path
    fingerprint: str
    model: str
    steps: int
    """Of both models together."""
    seconds: float
    scores: Scores
    """The mean over the two halves, each scored by the model of the other."""
    deviation: Scores
    starter: Scores
    """The starter's mean over the same halves, beside a line model: what is reached without any label."""
    findings: list[Finding]
    """The warnings and notes of `check`."""
    unjudged: int
    """How many shots fell to a model that learnt too little. Only the photo and the starter judge their cables."""
    suspects: list[Suspect]
    """Every shot, worst first."""
    objects: list[Doubt]
    """The doubtful cables, worst first. An instance model gives none."""

    def flat(self) -> dict[str, Any]:
        """Return what `validate --json` prints, with the scores at the top as in `eval --json`."""
        fields = msgspec.structs.asdict(self)
        return {**fields.pop("scores"), **fields}


@documented(VALIDATE)
def validate(
    *paths: PathLike,
    output: PathLike | None = None,
    model: str | None = None,
    device: str | None = None,
    minutes: float | None = None,
    epochs: float | None = None,
    steps: int | None = None,
    batch: int | None = None,
    size: int | None = None,
    rate: float | None = None,
    loss: str | None = None,
    backbone: str | None = None,
    weights: PathLike | None = None,
    seed: int | None = None,
) -> Validated:
    """Check a dataset, see whether a model can learn it, and rank the labels that look wrong.

    Two models each learn one half of the shots and judge the other. Without `minutes`, `epochs` or `steps` this takes
    5 minutes. Another setting that is None has the value of the model's recipe.

    Args:
        paths: Sources (folders or annotation files), a dataset, or nothing for the dataset around the current folder.
        output: Where sources are built first. Default: ./dataset.
        model: One of those that `powerdata train --help` lists. Default: "lite" with a line class, else
            "ms-rcnn-mirwm".
        device: "cpu", "cuda", "cuda:N" or "mps". Default: "cuda" if there is one.
    """
    started = time.monotonic()
    minutes = MINUTES if minutes is None and epochs is None and steps is None else minutes
    edit = Edit(TrainSettings, locals())
    if model is not None:
        task_of(model)

    from powerdata.tasks.devices import pick_device
    from powerdata.training.cross_validation import cross_validate

    place = pick_device(device)
    root = find_dataset(*paths)
    if root is not None and (output is not None or len(paths) > 1):
        raise UsageError(f'"{root}" is a dataset already, so name it alone, with no -o and no source.')
    with reading_dataset(root or build(*paths, output=output).dataset) as dataset:
        findings, coco, model = _checked(dataset), load_subset(dataset), model or default_model(dataset)
        halves, task = halves_of(dataset, coco, edit.changes.get("seed", 0)), task_of(model)
        settings = settings_for(task, model, place.type != "cpu", edit)
        run = RunRecord(settings=settings, classes=task.classes(dataset), framing=dataset.recipe.framing)
        steps_made, results = zip(*cross_validate(dataset, coco, halves, run, place, started), strict=True)
        errors, unjudged = _label_errors(dataset, coco, results, model)
        judged, objects = _suspects(dataset, errors)
        try:
            if judged:
                write_suspects(dataset.root, judged, objects, model=model, fingerprint=dataset.fingerprint)
        except OSError as error:
            cause = f"the ranking cannot be stored there ({error.strerror})"
            notify(f"{dataset.root}: {cause}, so `review` will not show it.")
    scores, deviation = mean_and_deviation([result.scores for result in results])
    return Validated(
        dataset=dataset.root,
        fingerprint=dataset.fingerprint,
        model=model,
        steps=sum(steps_made),
        seconds=round(time.monotonic() - started, 1),
        scores=scores,
        deviation=deviation,
        starter=mean_and_deviation([result.starter for result in results])[0],
        findings=findings,
        unjudged=len(unjudged),
        suspects=ranked(judged)
        + ranked(Suspect.of(dataset.shots[shot], 0, reason=_UNJUDGED) for shot in unjudged if shot not in errors),
        objects=objects,
    )


def _label_errors(
    dataset: Dataset, coco: Coco, results: Sequence[Scored], model: str
) -> tuple[dict[str, LabelError], list[str]]:
    """Return the label errors by shot, and the shots whose model scores too low to judge by.

    Of those, a shot has an entry only where the photo and the starter doubt one of its cables.
    """
    errors, unjudged = dict[str, LabelError](), list[str]()
    for result in results:
        if (result.scores[task_of(model).headline] or 0) < LEAST_SCORE:
            unjudged += result.label_errors
        else:
            errors |= result.label_errors
    if unjudged and MODELS[model].task == "lines" and any(map(is_cable, dataset.line_classes)):
        images = whole_shots(dataset, coco.subset(unjudged, augmented=False))
        found = ((shot, judge_lines(dataset, dataset.shots[shot], *image)) for shot, image in images)
        errors |= {shot: error for shot, error in track(found, "Judging by the starter", len(unjudged)) if error.doubts}
    return errors, unjudged


def _suspects(dataset: Dataset, errors: Mapping[str, LabelError]) -> tuple[list[Suspect], list[Doubt]]:
    """Return the shots, each as bad as its worst cable, and the doubtful cables that nobody has dismissed."""
    suspects, objects, dismissed = [], [], dismissals(dataset.root)
    for name, error in errors.items():
        shot = dataset.shots[name]
        if error.doubts:
            doubts = undismissed(error.doubts, shot.photo.digest, dismissed)
            suspects.append(Suspect.by_worst(shot, doubts))
            objects += doubts
        else:
            suspects.append(Suspect.of(shot, error.score, error.kind, error.where, error.detail))
    return suspects, ranked_doubts(objects)


def _checked(dataset: Dataset) -> list[Finding]:
    findings = list(check(dataset.root).findings)
    if errors := [finding for finding in findings if finding.severity == "error"]:
        closing = f"Nothing was trained. Mend the {pluralise(len(errors), 'problem')} above, then validate again."
        raise FindingsError(errors, closing)
    warnings = sum(finding.severity == "warning" for finding in findings)
    listed = f" and {pluralise(warnings, 'warning')}, which `powerdata check` lists" if warnings else ""
    notify(f"The check found no error{listed}.")
    return findings


def halves_of(dataset: Dataset, coco: Coco, seed: int) -> tuple[list[str], list[str]]:
    """Part the shots in two. Groups stay whole where they can, so that no model has seen a near copy of a shot."""
    shots = shots_in(coco.subset(augmented=False))
    labelled = {shot for shot in shots if any(not shape.crowd for shape in dataset.shots[shot].shapes)}
    places, overlaps = _grouping(dataset, shots)
    photos = {shot: [("photo", dataset.shots[shot].photo.digest)] for shot in shots}
    shot_of = {dataset.shots[shot].photo.digest: shot for shot in shots}
    pairs = ((each.a, each.b) for each in overlaps if each.same_photo)
    copies = pairs_sharing_keys(photos) + [(shot_of[a], shot_of[b]) for a, b in pairs if a in shot_of and b in shot_of]
    groups = {shot: [("group", places[shot].group)] for shot in shots if shot in places}
    for ties in (copies + pairs_sharing_keys(groups), copies):
        halves: tuple[list[str], list[str]] = [], []
        parts = sorted(components(shots, ties), key=lambda part: (-len(part), digest_of(seed, part[0])))
        for part in parts:
            # Labelled shots are evened out first, because a half without them would teach nothing.
            loads = [len(labelled.intersection(half) if labelled.intersection(part) else half) for half in halves]
            halves[loads[1] < loads[0]].extend(part)
        if all(len(labelled.intersection(half)) >= max(1, LEAST_HALF * len(labelled)) for half in halves):
            return halves
        if groups and len(labelled) > 1:
            notify("One group holds most of the shots, so it is cut in two and the score may be too good.")
            groups = {}
    raise PowerdataError(
        f"{dataset.root}: validation needs two different labelled photos, one to learn from and one to judge.\n"
        "Label more shots."
    )


def _grouping(dataset: Dataset, shots: list[str]) -> tuple[Mapping[str, Assignment], Sequence[Overlap]]:
    """Return the shots' places and overlaps: the dataset's own or, if it is not split, what a split would find."""
    if dataset.assignments:
        return dataset.assignments, dataset.overlaps
    own, features = [dataset.shots[shot] for shot in shots], stored_features(dataset.root)
    with Workers() as workers:
        overlaps = find_overlaps({shot.photo.digest: features.get(shot.photo.digest, b"") for shot in own}, workers.map)
    return assign_splits(own, Splitting(), overlaps).assignments, overlaps
