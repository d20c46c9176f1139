"""Labelme files for photos whose labels are in another format.

Labelme would show such a photo blank, and a file written beside it beforehand would change the source even if nobody
then corrected it. So it works on a copy inside the dataset, and only what it saves goes beside the photo.
"""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

import msgspec

from powerdata import photos
from powerdata.errors import PowerdataError, Unreadable
from powerdata.files import as_text, on_disk, read_stored, relative, write_stored
from powerdata.formats.documents import read_document
from powerdata.formats.labelme_writer import labelme_bytes
from powerdata.formats.lookup import Lookup
from powerdata.pipeline.export_shots import labelme_photo
from powerdata.pipeline.names import file_stems
from powerdata.progress import notify
from powerdata.shots import Shape, digest

FOLDER = "annotating"
FILE_NAME = ".drafts.json"
FORMAT_VERSION = 1


class Draft(msgspec.Struct):
    stem: str
    suffix: str
    photo: str
    """The original's path from the dataset, percent-encoded because not every file name is text."""
    seed: str
    """The digest of the Labelme file as we wrote it."""


class Drafts(msgspec.Struct):
    format_version: int = FORMAT_VERSION
    drafts: list[Draft] = []


def names_beside(photo: Path) -> list[Path]:
    """Return the names for a photo's Labelme file, the best first. An EISeg list may have taken the first."""
    return [photo.with_name(f"{stem}.json") for stem in (photo.stem, f"{photo.stem}_labelme", f"{photo.name}_labelme")]


def labelme_file_of(photo: Path, lookup: Lookup, encoding: str | None, *others: Path) -> Path | None:
    """Return the photo's own Labelme file beside it, if it has one."""
    for file in dict.fromkeys([*others, *names_beside(photo)]):
        if file.parent == photo.parent and file.suffix.lower() == ".json" and file.is_file():
            for entry in read_document(str(file), encoding, 1).entries[:1]:
                if entry.kind == "labelme" and str(photo) in lookup.photos_of(str(file), entry):
                    return file
    return None


def write_drafts(root: Path, wanted: dict[Path, Sequence[Shape]]) -> list[Path]:
    """Copy photos into the drafts folder, each with its shapes as a Labelme file, and return the copies."""
    folder = root / FOLDER
    folder.mkdir(exist_ok=True)
    drafts, copies = _read(folder), []
    above = os.path.commonpath([photo.parent for photo in wanted]) if len({p.anchor for p in wanted}) == 1 else ""
    names = {photo: as_text(relative(photo, above) if above else photo) for photo in wanted}
    stems = file_stems(names.values())
    try:
        for photo, shapes in wanted.items():
            stem = stems[names[photo]]
            while (folder / on_disk(f"{stem}.json")).exists():
                stem += "_"
            try:
                suffix, data = labelme_photo(photo.read_bytes())
            except Unreadable as error:
                notify(str(error.at(as_text(photo))))
                continue
            header = photos.probe(data)
            seed = labelme_bytes(shapes, stem + suffix, header.width, header.height)
            drafts.append(Draft(stem, suffix, quote(os.fsencode(relative(photo, root))), digest(seed)))
            copies.append(folder / on_disk(stem + suffix))
            copies[-1].write_bytes(data)
            (folder / on_disk(f"{stem}.json")).write_bytes(seed)
    finally:
        write_stored(folder / FILE_NAME, Drafts(drafts=drafts))
    return copies


def deliver_drafts(root: Path, encoding: str | None) -> list[Path]:
    """Put each draft that Labelme has saved beside its photo, clear the others away, and return the new files."""
    folder = root / FOLDER
    delivered, kept = [], []
    for draft in _read(folder):
        file = folder / on_disk(f"{draft.stem}.json")
        if file.is_file() and digest(file.read_bytes()) != draft.seed:
            photo = Path(os.path.normpath(root / os.fsdecode(unquote_to_bytes(draft.photo))))
            try:
                delivered.append(_deliver(file, photo, encoding))
            except (PowerdataError, OSError, ValueError) as error:
                notify(f"{file}: these labels cannot go beside {photo}: {error}\nThey stay here until that is mended.")
                kept.append(draft)
                continue
        file.unlink(missing_ok=True)
        (folder / on_disk(draft.stem + draft.suffix)).unlink(missing_ok=True)
    if kept:
        write_stored(folder / FILE_NAME, Drafts(drafts=kept))
    elif (folder / FILE_NAME).exists():
        (folder / FILE_NAME).unlink()
        with suppress(OSError):
            folder.rmdir()
    return delivered


def _deliver(file: Path, photo: Path, encoding: str | None) -> Path:
    if not photo.is_file():
        raise PowerdataError("the photo is gone.")
    if rival := labelme_file_of(photo, Lookup(None), encoding):
        raise PowerdataError(f"{rival.name} has appeared there meanwhile. Delete the one that you do not want.")
    document = json.loads(file.read_bytes()) | {"imagePath": as_text(photo.name), "imageData": None}
    for target in names_beside(photo):
        # Mode "x" cannot overwrite, whatever else is writing to the folder.
        with suppress(FileExistsError), target.open("xb") as new:
            try:
                new.write(json.dumps(document, indent=2).encode())
                new.close()
            except OSError:
                target.unlink()
                raise
            return target
    raise PowerdataError("other files have every name that they could take.")


def _read(folder: Path) -> list[Draft]:
    path = folder / FILE_NAME
    return read_stored(path, Drafts, FORMAT_VERSION).drafts if path.is_file() else []
