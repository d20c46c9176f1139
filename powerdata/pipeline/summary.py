"""What a command made and what it changed."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from powerdata.errors import Finding
from powerdata.reprs import Brief
from powerdata.shots import Category, Shot
from powerdata.sources.source import merge_shots
from powerdata.splitting.options import Splitting
from powerdata.store.fingerprints import scores_compare
from powerdata.store.recipe import Recipe
from powerdata.store.state import Catalog, Listed
from powerdata.store.subsets import Subsets
from powerdata.store.transaction import Commit


class Counts(Struct):
    shots: int
    images: int
    annotations: int


class ListCounts(Counts):
    classes: dict[str, Counts]


class Changes(Struct):
    """Shots by id, and numbers of images, masks and lists."""

    added: list[str]
    edited: list[str]
    removed: list[str]
    files_written: int
    files_removed: int
    lists: list[str] = []
    """The lists whose scores no longer compare with those from before this command."""


class StrokeCounts(Struct):
    """How many strokes were fitted to their cables, and under how many no cable was found."""

    fitted: int
    no_cable: int


class SourceCount(Struct):
    """How many shots of one source are in use, in each split, and left out."""

    source: str
    shots: int
    train: int
    val: int
    test: int
    left_out: int
    train_only: bool


class Summary(Counts, Brief):
    """What a dataset holds after a command that shapes it, and what that command changed."""

    dataset: Path
    fingerprint: str
    classes: list[Category]
    rule: str
    """How shots were grouped for the split."""
    lists: dict[str, ListCounts]
    changes: Changes
    left_out: dict[str, int]
    """How many shots or files are not in the dataset, by reason."""
    repairs: dict[str, int]
    findings: list[Finding]
    strokes: StrokeCounts
    sources: list[SourceCount] = []
    fingerprints: dict[str, str] = {}
    """That of each list, by its name."""
    frozen: bool = False
    """The test list is frozen."""


def summarise(
    commit: Commit,
    subsets: Subsets,
    old: Catalog,
    new: Catalog,
    shots: Collection[Shot],
    recipe: Recipe,
    paths: Sequence[str],
) -> Summary:
    """Return the summary of a finished commit that turned the catalog `old` into `new`, which has these shots.

    `paths` are those of its sources.
    """
    classes, splitting = list(new.classes.table), recipe.splitting or Splitting()
    lists = {name: _counts([subsets.images[i] for i in members], classes) for name, members in subsets.members.items()}
    left_out = Counter[str](status for status in new.status.values() if status != "ok")
    left_out["unlabelled"] = sum(len(source.unlabelled) for source in new.sources)
    left_out["unreadable"] = sum(f.severity == "error" for source in new.sources for f in source.findings)
    fits = Counter(stroke.fit for shot in shots for stroke in shot.strokes)
    return Summary(
        shots=lists["all"].shots,
        images=lists["all"].images,
        annotations=lists["all"].annotations,
        dataset=commit.root,
        fingerprint=subsets.fingerprint,
        classes=classes,
        rule=new.split_state.rule if new.split_state else "",
        lists=lists,
        changes=_changes(commit, old, new),
        left_out=dict(+left_out),
        repairs=dict(sum((Counter(source.tally) for source in new.sources), Counter[str]())),
        findings=new.findings,
        strokes=StrokeCounts(fits["fitted"], fits["no-cable"]),
        sources=source_counts(new, shots, [path in splitting.train_only for path in paths]),
        fingerprints={name: new.fingerprints[name] for name in lists},
        frozen=splitting.freeze,
    )


def source_counts(catalog: Catalog, shots: Iterable[Shot], train_only: Sequence[bool]) -> list[SourceCount]:
    """Count a catalog's shots by source, given whether each source is train-only."""
    places = [Counter[str | None]() for _ in catalog.sources]
    for shot in shots:
        split = own.split if (own := catalog.assignments.get(shot.id)) else None
        places[shot.source][split if catalog.status[shot.id] == "ok" else "out"] += 1
    return [
        SourceCount(name, own.total() - own["out"], own["train"], own["val"], own["test"], own["out"], marked)
        for name, own, marked in zip(catalog.source_names, places, train_only, strict=True)
    ]


def _counts(images: Sequence[Listed], classes: Sequence[Category]) -> ListCounts:
    """Count a list. A class's shots are counted on unaugmented images, since a Mosaic shows shots that lack it."""
    annotations = Counter(label for image in images for label in image.labels)
    holders = Counter(label for image in images if image.labels for label in set(image.labels))
    pairs = {(label, image.shots[0]) for image in images if image.window for label in image.labels}
    shots = Counter(label for label, _ in pairs)
    per_class = {c.name: Counts(shots[c.name], holders[c.name], annotations[c.name]) for c in classes}
    return ListCounts(len({image.shots[0] for image in images}), len(images), annotations.total(), per_class)


def _changes(commit: Commit, old: Catalog, new: Catalog) -> Changes:
    is_same = (old.sources, old.source_names, old.status) == (new.sources, new.source_names, new.status)
    before, after = (
        {
            s.id: (s.labels_digest, s.photo.digest, s.attributes)
            for s in ([] if is_same else merge_shots(c.sources, c.source_names))
            if c.status.get(s.id) == "ok"
        }
        for c in (old, new)
    )
    added, removed = sorted(after.keys() - before.keys()), sorted(before.keys() - after.keys())
    edited = [name for name, content in after.items() if before.get(name, content) != content]
    lists = [name for name, own in old.fingerprints.items() if not scores_compare(own, new.fingerprints.get(name, own))]
    return Changes(added, edited, removed, commit.written, len(commit.removed), lists)
