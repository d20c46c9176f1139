"""Lists every problem in sources or in a dataset, and changes neither."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Literal

from powerdata import photos
from powerdata.curate.verify import verify_dataset
from powerdata.errors import Finding, PowerdataError, Unreadable
from powerdata.files import PathLike, absolute, as_text
from powerdata.options import documented
from powerdata.parallel import Workers
from powerdata.pipeline.edits import ClassNames, ReadingEdit
from powerdata.pipeline.options import CHECK
from powerdata.progress import pluralise
from powerdata.reprs import Brief
from powerdata.shots import Shot
from powerdata.sources.cache import CacheContents, ReadCache, RememberingCache
from powerdata.sources.classes import PreviousClasses
from powerdata.sources.options import Reading
from powerdata.sources.own_split.notes import unused_splits, with_split_kept
from powerdata.sources.source import Source, earlier_build, photo_bytes
from powerdata.sources.strokes import classify_and_fit
from powerdata.sources.sync import SourceSet, sync_sources
from powerdata.store import state
from powerdata.store.dataset import Dataset, find_dataset, held_dataset
from powerdata.store.left_out import build_due
from powerdata.store.recipe import with_paths
from powerdata.store.source_dataset import SourceDataset, named_sources
from powerdata.store.transaction import lock_dataset
from powerdata.store.waiting import read_waiting, unlabelled_names, unreadable_photo


class Checked(Brief):
    """The result of `check`."""

    ok: bool
    """There is no error and, with `strict`, no warning."""
    shots: int
    shapes: dict[str, int]
    """How many of each class."""
    findings: list[Finding]
    unlabelled: int = 0
    """How many photos wait for labels. Each has a note among the findings."""


@documented(CHECK)
def check(
    *paths: PathLike,
    rename: Mapping[str, str] | ClassNames | None = None,
    classes: ClassNames | None = None,
    line_classes: ClassNames | None = None,
    ignore_classes: ClassNames | None = None,
    line_width: float | Literal["auto"] | None = None,
    images: PathLike | None = None,
    masks: PathLike | None = None,
    encoding: str | None = None,
    unlabelled: Literal["skip", "empty"] | None = None,
    invert_masks: bool | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    strict: bool = False,
) -> Checked:
    """List every problem in sources, down to decoding each photo, or in a dataset and its sources. Nothing is changed.

    Photos that wait for labels are no problem, and sources may hold nothing else.
    Problems are returned as findings, not raised. An option that is None has the dataset's value, or its default.

    Args:
        paths: Sources (folders, zips or annotation files), a dataset, or nothing for the dataset around here.
        strict: Let a warning too make the result not `ok`.
    """
    edit = ReadingEdit(locals())
    root = find_dataset(*paths)
    if root and len(paths) > 1:
        raise PowerdataError(f"{root} is a dataset.\nCheck it by itself, and the sources in another command.")
    with Workers(workers, scheduler) as pool:
        if root:
            with lock_dataset(root, writing=False):
                shots, findings = _check_dataset(held_dataset(root), edit, pool)
        else:
            shots, findings = _check_unbuilt(named_sources(*paths), edit, pool)
    shapes = Counter(shape.label for shot in shots for shape in shot.shapes)
    ok = not any(finding.severity == "error" or (strict and finding.severity == "warning") for finding in findings)
    waiting = sum(finding.code == "unlabelled" for finding in findings)
    return Checked(ok, len(shots), dict(sorted(shapes.items())), sorted(set(findings)), waiting)


def _check_unbuilt(named: list[str], edit: ReadingEdit, pool: Workers) -> tuple[list[Shot], list[Finding]]:
    """Return the shots of sources, and the findings on them and on the photos that wait for labels."""
    reading = edit.for_sources(Reading(), named)
    synced, sources = _check_sources({}, named, reading, RememberingCache(pool.map, named), pool, set(), None)
    waiting = read_waiting(sources, pool, damage="error")
    files = [(shot, sources.photo_holder(shot)) for shot in waiting.shots]
    findings = waiting.findings + [
        unreadable_photo(sources, shot.source, shot.photo_path, error, "error")
        for shot, error in _undecodable(files, reading, pool)
    ]
    damaged = {finding.file for finding in findings}
    notes = [note for note in _unlabelled_notes(sources) if note.file not in damaged]
    return list(sources.shots.values()), sources.findings + findings + notes + unused_splits(
        synced.sources, synced.names
    )


def _check_dataset(dataset: Dataset, edit: ReadingEdit, pool: Workers) -> tuple[list[Shot], list[Finding]]:
    """Return a dataset's shots, and the findings on its files and on what changed in its sources."""
    root, built = dataset.root, dataset.shots_as_read
    reading = edit.for_sources(with_paths(dataset.recipe, lambda path: absolute(path, root)).reading, dataset.sources)
    cache = ReadCache(pool.map, state.load(root, state.READ_CACHE, CacheContents))
    stored = dict(zip(dataset.sources, dataset.catalog.sources, strict=True))
    decoded = {shot.photo.digest for shot in built.values()}
    earlier = earlier_build(dataset.catalog.sources, dataset.catalog.classes, dataset.recipe.reading)
    synced, sources = _check_sources(stored, [], reading, cache, pool, decoded, earlier)
    findings = sources.findings + _unlabelled_notes(sources)
    if dataset.recipe.splitting and dataset.recipe.splitting.keep_split:
        findings = with_split_kept(findings)
    for path in sorted(synced.gone):
        cure = "Only steps that redraw images need it. Name its new place with `powerdata build SOURCE -o DATASET`."
        findings.append(Finding(as_text(path), "source-missing", "this source is not there.", cure, "note"))
    before, now = ({(s.id, s.photo.digest, s.labels_digest) for s in shots} for shots in (built.values(), synced.shots))
    if changed := sorted({shot for shot, _, _ in before ^ now}):
        cause = f"{pluralise(len(changed), 'shot')} changed in the sources since the build, such as {changed[0]}."
        findings.append(Finding(state.MANIFEST, "out-of-date", cause, "Run `powerdata build`.", "warning"))
    shots = list(dataset.shots.values())
    findings += build_due(dataset.status, dataset.verdicts)
    return shots, findings + verify_dataset(dataset, pool)


