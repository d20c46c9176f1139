"""`annotate`: Labelme on the shots marked `relabel` and the photos that have no annotation."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import msgspec

from powerdata.curate.verdicts import in_force, read_verdicts
from powerdata.errors import PowerdataError
from powerdata.files import PathLike
from powerdata.formats.discover import folded
from powerdata.formats.lookup import Lookup
from powerdata.pipeline.commands import build
from powerdata.pipeline.dataset import Dataset, open_dataset
from powerdata.progress import counted, notify
from powerdata.shots import Shape, Shot, digest
from powerdata.viewers.labelme_drafts import deliver_drafts, labelme_file_of, names_beside, write_drafts
from powerdata.viewers.labelme_window import Window, labelme_command, run_labelme, windows_on

_LISTED_BY_LABELME = (".jpg", ".jpeg", ".png", ".bmp")


class Annotated(msgspec.Struct):
    relabel: list[Path]
    """The photos of the shots marked `relabel`; for an embedded photo, its annotation."""
    unlabelled: list[Path]
    saved: list[Path]
    """The Labelme files that are new or changed, where the next build reads them."""


@dataclass
class _Work:
    """The photos that wait, by how Labelme can get at them."""

    in_place: dict[Path, Path] = field(default_factory=dict)
    """Photos whose Labelme file is, or will be, their namesake."""
    files: dict[Path, bool] = field(default_factory=dict)
    """Labelme files that must be opened one by one, and whether each holds a copy of its photo."""
    drafts: dict[Path, Sequence[Shape]] = field(default_factory=dict)


def annotate(dataset: PathLike | None = None, *, list_only: bool = False) -> Annotated:
    """Open Labelme, with the dataset's classes, on the photos that wait for labels, and return when it is closed.

    What it saves lies beside each photo, where it wins over any other annotation in the next build.
    """
    opened = open_dataset(dataset)
    shots, unlabelled = _waiting(opened)
    result = Annotated(list(shots), unlabelled, [])
    if list_only:
        return result
    # An earlier run may have been killed while Labelme was open.
    result.saved += _collect(opened, {})
    if not shots and not unlabelled:
        return result
    labelme_command()
    work = _sorted_out(opened, shots, unlabelled)
    before = {file: _content(file) for file in (*work.in_place.values(), *work.files)}
    try:
        _open_windows(opened, work)
    finally:
        result.saved += _collect(opened, before)
    return result


def _collect(dataset: Dataset, before: dict[Path, str | None]) -> list[Path]:
    """Return the files that Labelme saved, after seeing to it that builds read them."""
    saved = deliver_drafts(dataset.root, dataset.recipe.reading.encoding)
    saved += [file for file, content in before.items() if _content(file) not in (content, None)]
    # The photos of a COCO file that was named alone, and those under --images, lie in no source folder.
    if outside := [file for file in saved if not any(map(file.is_relative_to, dataset.sources))]:
        notify("\n    ".join(["These files lie outside the sources, so a build now adds them:", *map(str, outside)]))
        build(dataset.root, *outside)
    return saved


def _waiting(dataset: Dataset) -> tuple[dict[Path, Shot], list[Path]]:
    """Go by the verdicts and not by the last build, so that `annotate` can follow `review` at once."""
    standing = in_force(read_verdicts(dataset.root), list(dataset.shots.values()))
    kinds = {name: {verdict.kind for verdict in given} for name, given in sorted(standing.items())}
    marked = [dataset.shots_as_read[name] for name in kinds if "relabel" in kinds[name] and "reject" not in kinds[name]]
    shots = {}
    for shot in marked:
        if file := dataset.photo_file(shot) if shot.photo_path else dataset.annotation_file(shot):
            shots[file] = shot
    unlabelled = [photo for photo in dataset.unlabelled if photo.is_file()]
    if gone := len(marked) - len(shots) + len(dataset.unlabelled) - len(unlabelled):
        text = (
            f"{dataset.root}: the sources lack {counted(gone, 'photo')} waiting for labels.\n"
            "Put them back, or name their new place: powerdata build SOURCE -o DATASET"
        )
        if not shots and not unlabelled:
            raise PowerdataError(text)
        notify(text)
    return shots, unlabelled


def _sorted_out(dataset: Dataset, shots: dict[Path, Shot], unlabelled: list[Path]) -> _Work:
    work, lookup = _Work(), Lookup(None)
    promised = set()
    for photo in [*shots, *unlabelled]:
        shot, namesake = shots.get(photo), names_beside(photo)[0]
        known = [file] if shot and (file := dataset.annotation_file(shot)) else []
        embedded = shot and not shot.photo_path
        own = photo if embedded else labelme_file_of(photo, lookup, dataset.recipe.reading.encoding, *known)
        listed = photo.suffix.lower() in _LISTED_BY_LABELME
        if own:
            _add_file(work, own, photo, by_name=own == namesake and listed)
        elif not shot and listed and not namesake.exists() and folded(str(namesake)) not in promised:
            work.in_place[photo] = namesake
            promised.add(folded(str(namesake)))
        else:
            work.drafts[photo] = shot.shapes if shot else ()
    if not (work.in_place or work.files or work.drafts):
        raise PowerdataError("Labelme can open none of the files that wait.\nMend them as described above.")
    return work


def _add_file(work: _Work, file: Path, photo: Path, by_name: bool) -> None:
    """Labelme is stricter than our reader about encodings, and it believes the path of the photo."""
    cure = "Mend that, or correct the shot in a Labelme export."
    try:
        content = json.loads(file.read_text("utf-8"))
    except ValueError:
        notify(f"{file}: Labelme opens only JSON in UTF-8 without a byte order mark.\n{cure}")
        return
    named = file.parent / PureWindowsPath(content.get("imagePath") or "").as_posix()
    if by_name and named == photo:
        work.in_place[photo] = file
    elif content.get("imageData") or (named.is_file() and named.samefile(photo)):
        work.files[file] = bool(content.get("imageData"))
    else:
        notify(f"{file}: its imagePath does not lead to the photo, {photo.name}, so Labelme cannot open it.\n{cure}")


def _open_windows(dataset: Dataset, work: _Work) -> None:
    by_source: dict[Path, list[Path]] = {}
    for photo in work.in_place:
        # Labelme walks the whole folder that it is given, which across sources could be the whole disk.
        source = next((Path(path) for path in dataset.sources if photo.is_relative_to(path)), photo.parent)
        by_source.setdefault(source, []).append(photo)
    copies = write_drafts(dataset.root, work.drafts) if work.drafts else []
    windows = [window for photos in filter(None, [*by_source.values(), copies]) for window in windows_on(photos)]
    windows += [Window(file, embeds=embeds) for file, embeds in work.files.items()]
    for number, window in enumerate(windows, 1):
        advice = "Close it to go on." if window.search else "Save with Ctrl+S, and close it to go on."
        notify(f"Opening Labelme ({number} of {len(windows)}) on {window.path}\n{advice}")
        run_labelme(window, [category.name for category in dataset.classes])


def _content(file: Path) -> str | None:
    return digest(file.read_bytes()) if file.is_file() else None
