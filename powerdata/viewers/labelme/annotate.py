"""`annotate`: Labelme on the photos that wait for labels, in a dataset or in a folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import reduce
from operator import add
from pathlib import Path

from msgspec.structs import astuple

from powerdata.curate.pre_labels import DEFAULT_CLASS, tell_of_doubted, write_pre_labels
from powerdata.errors import PowerdataError
from powerdata.files import STATE_FOLDER, PathLike
from powerdata.formats.names import class_key, is_cable
from powerdata.formats.paths import folded
from powerdata.formats.registry import PhotoFinder, read_annotation_file
from powerdata.locks import file_lock
from powerdata.pipeline.commands import build
from powerdata.pipeline.edits import ClassNames, class_names
from powerdata.progress import notify, pluralise
from powerdata.reprs import Brief
from powerdata.shots import file_digest
from powerdata.store.dataset import Dataset
from powerdata.store.state import is_dataset
from powerdata.viewers.labelme import no_cable, offers
from powerdata.viewers.labelme.drafts import DraftSource, deliver_drafts, labelme_file_of, names_beside, write_drafts
from powerdata.viewers.labelme.files import opens_in_place
from powerdata.viewers.labelme.window import Window, labelme_command, run_labelme, windows_on
from powerdata.viewers.labelme.worklist import Worklist, find_workplace, read_worklist
from powerdata.viewers.overlay import SUSPECT, Colour, colour_of

HIDDEN_FOLDER = ".powerdata-annotate"
"""Holds the lock and the drafts of a folder that is no dataset. Builds pass over names that start with a dot."""

_LOCK = "annotate.lock"
_NO_CABLE_COLOUR = (0, 255, 0)


class Annotated(Brief):
    """The result of `annotate`. The photos are those that waited at its start, and the counts are from its end."""

    relabel: list[Path]
    """The photos of the shots marked `relabel`; for an embedded photo, its annotation."""
    unlabelled: list[Path]
    saved: list[Path]
    """The Labelme files that a person made or changed, where the next build reads them."""
    no_cable: list[Path]
    """The photos of the other shots that have a stroke with no cable under it."""
    pre_labelled: list[Path]
    """Those of the unlabelled photos that have a pre-label."""
    done: int
    waiting: int
    suspect: list[Path]
    """The photos of the other shots for which `validate` has a correction to offer."""


def annotate(
    *paths: PathLike,
    dataset: PathLike | None = None,
    classes: ClassNames | None = None,
    prelabel: bool | None = None,
    list_only: bool = False,
) -> Annotated:
    """Open Labelme on the photos that wait for labels, and return when it is closed.

    What it saves lies beside each photo, where it wins over any other annotation in the next build.

    Args:
        paths: Datasets or folders of photos, which open one after the other. Default: the dataset in the current
            folder, above it or in ./dataset, or else the photos in the current folder.
        dataset: A path, given by name.
        classes: The classes that Labelme offers. Default: those of the dataset or the folder, else cable.
        prelabel: First write the starter's strokes beside each photo that has no annotation, if one of the classes is
            a line class. Default: in a folder, but not in a dataset.
        list_only: Return the photos that wait, and open and write nothing.
    """
    named, given = class_names("classes", classes or ()), paths if dataset is None else (dataset, *paths)
    roots = dict.fromkeys(map(find_workplace, given or [None]))
    parts = [astuple(_annotate(root, named, prelabel, list_only)) for root in roots]
    return Annotated(*(reduce(add, values) for values in zip(*parts, strict=True)))


def _annotate(root: Path, classes: list[str], prelabel: bool | None, list_only: bool) -> Annotated:
    work = read_worklist(root)
    for problem in work.problems:
        notify(problem)
    if list_only:
        return _result(work, work, [])
    with _holding(root) as home:
        if saved := _collect(work.dataset, home, {}):
            work = read_worklist(root, work.cache)
        if not work:
            return _result(work, work, saved)
        opened = work.outside_zips()
        labelme_command()
        offered = _offered_classes(opened, classes)
        if prelabel or (prelabel is None and not is_dataset(root)):
            _prelabel(opened, offered)
            work.pre_labels |= opened.pre_labels
        saved += _edit(opened, home, offered)
    left = read_worklist(root, work.cache)
    if again := [str(photo) for photo in left.no_cable]:
        notify("\n    ".join(["A stroke has no cable under it in these, so the next `annotate` shows it:", *again]))
    if undecided := [str(photo) for photo in left.suspect]:
        notify("\n    ".join(["A suggestion in these was neither accepted nor deleted, so it comes back:", *undecided]))
    return _result(work, left, saved)


def _result(start: Worklist, end: Worklist, saved: list[Path]) -> Annotated:
    relabel, unsure, pre_labelled = list(start.relabel), list(start.no_cable), list(start.pre_labels)
    return Annotated(relabel, start.unlabelled, saved, unsure, pre_labelled, end.done, len(end), list(start.suspect))


@contextmanager
def _holding(root: Path) -> Iterator[Path]:
    """Lock a dataset or a folder, and yield the home of its drafts. A folder keeps that only while a draft is in it.

    Each `annotate` clears the drafts away that it finds, which it takes for those of a run that was killed.
    """
    busy = f"{root}: another `annotate` is open on this folder.\nClose its Labelme window first."
    if is_dataset(root):
        with file_lock(root / STATE_FOLDER / _LOCK, busy):
            yield root
        return
    home = root / HIDDEN_FOLDER
    home.mkdir(exist_ok=True)
    # Only the holder may remove the lock, and on Windows only after letting go of it.
    with ExitStack() as afterwards, file_lock(home / _LOCK, busy):
        afterwards.callback(_remove_home, home)
        yield home


def _remove_home(home: Path) -> None:
    with suppress(OSError):
        (home / _LOCK).unlink()
        home.rmdir()


def _offered_classes(work: Worklist, named: list[str]) -> list[str]:
    """Return the classes that were named, or else those in use, each in one spelling."""
    own = [category.name for category in work.dataset.classes]
    if not named and not is_dataset(work.dataset.root):
        own += work.expected_classes()
    spellings: dict[str, str] = {}
    for name in named or own or [DEFAULT_CLASS]:
        spellings.setdefault(class_key(name), name)
    return list(spellings.values())


def _prelabel(work: Worklist, classes: list[str]) -> None:
    """Give the starter's strokes, as the first line class, to the photos that have no annotation and no pre-label."""
    bare = [photo for photo in work.unlabelled if photo not in work.pre_labels]
    doubted = work.dataset.doubted.intersection(bare)
    tell_of_doubted(doubted)
    if not (bare := [photo for photo in bare if photo not in doubted]):
        return
    lines = set(map(class_key, work.dataset.line_classes))
    label = next(filter(is_cable, classes), None) or next((name for name in classes if class_key(name) in lines), None)
    if not label:
        notify("No class is a line class, such as cable, so the photos get no pre-labels.")
        return
    notify(f"Pre-labelling {pluralise(len(bare), 'photo')}. To label only the best of them, see `powerdata pick`.")
    written = write_pre_labels(bare, label)
    for finding in written.findings:
        notify(str(finding))
    work.damaged.update(written.damaged)
    work.pre_labels |= {photo: names_beside(photo)[0] for photo in written.objects}


