"""A dataset described in one HTML file that needs nothing else."""

import re
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from typing import get_args

import jinja2
import msgspec

from powerdata.curate.stats import load_subsets, stats_of
from powerdata.errors import Finding, PowerdataError, Severity, UsageError
from powerdata.files import PathLike, as_text, write_whole
from powerdata.geometry.graph import grouped
from powerdata.parallel import Workers
from powerdata.progress import pluralise
from powerdata.shots import Licence, digest
from powerdata.store.dataset import Dataset
from powerdata.store.left_out import exclusion_reasons
from powerdata.store.source_dataset import SourceDataset, reading_dataset_or_sources
from powerdata.store.suspects import doubt_shortlist, read_doubts, read_suspects, shortlist
from powerdata.store.waiting import read_waiting, unlabelled_names
from powerdata.transforms.options import Resizing, Tiling
from powerdata.viewers.html.pictures import (
    draw_augmented,
    draw_doubts,
    draw_fitted,
    draw_no_cable,
    draw_shots,
    draw_suspects,
    draw_waiting,
)
from powerdata.viewers.overlay import AS_DRAWN, BY_MODEL, NO_CABLE, hex_colour, hex_colour_of

FILE_NAME = "report.html"

_LISTED = 10
# The folders of a path that starts at a root, a drive or above the source.
_FOLDERS = re.compile(r"""(?<![^\s"'`(=])(?:[A-Za-z]:|\.\.|~)?[\\/]+(?:[^\\/"`\n]+[\\/]+)+""")


class Report(msgspec.Struct):
    """The file that was written, and its size."""

    report: Path
    bytes: int


def report(*paths: PathLike, output: PathLike | None = None) -> Report:
    """Describe a dataset or sources, labelled or not, in one offline HTML file.

    Args:
        paths: Sources (folders or annotation files), a dataset, or nothing for the dataset around the current folder.
        output: The file to write. Default: report.html in the dataset or, for sources, in the current folder.
    """
    with reading_dataset_or_sources(*paths) as dataset:
        path = _destination(dataset, output)
        data = _seal(_render(dataset).encode(errors="backslashreplace"))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, data)
    return Report(path, len(data))


def _destination(dataset: Dataset, output: PathLike | None) -> Path:
    """Return the file to write, or raise an error if it holds anything but an unedited report."""
    home = Path() if isinstance(dataset, SourceDataset) else dataset.root
    path = home if output is None else Path(output)
    path = path / FILE_NAME if path.is_dir() or not (path.suffix or path.exists()) else path
    if path.exists() and not _is_ours(path.read_bytes()):
        raise PowerdataError(
            f"{path}: it is not a report as powerdata wrote it, and was left alone.\nName another file with -o."
        )
    if path.suffix.lower() not in ("", ".html", ".htm"):
        raise UsageError(f'-o "{path}": a report is an HTML file, so end its name in .html.')
    return path


def _seal(page: bytes) -> bytes:
    """End a page with its digest, by which a later run tells it from a file that someone wrote or edited."""
    return page + f"<!-- powerdata {digest(page)} -->\n".encode()


def _is_ours(data: bytes) -> bool:
    # Git may have changed the line ends.
    data = data.replace(b"\r\n", b"\n")
    return not data or data == _seal(data.rpartition(b"<!-- powerdata ")[0])


def _render(dataset: Dataset) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "pluralise": pluralise,
        "number": "{:,}".format,
        "percent": lambda share: f"{_format_short(100 * share)}%",
        "short": _format_short,
        "pathless": lambda text: _FOLDERS.sub("…/", text),
    }
    listing = load_subsets(dataset)
    with Workers() as workers:
        waiting = read_waiting(dataset, workers)
    stats = stats_of(dataset, listing, waiting)
    judged = read_suspects(dataset.root, dataset.active_shots)
    doubts = doubt_shortlist(read_doubts(dataset.root, dataset.active_shots))
    return environment.get_template("report.html").render(
        name=as_text(dataset.root.name),
        version=version("powerdata"),
        stats=stats,
        colours=[hex_colour_of(index, category.ignore) for index, category in enumerate(dataset.classes)],
        shots=list(draw_shots(dataset)),
        waiting=list(draw_waiting(dataset, waiting)),
        fitted=list(draw_fitted(dataset)),
        no_cable=list(draw_no_cable(dataset)),
        inks={"model": hex_colour(BY_MODEL), "stroke": hex_colour(AS_DRAWN), "no_cable": hex_colour(NO_CABLE)},
        augmented=list(draw_augmented(dataset, [image for own in listing.jobs.values() for image in own])),
        suspects=list(draw_doubts(dataset, doubts) if doubts else draw_suspects(dataset, shortlist(judged))),
        by_cable=bool(doubts),
        judged=len(judged),
        findings=_group_by_code(stats.findings),
        left_out=_list_left_out(dataset),
        listed=_LISTED,
        licences=_count_licences(dataset),
        recipe=_describe_recipe(dataset) if stats.lists else {},
    )


