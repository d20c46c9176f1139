"""Labelme files for photos that Labelme cannot work on where they lie.

It would show such a photo blank or refuse its file, and a file written beside it beforehand would change the source
even if nobody then corrected it. So Labelme works on a copy, and only what it saves goes back. The copies lie
under a `root`: the dataset, or a hidden folder among the photos.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

import msgspec
from msgspec.structs import replace

from powerdata import photos
from powerdata.errors import PowerdataError, Unreadable
from powerdata.files import (
    as_text,
    flush,
    on_disk,
    read_stored,
    relative,
    remove_empty_folders,
    write_stored,
    write_whole,
)
from powerdata.formats.labelme.marks import ORIGINAL_KEY, original_of
from powerdata.formats.labelme.writing import labelme_photo
from powerdata.formats.loading import read_json
from powerdata.formats.registry import PhotoFinder, read_annotation_file, read_embedded
from powerdata.progress import notify, track
from powerdata.shots import Shot, digest
from powerdata.store.filenames import file_stems
from powerdata.store.suspects import Dismissal, dismiss
from powerdata.viewers.labelme.files import Json, fit_for_labelme, labelme_content
from powerdata.viewers.labelme.no_cable import with_marks, without_marks
from powerdata.viewers.labelme.offers import Offers, digests_of, settled, ticked_in, with_offers

FOLDER = "annotating"
FILE_NAME = ".drafts.json"
FORMAT_VERSION = 2
"""Only drafts with offers have it: a release that knows version 1 would deliver those as labels."""


class DraftSource(NamedTuple):
    """What a draft shows at first: a Labelme file, or else the shapes of a shot, or else nothing."""

    shot: Shot | None = None
    file: Path | None = None
    own: bool = False
    """The file is the photo's annotation, and a saved draft replaces it."""
    offers: Offers | None = None
    classes: Mapping[str, str] = {}
    """The class of each label of a line class."""


class Draft(msgspec.Struct):
    stem: str
    suffix: str
    photo: str
    """The original's path from the root, percent-encoded because not every file name is text."""
    seed: str
    """The digest of the Labelme file as we wrote it. Empty where it is to be delivered even if it is not changed."""
    own: str = ""
    """The path, written likewise, of the Labelme file that this one replaces."""
    own_digest: str = ""
    offers: Offers | None = None


class Drafts(msgspec.Struct):
    format_version: int = FORMAT_VERSION
    drafts: list[Draft] = []


def names_beside(photo: Path) -> list[Path]:
    """Return the names for a photo's Labelme file, the best first. An EISeg list may have taken the first."""
    return [photo.with_name(f"{stem}.json") for stem in (photo.stem, f"{photo.stem}_labelme", f"{photo.name}_labelme")]


def labelme_file_of(photo: Path, lookup: PhotoFinder, encoding: str | None, *others: Path) -> Path | None:
    """Return the photo's own Labelme file beside it, if it has one."""
    for file in dict.fromkeys([*others, *names_beside(photo), photo.with_name(f"{photo.name}.json")]):
        if file.parent == photo.parent and file.suffix.lower() == ".json" and file.is_file():
            for entry in read_annotation_file(str(file), encoding, 1).entries[:1]:
                if entry.format == "labelme" and str(photo) in lookup.photos_of(str(file), entry):
                    return file
    return None


def write_drafts(root: Path, wanted: Mapping[Path, DraftSource], encoding: str | None) -> list[Path]:
    """Copy photos into the drafts folder, each with a Labelme file, and return the copies.

    A photo that exists only inside its Labelme file is given by that file's path.
    """
    folder = root / FOLDER
    folder.mkdir(exist_ok=True)
    drafts, copies = _read_drafts(folder), []
    above = os.path.commonpath([photo.parent for photo in wanted]) if len({p.anchor for p in wanted}) == 1 else ""
    names = {photo: as_text(os.path.splitext(relative(photo, above) if above else photo)[0]) for photo in wanted}
    stems = file_stems(set(names.values()))
    try:
        for photo, source in track(wanted.items(), "Copying for Labelme", len(wanted)):
            if source.file and (problem := read_annotation_file(str(source.file), encoding, 1).problem):
                notify(str(Unreadable(*problem).at(as_text(source.file))))
                continue
            stem = stems[names[photo]]
            while (folder / on_disk(f"{stem}.json")).exists():
                stem += "_"
            try:
                drafts.append(_write_draft(root, stem, photo, source, encoding))
            except Unreadable as error:
                notify(str(error.at(as_text(photo))))
                continue
            copies.append(folder / on_disk(stem + drafts[-1].suffix))
    finally:
        _write_list(folder, drafts)
    return copies