def _edit(work: Worklist, home: Path, classes: list[str]) -> list[Path]:
    """Open the windows one after the other, and return the files that were saved."""
    in_place, drafts = _plan(work)
    before = {file: file_digest(file) for file in in_place.values()}
    if any(source.offers for source in drafts.values()):
        notify(f"Each yellow stroke is a suggestion of `validate`. {offers.HOW}")
    try:
        windows = _windows(work.dataset, home, list(in_place), drafts)
        for number, window in enumerate(windows, 1):
            notify(f"Opening Labelme ({number} of {len(windows)}) on {window.path}\nClose it to go on.")
            run_labelme(window, classes, _colours(work.dataset, classes))
    finally:
        saved = _collect(work.dataset, home, before)
    return saved


def _colours(dataset: Dataset, classes: list[str]) -> dict[str, Colour]:
    """Return the colour of each label: that of its class in the review and the report, or that of one of our marks."""
    own = {class_key(name): colour_of(index) for index, name in enumerate(classes)}
    names = dataset.catalog.classes.names | {name: name for name in classes}
    colours = {label: own[class_key(name)] for label, name in names.items() if class_key(name) in own}
    marks = {no_cable.SUFFIX: _NO_CABLE_COLOUR} | dict.fromkeys(offers.SUFFIXES.values(), SUSPECT)
    return colours | {label + suffix: colour for label in names for suffix, colour in marks.items()}