def _format_short(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _group_by_code(findings: list[Finding]) -> list[list[Finding]]:
    """Return the findings of each code together, the most severe first."""
    groups = grouped(((get_args(Severity).index(finding.severity), finding.code), finding) for finding in findings)
    return [groups[key] for key in sorted(groups)]


def _list_left_out(dataset: Dataset) -> dict[str, list[tuple[str, str]]]:
    """Return the name and the reason of every shot, photo and file that is not in use, by its kind."""
    reasons = exclusion_reasons(dataset.status, dataset.verdicts, dataset.findings)
    left_out = grouped((dataset.status[name], (name, reason)) for name, reason in reasons.items())
    for photo in unlabelled_names(dataset):
        left_out.setdefault("unlabelled", []).append((photo, "it has no reviewed annotation."))
    for source in dataset.catalog.sources:
        for finding in source.findings:
            if finding.severity == "error":
                left_out.setdefault("unreadable", []).append((finding.file, finding.cause))
    return left_out


def _count_licences(dataset: Dataset) -> list[tuple[Licence, int]]:
    """Return each licence with its number of shots. A report shows photos and is passed on, so it gives credit."""
    return sorted(Counter(shot.licence for shot in dataset.active_shots if shot.licence).items())


def _describe_recipe(dataset: Dataset) -> dict[str, str]:
    """Return the recipe in words. Its folders are left out, since a report is passed on."""
    recipe, steps = dataset.recipe, {"Images": "Whole photos at full size"}
    match recipe.framing:
        case Tiling(size, overlap, keep_empty):
            steps["Images"] = f"Tiles of {size} px" + (f" that overlap by {overlap} px" if overlap else "")
            steps["Images"] += f"; training keeps {keep_empty:.0%} of the empty ones" if keep_empty < 1 else ""
        case Resizing(size, "stretch"):
            steps["Images"] = f"Whole photos, stretched to {size}x{size}"
        case Resizing(size):
            steps["Images"] = f"Whole photos, at most {size} px a side"
    if split := recipe.splitting:
        ratio = ":".join(f"{share:g}" for share in split.ratio)
        steps["Split"] = "As the given lists say" if split.lists else f"{ratio}, seed {split.seed}"
        steps["Split"] += "; a source's own split is kept" * split.keep_split
        steps["Split"] += f"; {pluralise(len(split.train_only), 'source')} only in train" if split.train_only else ""
        steps["Split"] += "; the test list is frozen" * split.freeze
        steps["Split"] += f"; {pluralise(split.folds, 'fold')}" if split.folds else ""
    if (augment := recipe.augmenting) and (augment.copies or augment.mosaic):
        changes = [
            f"{pluralise(augment.copies, 'changed image')} and {pluralise(augment.mosaic, 'Mosaic')} per training image"
        ]
        changes += [] if augment.rotate is None else [f"rotation up to {augment.rotate:g} degrees"]
        changes += [f"brightness {augment.brightness:g}"]
        changes += [name for name in ("noise", "blur", "warp") if getattr(augment, name)]
        changes += [f"Mosaics keep objects at least {augment.min_visible:.0%} visible"] if augment.min_visible else []
        steps["Augmentation"] = f"{', '.join(changes)}, seed {augment.seed}"
    if recipe.reading.rename:
        steps["Renamed"] = ", ".join(f"{old} to {new}" for old, new in recipe.reading.rename)
    return steps
