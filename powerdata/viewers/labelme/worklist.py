"""Finds the photos that wait for a person. It goes by the files as they are now, so no build has to come first."""

import dataclasses
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from powerdata import archives
from powerdata.curate.picking.batches import CLASS_LIST
from powerdata.errors import Finding, FindingsError, PowerdataError, Unreadable
from powerdata.files import PathLike, absolute, as_text
from powerdata.formats.loading import read_text
from powerdata.formats.registry import read_annotation_file
from powerdata.geometry.graph import grouped
from powerdata.metrics.types import Doubt
from powerdata.parallel import Workers
from powerdata.progress import abbreviate, notify, pluralise
from powerdata.shots import Shot
from powerdata.sources.cache import CacheContents, ReadCache, RememberingCache
from powerdata.sources.discover import files_of
from powerdata.sources.source import earlier_build
from powerdata.sources.strokes import classify_and_fit
from powerdata.sources.sync import sync_sources
from powerdata.store.dataset import Dataset, find_dataset, open_dataset
from powerdata.store.pre_labels import find_pre_labels
from powerdata.store.recipe import with_paths
from powerdata.store.state import READ_CACHE, Catalog, Manifest, is_dataset, load
from powerdata.store.suspects import has_offer, read_doubts


@dataclass
class Worklist:
    """What waits in a dataset or a folder. A shot stands under its photo or, if that is embedded, its annotation."""

    dataset: Dataset
    """The sources as they are now. Only its shots, classes and paths are of use."""
    relabel: dict[Path, Shot]
    no_cable: dict[Path, Shot]
    """The other shots that have a stroke with no cable under it."""
    unlabelled: list[Path]
    done: int
    problems: list[str]
    """What cannot be read or is gone."""
    cache: CacheContents
    suspect: dict[Path, Shot] = field(default_factory=dict)
    """The other shots for which `validate` has a correction."""
    offers: dict[Path, list[Doubt]] = field(default_factory=dict)
    """The corrections, for any shot that waits."""
    damaged: set[Path] = field(default_factory=set)
    """The unlabelled photos that pre-labelling could not read. Labelme may show one, but no build would take it."""

    def __len__(self) -> int:
        return len(self.relabel) + len(self.no_cable) + len(self.suspect) + len(self.unlabelled)

    @cached_property
    def pre_labels(self) -> dict[Path, Path]:
        """The Labelme file of each unlabelled photo that has one."""
        return find_pre_labels(self.dataset, self.unlabelled) if self.unlabelled else {}

    def outside_zips(self) -> "Worklist":
        """Return the photos beside which labels can be saved. Name the others, or raise if there are only those."""
        waiting = [*self.relabel, *self.no_cable, *self.suspect, *self.unlabelled]
        zipped = grouped((archive, photo) for photo in waiting if (archive := archives.zip_of(photo)))
        if not zipped:
            return self
        refusal = "\n".join(_zipped(archive, photos, self.dataset) for archive, photos in zipped.items())
        closed = {photo for photos in zipped.values() for photo in photos}
        if closed.issuperset(waiting):
            raise PowerdataError(refusal)
        notify(refusal)
        relabel, no_cable, suspect = (
            {photo: shot for photo, shot in own.items() if photo not in closed}
            for own in (self.relabel, self.no_cable, self.suspect)
        )
        unlabelled = [photo for photo in self.unlabelled if photo not in closed]
        return dataclasses.replace(self, relabel=relabel, no_cable=no_cable, suspect=suspect, unlabelled=unlabelled)

    def expected_classes(self) -> list[str]:
        """Return the names in the class lists beside the unlabelled photos, as in a batch, and in the pre-labels."""
        encoding, names = self.dataset.recipe.reading.encoding, list[str]()
        for folder in sorted({photo.parent for photo in self.unlabelled}):
            with suppress(Unreadable):
                names += map(str.strip, read_text(str(folder / CLASS_LIST), encoding).splitlines())
        files = (read_annotation_file(str(file), encoding, 1) for file in self.pre_labels.values())
        names += sorted({shape.label for file in files for entry in file.entries for shape in entry.shapes})
        return [name for name in names if name]


def find_workplace(path: PathLike | None) -> Path:
    """Return the dataset or the folder of photos that `path` names or, without one, that is here."""
    if root := find_dataset(*([] if path is None else [path])):
        return root
    if path is None:
        # Pre-labels go beside every photo under a folder, and one stray photo must not bring them to a home folder.
        path = absolute(".")
        if not (here := files_of(path, depth=0).photos) or here != files_of(path).photos:
            cure = "Name one, or a folder of photos. For all photos under this folder, run `powerdata annotate .`"
            raise PowerdataError(f"There is no dataset here.\n{cure}")
    folder = Path(absolute(path))
    if archive := archives.zip_of(folder):
        cure = "Unpack it, and name that folder."
        raise PowerdataError(f"{as_text(archive)}: this is a zip, and no labels can be saved in it.\n{cure}")
    if not folder.is_dir():
        raise PowerdataError(f"{as_text(path)}: this is a file.\nName a dataset, or a folder of photos.")
    if around := next(filter(is_dataset, folder.parents), None):
        cure = "Name that dataset, or a folder of photos outside it."
        raise PowerdataError(f"{as_text(path)}: this folder lies inside the dataset {around}.\n{cure}")
    return folder


