"""What a command made and what it changed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from powerdata.errors import Finding
from powerdata.pipeline.state import Image
from powerdata.shots import Category, Shot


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


class Summary(Counts):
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


def counts_of(images: Sequence[Image], classes: Sequence[Category]) -> ListCounts:
    """Count a list. A class's shots are counted on unaugmented images, since a Mosaic shows shots that lack it."""
    annotations = Counter(label for image in images for label in image.labels)
    holders = Counter(label for image in images if image.labels for label in set(image.labels))
    pairs = {(label, image.shots[0]) for image in images if image.window for label in image.labels}
    shots = Counter(label for label, _ in pairs)
    per_class = {c.name: Counts(shots[c.name], holders[c.name], annotations[c.name]) for c in classes}
    return ListCounts(len({image.shots[0] for image in images}), len(images), annotations.total(), per_class)


def changes_between(before: Mapping[str, Shot], after: Mapping[str, Shot], written: int, removed: int) -> Changes:
    edited = [
        name
        for name, shot in after.items()
        if (old := before.get(name)) and (old.labels, old.photo.digest) != (shot.labels, shot.photo.digest)
    ]
    return Changes(sorted(after.keys() - before.keys()), edited, sorted(before.keys() - after.keys()), written, removed)
