"""An export's folder. It lists what we wrote, so that the next export replaces that and nothing else."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import msgspec

from powerdata.errors import PowerdataError
from powerdata.files import OUTPUT_MARK, on_disk, read_stored, remove_empty_folders, require_own_folder, write_whole
from powerdata.locks import file_lock
from powerdata.parallel import Workers
from powerdata.progress import pluralise
from powerdata.shots import digest

FILE_NAME = ".powerdata-export.json"
FINGERPRINTS = "fingerprints.csv"
FORMAT_VERSION = 1

Content = bytes | Callable[[], bytes]
"""A file's bytes, or a picklable function that a worker calls for them."""
_Drafted = dict[str, tuple[str, bool]]
"""For each file, its digest and whether it is in its place already."""

_DRAFTS = ".powerdata-drafts"
_EMPTY = digest(b"")


class ExportManifest(msgspec.Struct):
    format_version: int = FORMAT_VERSION
    files: dict[str, list[str]] = {}
    """The digests that a file may have if we wrote it: several only while an export is being replaced."""
    fingerprints: dict[str, str] = {}
    """That of each list, by its name."""


def write_folder(
    folder: Path, files: Iterable[tuple[str, Content]], fingerprints: Callable[[], dict[str, str]] = dict
) -> None:
    """Make `folder` hold these files in place of an earlier export. Each is a path in it, and the content.

    Nothing is replaced before all are drafted, so an error on the way leaves the earlier export whole.
    `fingerprints` gives those of the lists, and is called once all the files have been named.
    """
    stamped: dict[str, str] = {}

    def with_stamp() -> Iterator[tuple[str, Content]]:
        yield from files
        stamped.update(fingerprints())
        if stamped:
            rows = [("list", "fingerprint"), *stamped.items()]
            yield FINGERPRINTS, "".join(f"{name},{value}\n" for name, value in rows).encode()

    _earlier(folder)
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    drafts = folder / _DRAFTS
    drafts.mkdir(parents=True, exist_ok=True)
    busy = f"{folder}: another export is writing it.\nWait for it to end, or name another folder with -o."
    # The lock is let go before the drafts are cleared, and they are cleared only by its holder.
    with ExitStack() as clearing, file_lock(drafts / "lock", busy), Workers() as workers:
        clearing.callback(remove_empty_folders, made)
        clearing.callback(shutil.rmtree, drafts, ignore_errors=True)
        # A killed export may have left drafts, and its workers may still be adding to them.
        (tree := drafts / os.urandom(4).hex()).mkdir()
        wanted = _drafted(folder, tree, with_stamp(), workers)
        _replace(folder, tree, wanted, stamped, workers)


def read_export(folder: Path) -> ExportManifest:
    """Return the record of the export in a folder."""
    return read_stored(folder / FILE_NAME, ExportManifest, FORMAT_VERSION)


def _earlier(folder: Path) -> dict[str, list[str]]:
    """Return the files of the export in a folder, and refuse a folder that holds something else."""
    if (folder / FILE_NAME).is_file():
        return read_export(folder).files
    require_own_folder(folder, False, "an earlier export", but_for=[_DRAFTS])
    return {}


def _drafted(folder: Path, tree: Path, files: Iterable[tuple[str, Content]], workers: Workers) -> _Drafted:
    """Write the files under `tree` as they are to lie in `folder`."""
    earlier, make_folder = _earlier(folder), cache(partial(os.makedirs, exist_ok=True))
    done, later = {}, {}
    for name, content in files:
        path = _inside(folder, name)
        make_folder(f"{tree}/{path.rpartition('/')[0]}")
        draft = content, f"{tree}/{path}", f"{folder}/{path}", earlier.get(name, [])
        if isinstance(content, bytes):
            done[name] = _write(draft)
        else:
            later[name] = draft
    return done | dict(zip(later, workers.map(_write, list(later.values()), "Exporting"), strict=True))


def _write(draft: tuple[Content, str, str, list[str]]) -> tuple[str, bool]:
    """Write a draft, unless the earlier export has that very file in its place."""
    content, path, place, earlier = draft
    data = content if isinstance(content, bytes) else content()
    if (new := digest(data)) in earlier and _digest_at(place) == new:
        return new, True
    with open(path, "wb") as file:
        file.write(data)
    return new, False


def _replace(folder: Path, tree: Path, wanted: _Drafted, fingerprints: dict[str, str], workers: Workers) -> None:
    earlier, new = _earlier(folder), {name: [wanted[name][0]] for name in sorted(wanted)}
    either = earlier | new | {name: sorted({*earlier[name], *new[name]}) for name in earlier.keys() & new.keys()}
    found = _digests_in(folder, either.keys() - {name for name, (_, stays) in wanted.items() if stays}, workers)
    # An empty file, as a power cut leaves, holds nothing to lose.
    if edited := sorted(name for name, own in found.items() if own not in (*either[name], _EMPTY)):
        shown = ", ".join(edited[:5]) + (", ..." if len(edited) > 5 else "")
        raise PowerdataError(
            f"{folder}: exporting would overwrite {pluralise(len(edited), 'file')} changed since the last export: "
            f"{shown}.\nNothing was changed. Move them away, or name a new folder with -o."
        )
    # After a kill from here on, the next export knows both the old files and the new as ours.
    _record(folder, ExportManifest(files=either))
    (folder / OUTPUT_MARK).touch()
    stale = [
        *(folder / _inside(folder, name) for name in earlier if name not in new),
        *folder.glob(f".{FILE_NAME}.*.part"),
    ]
    for path in stale:
        path.unlink(missing_ok=True)
    parents = {path.parent for path in stale}
    remove_empty_folders({each for path in parents for each in (path, *path.parents) if folder in each.parents})
    _move_into(str(folder), str(tree))
    _record(folder, ExportManifest(files=new, fingerprints=fingerprints))


def _record(folder: Path, manifest: ExportManifest) -> None:
    """Do as `write_stored`. Python's own indenting is slow on a line for each image."""
    text = msgspec.json.format(json.dumps(msgspec.to_builtins(manifest)), indent=2)
    write_whole(folder / FILE_NAME, f"{text}\n".encode(), durable=True)


def _inside(folder: Path, name: str) -> str:
    """Return a file's path under the folder as the system spells it, and refuse one that leads out."""
    path = on_disk(name).replace(os.sep, "/")
    if path.startswith("/") or os.path.splitdrive(path)[0] or ".." in path.split("/"):
        raise PowerdataError(f"{folder}: {name} would lie outside the export.\nName a new folder with -o.")
    return path


def _digests_in(folder: Path, names: Iterable[str], workers: Workers) -> dict[str, str]:
    """Return the digest of each of these files that the folder has. A folder in the place of one has none."""
    has = cache(lambda first: os.path.lexists(folder / on_disk(first)))
    paths = {name: f"{folder}/{_inside(folder, name)}" for name in names if has(name.partition("/")[0])}
    found = zip(paths, workers.map(_digest_at, list(paths.values()), "Comparing with the earlier export"), strict=True)
    return {name: own for name, own in found if own is not None}


def _digest_at(path: str) -> str | None:
    if not os.path.isfile(path):
        return "" if os.path.exists(path) else None
    with open(path, "rb") as file:
        return digest(file.read())


def _move_into(folder: str, tree: str) -> None:
    """Move all that `tree` holds into `folder`. A subfolder that is new there moves whole."""
    for name in sorted(os.listdir(tree)):
        draft, place = os.path.join(tree, name), os.path.join(folder, name)
        if os.path.isdir(place):
            _move_into(place, draft)
        else:
            os.replace(draft, place)