def read_worklist(root: Path, known: CacheContents | None = None) -> Worklist:
    """Read a dataset's sources, or a folder. What is `known` from an earlier worklist is not read or fitted again."""
    built = open_dataset(root) if is_dataset(root) else Dataset(root, Manifest(), Catalog())
    dataset, errors, cache = _as_it_is_now(built, known or load(root, READ_CACHE, CacheContents))
    unreadable = FindingsError(sorted(errors), "Mend what is named above: a build stops at it.")
    if errors and not dataset.shots_as_read and not dataset.unlabelled:
        raise unreadable
    shots = {file: shot for shot in dataset.shots_as_read.values() if (file := _file_of(dataset, shot))}
    unlabelled = [photo for photo in dataset.unlabelled if archives.is_file(photo)]
    relabel, left_out, lost = {}, set(), set()
    # A tag may have been given after an edit that no build has seen, or before the photo was saved again.
    for view in (built, dataset) if is_dataset(root) else ():
        for name, verdicts in sorted(view.verdicts.items()):
            judged, kinds = view.shots_as_read[name], {verdict.kind for verdict in verdicts}
            file = _file_of(view, judged)
            if "reject" in kinds or "relabel" not in kinds:
                left_out.add(file)
            elif not file:
                lost.add(judged.photo.digest)
            elif file not in unlabelled and shots.get(file, judged).labels_digest == judged.labels_digest:
                relabel[file] = shots.get(file, judged)
    gone = len(lost - {shot.photo.digest for shot in shots.values()}) + len(dataset.unlabelled) - len(unlabelled)
    others = {file: shot for file, shot in shots.items() if file not in left_out and file not in relabel}
    no_cable = {file: shot for file, shot in others.items() if shot.no_cable}
    offers = _offers(root, others, shortlisted=True) | _offers(root, relabel, shortlisted=False)
    suspect = {file: others[file] for file in offers if file in others and file not in no_cable}
    problems = [unreadable.message()] if errors else []
    if gone:
        problems.append(
            f"{root}: the sources lack {pluralise(gone, 'photo')} waiting for labels.\n"
            "Put them back, or name their new place: powerdata build SOURCE -o DATASET"
        )
        if not (relabel or no_cable or suspect or unlabelled):
            raise PowerdataError(problems[-1])
    done = len(others) - len(no_cable) - len(suspect)
    return Worklist(dataset, relabel, no_cable, unlabelled, done, problems, cache, suspect, offers)


def _offers(root: Path, shots: dict[Path, Shot], shortlisted: bool) -> dict[Path, list[Doubt]]:
    """Return the corrections that the last `validate` has for these shots as they are now."""
    files = {shot.id: file for file, shot in shots.items()}
    doubts = read_doubts(root, shots.values(), shortlisted=shortlisted) if is_dataset(root) else []
    return grouped((files[doubt.shot], doubt) for doubt in doubts if has_offer(doubt))


def _as_it_is_now(built: Dataset, known: CacheContents | None) -> tuple[Dataset, list[Finding], CacheContents]:
    """Read the sources as the next build would. A `built` dataset without any stands for a folder of photos."""
    root, old = built.root, built.catalog
    recipe = with_paths(built.recipe, lambda path: absolute(path, root))
    stored, named = dict(zip(built.sources, old.sources, strict=True)), [] if is_dataset(root) else [str(root)]
    with Workers() as workers:
        cache = RememberingCache(workers.map, named, known) if named else ReadCache(workers.map, known)
        synced = sync_sources(stored, named, recipe.reading, cache, {}, needs_labels=False)
        earlier = earlier_build(old.sources, old.classes, built.recipe.reading)
        classes, _ = classify_and_fit(synced, recipe.reading, cache, earlier)
    catalog = replace(old, sources=synced.sources, source_names=synced.names, classes=classes)
    errors = [finding for finding in synced.findings(recipe.reading) if finding.severity == "error"]
    return Dataset(root, Manifest(sources=synced.paths, recipe=recipe), catalog), errors, cache.now


def _file_of(dataset: Dataset, shot: Shot) -> Path | None:
    return Path(file) if archives.is_file(file := dataset.photo_holder(shot)) else None


def _zipped(archive: str, photos: list[Path], dataset: Dataset) -> str:
    """Return why some photos that wait cannot be opened, and the commands that let them."""
    names = abbreviate([as_text(photo.name) for photo in photos])
    cause = f"it is a zip, so no labels can be saved for the {pluralise(len(photos), 'photo')} waiting in it: {names}."
    sources = [as_text(source) for source in dataset.sources if archives.zip_of(source) == archive]
    options = [word for source in sources for word in ("--forget", source)]
    given = shlex.join([*(["FOLDER", *options] if sources else ["--images", "FOLDER"]), "-o", as_text(dataset.root)])
    return f"{as_text(archive)}: {cause}\nUnpack it, and have that folder take its place: powerdata build {given}"