def _write_draft(root: Path, stem: str, photo: Path, source: DraftSource, encoding: str | None) -> Draft:
    data = read_embedded(str(photo), encoding) if photo == source.file else photo.read_bytes()
    header, (suffix, shown) = photos.probe(data), labelme_photo(data)
    draft = Draft(stem, suffix, _encode_path(root, photo), "")
    if source.own and source.file:
        draft.own, draft.own_digest = _encode_path(root, source.file), digest(source.file.read_bytes())
    content: Json
    if source.file:
        content = fit_for_labelme(read_json(str(source.file), encoding), header, stem + suffix) | {"imageData": None}
    else:
        content = labelme_content(source.shot, header, stem + suffix)
    if source.shot and source.offers:
        draft.offers = replace(source.offers, shown=digests_of(content["shapes"]), ticked=ticked_in(content))
        content["shapes"] = with_offers(content["shapes"], source.shot, source.offers.doubts, source.classes)
    if source.shot:
        content["shapes"] = with_marks(content["shapes"], source.shot.no_cable)
    seed = json.dumps(content).encode()
    reviewed_elsewhere = source.file and not source.own and not (content.get("flags") or {}).get("unreviewed")
    draft.seed = "" if reviewed_elsewhere else digest(seed)
    copy = root / FOLDER / on_disk(stem + suffix)
    copy.unlink(missing_ok=True)
    # Pre-labels come by the thousand, and each has a copy of its photo already.
    if source.file and original_of(source.file):
        with suppress(OSError):
            copy.hardlink_to(source.file.with_suffix(suffix))
    if not copy.exists():
        copy.write_bytes(shown)
    (root / FOLDER / on_disk(f"{stem}.json")).write_bytes(seed)
    return draft


def deliver_drafts(root: Path, encoding: str | None) -> list[Path]:
    """Put each draft that Labelme has saved beside its photo, clear the others away, and return the files."""
    folder = root / FOLDER
    delivered, kept = [], []
    for draft in _read_drafts(folder):
        file = folder / on_disk(f"{draft.stem}.json")
        if file.is_file() and digest(file.read_bytes()) != draft.seed:
            photo = _decode_path(root, draft.photo)
            try:
                if document := _settle(file, root, draft):
                    delivered.append(_deliver(document, root, draft, encoding))
            except (PowerdataError, OSError, ValueError) as error:
                notify(f"{file}: these labels cannot go beside {photo}: {error}\nThey stay here until that is mended.")
                kept.append(draft)
                continue
        file.unlink(missing_ok=True)
        (folder / on_disk(draft.stem + draft.suffix)).unlink(missing_ok=True)
    if kept:
        _write_list(folder, kept)
    elif (folder / FILE_NAME).exists():
        (folder / FILE_NAME).unlink()
        remove_empty_folders([folder])
    return delivered


def _settle(file: Path, root: Path, draft: Draft) -> Json | None:
    """Return a saved draft without our marks and offers, or None if offers were only deleted or passed over."""
    document: Json = json.loads(file.read_bytes())
    document["shapes"], dismissed = settled(without_marks(document["shapes"]), draft.offers)
    if draft.offers and dismissed:
        dismiss(root, [Dismissal(draft.offers.photo, doubt) for doubt in dismissed])
    return None if draft.offers and draft.offers.is_all(document) else document


def _deliver(document: Json, root: Path, draft: Draft, encoding: str | None) -> Path:
    """Write a saved draft's labels beside its photo, and return that file. Never replace someone else's save."""
    photo, own = _decode_path(root, draft.photo), _decode_path(root, draft.own) if draft.own else None
    if not photo.is_file():
        raise PowerdataError("the photo is gone.")
    document = document | {"imagePath": as_text(photo.name), "imageData": None}
    if photo == own:
        before = read_json(str(own), encoding)
        document |= {key: before.get(key) for key in ("imagePath", "imageData")}
    elif not own:
        document.pop(ORIGINAL_KEY, None)
    content = json.dumps(document, indent=2).encode()
    target = own if own and own.exists() else labelme_file_of(photo, PhotoFinder(None), encoding)
    if not target:
        return _write_beside(photo, content)
    # It has this content already where a kill came between delivering and clearing away.
    if digest(target.read_bytes()) not in (draft.own_digest, digest(content)):
        raise PowerdataError(f"{target.name} has been saved there meanwhile. Delete the one that you do not want.")
    write_whole(Path(os.path.realpath(target)), content, durable=True)
    return target


def _write_beside(photo: Path, content: bytes) -> Path:
    """Write a new Labelme file under the first free name beside the photo, and return it."""
    for target in names_beside(photo):
        # Mode "x" cannot overwrite, whatever else is writing to the folder.
        with suppress(FileExistsError), target.open("xb") as new:
            try:
                new.write(content)
                new.close()
                flush(target)
                flush(target.parent)
            except OSError:
                target.unlink()
                raise
            return target
    raise PowerdataError("other files have every name that they could take.")


def _encode_path(root: Path, path: Path) -> str:
    return quote(os.fsencode(relative(path, root)))


def _decode_path(root: Path, stored: str) -> Path:
    return Path(os.path.normpath(root / os.fsdecode(unquote_to_bytes(stored))))


def _write_list(folder: Path, drafts: list[Draft]) -> None:
    write_stored(folder / FILE_NAME, Drafts(FORMAT_VERSION if any(draft.offers for draft in drafts) else 1, drafts))


def _read_drafts(folder: Path) -> list[Draft]:
    path = folder / FILE_NAME
    return read_stored(path, Drafts, FORMAT_VERSION).drafts if path.is_file() else []