def _check_sources(
    stored: Mapping[str, Source],
    named: list[str],
    reading: Reading,
    cache: ReadCache,
    pool: Workers,
    decoded: set[str],
    earlier: PreviousClasses | None,
) -> tuple[SourceSet, SourceDataset]:
    """Return the sources as read and as classified. Photos whose digest is in `decoded` are trusted."""
    synced = sync_sources(stored, named, reading, cache, {}, needs_labels=False)
    new = [(shot, synced.file_of(shot)) for shot in synced.shots if shot.photo.digest not in decoded]
    if damaged := {shot.photo.digest: error.args for shot, error in _undecodable(new, reading, pool)}:
        synced = sync_sources(stored, named, reading, cache, damaged, needs_labels=False)
    classes, findings = classify_and_fit(synced, reading, cache, earlier)
    return synced, SourceDataset(synced, reading, classes, findings + synced.findings(reading))


def _undecodable(files: list[tuple[Shot, str]], reading: Reading, pool: Workers) -> list[tuple[Shot, Unreadable]]:
    """Read each shot's photo from its file to the end, and return those that a build could not decode."""
    results = zip(files, pool.map(partial(_damage, reading.encoding), files, "Decoding photos"), strict=True)
    return [(shot, error) for (shot, _), error in results if error]


def _damage(encoding: str | None, item: tuple[Shot, str]) -> Unreadable | None:
    try:
        photos.require_intact(photo_bytes(*item, encoding), item[0].photo)
    except Unreadable as error:
        # A fresh one has no traceback, which would keep the file's bytes in memory.
        return Unreadable(*error.args)
    return None


def _unlabelled_notes(sources: SourceDataset) -> list[Finding]:
    cause = "it has no reviewed annotation and is left out."
    cure = "Label it with `powerdata annotate`, or take such photos as empty with --unlabelled empty."
    return [Finding(file, "unlabelled", cause, cure, "note") for file in unlabelled_names(sources)]