def _collect(dataset: Dataset, home: Path, before: dict[Path, str]) -> list[Path]:
    """Return the files that Labelme saved, after seeing to it that builds read them."""
    saved = deliver_drafts(home, dataset.recipe.reading.encoding)
    saved += [file for file, content in before.items() if file_digest(file) not in (content, "")]
    entries = {file: read_annotation_file(str(file), None, 1).entries for file in saved}
    if ticked := [file for file in saved if any(entry.unreviewed for entry in entries[file])]:
        notify("\n    ".join(["These count as labels only once you untick `unreviewed` in them:", *map(str, ticked)]))
    # The photos of a COCO file that was named alone, and those under --images, lie in no source folder.
    outside = [file for file in saved if not any(map(file.is_relative_to, dataset.sources))]
    if outside and is_dataset(dataset.root):
        notify("\n    ".join(["These files lie outside the sources, so a build now adds them:", *map(str, outside)]))
        build(dataset.root, *outside)
    return saved


def _plan(work: Worklist) -> tuple[dict[Path, Path], dict[Path, DraftSource]]:
    """Return the photos that Labelme can open where they lie, each with its file, and those that need a draft."""
    dataset, shots = work.dataset, work.relabel | work.no_cable | work.suspect
    lines = {label: name for label, name in dataset.catalog.classes.names.items() if name in dataset.line_classes}
    lookup, encoding = PhotoFinder(None), dataset.recipe.reading.encoding
    in_place, drafts, promised = {}, {}, set()
    for photo in [*shots, *(photo for photo in work.unlabelled if photo not in work.damaged)]:
        shot, namesake = shots.get(photo), names_beside(photo)[0]
        known = [file] if shot and (file := dataset.annotation_file(shot)) else []
        own = photo if shot and not shot.photo_path else labelme_file_of(photo, lookup, encoding, *known)
        source = DraftSource(shot, own or work.pre_labels.get(photo), own=bool(own))
        if shot and (doubts := work.offers.get(photo)):
            offered = offers.Offers(shot.photo.digest, doubts, as_strokes=dataset.recipe.reading.line_width == "auto")
            source = source._replace(offers=offered, classes=lines)
        is_marked = source.offers or (shot and shot.no_cable)
        blank = not (shot or source.file or namesake.exists() or folded(str(namesake)) in promised)
        if (blank or own == namesake) and not is_marked and opens_in_place(photo, own):
            in_place[photo] = namesake
            promised.add(folded(str(namesake)))
        else:
            drafts[photo] = source
    return in_place, drafts


def _windows(dataset: Dataset, home: Path, in_place: list[Path], drafts: dict[Path, DraftSource]) -> list[Window]:
    by_source: dict[Path, list[Path]] = {}
    for photo in in_place:
        # Labelme walks the whole folder that it is given, which across sources could be the whole disk.
        source = next((Path(path) for path in dataset.sources if photo.is_relative_to(path)), photo.parent)
        by_source.setdefault(source, []).append(photo)
    copies = write_drafts(home, drafts, dataset.recipe.reading.encoding) if drafts else []
    windows = [window for photos in filter(None, [*by_source.values(), copies]) for window in windows_on(photos)]
    if not windows:
        raise PowerdataError("None of the photos that wait can be opened.\nMend them as described above.")
    return windows
