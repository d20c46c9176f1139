"""Lets the commands that only look take sources as well as a dataset."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

from powerdata import archives, photos
from powerdata.errors import Finding, PowerdataError
from powerdata.files import PathLike, absolute
from powerdata.formats.labelme import SUFFIX
from powerdata.formats.paths import split_name
from powerdata.formats.registry import read_annotation_file
from powerdata.parallel import Workers
from powerdata.shots import Window
from powerdata.sources.cache import RememberingCache
from powerdata.sources.classes import Classes
from powerdata.sources.discover import files_of
from powerdata.sources.options import PLAIN_WIDTH, Reading
from powerdata.sources.strokes import classify_and_fit
from powerdata.sources.sync import SourceSet, sync_sources
from powerdata.store.dataset import Dataset, find_dataset, reading_dataset, sources_here
from powerdata.store.recipe import Recipe
from powerdata.store.state import Catalog, Manifest
from powerdata.store.verdicts import Verdict


class SourceDataset(Dataset):
    """Sources as `convert` would read them: shots and classes, but no folder and no images.

    It may have no shot at all. `unlabelled` lists the photos that wait for labels, with or without a pre-label.
    """

    def __init__(self, sources: SourceSet, reading: Reading, classes: Classes, findings: Iterable[Finding]) -> None:
        catalog = Catalog(sources.sources, sources.names, classes, {shot.id: "ok" for shot in sources.shots})
        catalog.findings = sorted(set(findings))
        super().__init__(Path(sources.paths[0]), Manifest(sources=sources.paths, recipe=Recipe(reading)), catalog)

    @cached_property
    def plain_images(self) -> dict[str, dict[Window, Path]]:
        return {}

    @property
    def subsets(self) -> list[str]:
        return []

    @property
    def verdicts(self) -> dict[str, list[Verdict]]:
        return {}


@contextmanager
def reading_dataset_or_sources(*paths: PathLike) -> Iterator[Dataset]:
    """Open the dataset that the paths name and lock it against builds or, if they are sources, read those."""
    root = find_dataset(*paths)
    if root and len(paths) > 1:
        raise PowerdataError(f"{root} is a dataset.\nName it by itself, after adding sources with `powerdata build`.")
    with reading_dataset(root) if root else nullcontext(open_sources(*paths)) as dataset:
        yield dataset


def named_sources(*paths: PathLike) -> list[str]:
    """Return the absolute paths or, without any, the current folder if it has photos or annotations.

    A photo that is named by itself stands for the annotation beside it, if it has one.
    """
    if paths:
        return [*dict.fromkeys(_annotation_of(path) or path for path in map(absolute, paths))]
    return [absolute(".") if files_of(absolute("."), depth=0).photos else sources_here()]


def _annotation_of(path: str) -> str | None:
    stem, suffix = split_name(path)
    if suffix not in photos.SUFFIXES or not archives.is_file(stem + SUFFIX):
        return None
    file = read_annotation_file(stem + SUFFIX, None, PLAIN_WIDTH)
    return stem + SUFFIX if file.entries or file.problem else None


def open_sources(*paths: PathLike, fit: bool = True) -> SourceDataset:
    """Read folders or files that are no dataset. They may be labelled, partly labelled or not labelled at all.

    Without `fit`, strokes stay as drawn and no photo is decoded.
    """
    reading = Reading() if fit else Reading(line_width=PLAIN_WIDTH)
    with Workers() as workers:
        cache = RememberingCache(workers.map, named := named_sources(*paths))
        intake = sync_sources({}, named, reading, cache, {}, needs_labels=False)
        findings = intake.findings(reading)
        if errors := [str(finding) for finding in findings if finding.severity == "error"]:
            cure = "Mend these, or make a dataset with `powerdata build` and its options and run this command on that."
            raise PowerdataError("\n\n".join([*errors, cure]))
        classes, more = classify_and_fit(intake, reading, cache)
    return SourceDataset(intake, reading, classes, [*findings, *more])
