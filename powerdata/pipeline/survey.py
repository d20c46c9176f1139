"""Lets the commands that only look take sources as well as a dataset."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from powerdata.errors import PowerdataError
from powerdata.files import PathLike
from powerdata.formats.cache import Cache
from powerdata.formats.classes import class_table
from powerdata.formats.options import Reading
from powerdata.pipeline.dataset import Dataset, absolute, find_dataset, reading_dataset, sources_here
from powerdata.pipeline.intake import take_in
from powerdata.pipeline.state import Catalog, Manifest
from powerdata.pipeline.workers import Workers


class Unbuilt(Dataset):
    """Sources as `convert` would read them: shots and classes, but no folder and no images."""

    def lists(self) -> list[str]:
        return []


def survey(*paths: PathLike) -> Dataset:
    """Open the dataset that the paths name or, if they are sources, read those. Nothing is written."""
    with surveying(*paths) as dataset:
        return dataset


@contextmanager
def surveying(*paths: PathLike) -> Iterator[Dataset]:
    """Do as `survey`, and keep a dataset's files as they are while the block runs."""
    root = find_dataset(*paths)
    if root and len(paths) > 1:
        raise PowerdataError(f"{root} is a dataset.\nName it by itself, after adding sources with `powerdata build`.")
    with reading_dataset(root) if root else nullcontext(_unbuilt(*paths)) as dataset:
        yield dataset


def _unbuilt(*paths: PathLike) -> Unbuilt:
    reading = Reading()
    with Workers() as workers:
        intake = take_in(
            {}, [*dict.fromkeys(map(absolute, paths))] or [sources_here()], reading, Cache(workers.map), {}
        )
    findings = intake.findings(reading)
    if errors := [str(finding) for finding in findings if finding.severity == "error"]:
        cure = "Mend these, or make a dataset with `powerdata build` and its options and run this command on that."
        raise PowerdataError("\n\n".join([*errors, cure]))
    classes, more = class_table(intake.shots, intake.categories, reading)
    catalog = Catalog(intake.sources, intake.names, classes, {shot.id: "ok" for shot in intake.shots})
    catalog.findings = sorted({*findings, *more})
    return Unbuilt(Path(intake.paths[0]), Manifest(sources=intake.paths), catalog)
