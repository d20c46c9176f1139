"""Changes a dataset folder in one step, as far as the next command can tell.

New files are first written to a work folder. A journal then lists the renames that put them in place, and once the
journal exists, whoever opens the dataset next finishes them.
"""

import filecmp
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile

import msgspec
import xxhash

from powerdata.errors import Interrupted, PowerdataError
from powerdata.files import (
    STATE_FOLDER,
    flush,
    on_disk,
    relative,
    remove_empty_folders,
    spare_of,
    with_our_line_ends,
    write_whole,
)
from powerdata.locks import file_lock
from powerdata.progress import notify, pluralise
from powerdata.shots import digest, file_digest
from powerdata.store.spool import Spool
from powerdata.store.state import CATALOG, KEPT_FOLDER, MANIFEST, is_dataset, load, read_manifest

WORK = f"{STATE_FOLDER}/work"
EDITED = "edited"

_JOURNAL = f"{STATE_FOLDER}/journal.msgpack"
_LOCK = f"{STATE_FOLDER}/lock"
_EMPTY = digest(b"")
_WRITE_BACK_SECONDS = 300
_FEW_FILES = 1000


class _Journal(msgspec.Struct):
    clearings: list[tuple[str, str]] = []
    arrivals: list[tuple[str, str]] = []


@contextmanager
def lock_dataset(root: Path, writing: bool) -> Iterator[None]:
    """Hold the dataset, after finishing an interrupted commit. Readers share it; a writer has it alone."""
    read_manifest(root)
    unfinished = (root / _JOURNAL).exists()
    if unfinished and not writing:
        with lock_dataset(root, writing=True):
            pass
    if writing:
        (root / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
        if not os.access(root / STATE_FOLDER, os.W_OK):
            raise PowerdataError(f"{root}: the dataset is read-only.\nMake a variant of it elsewhere with -o.")
    elif not (root / _LOCK).exists() and not os.access(root / STATE_FOLDER, os.W_OK):
        yield
        return
    cause = "the dataset is busy: another powerdata command is working on it."
    with file_lock(root / _LOCK, f"{root}: {cause}\nWait for it to end, then run this one again.", shared=not writing):
        if writing and (root / _JOURNAL).exists():
            notify("Finishing a change that was interrupted.")
            # A journal is on the disk before its first rename, so a damaged one has begun nothing.
            _apply(root, load(root, _JOURNAL, _Journal) or _Journal())
        yield


@contextmanager
def write_transaction(root: Path) -> Iterator[None]:
    """Lock a dataset to change it. A command that is refused leaves no trace; one that is cut off keeps its work."""
    is_new, created = not is_dataset(root), [folder for folder in (root, *root.parents) if not folder.exists()]
    undo = False
    try:
        with lock_dataset(root, writing=True):
            earlier = set((root / WORK).glob("*"))
            try:
                yield
            except PowerdataError as error:
                if not isinstance(error, Interrupted):
                    for folder in set((root / WORK).glob("*")) - earlier if earlier else [root / WORK]:
                        shutil.rmtree(folder, ignore_errors=True)
                    undo = is_new
                raise
    finally:
        if undo:
            shutil.rmtree(root / STATE_FOLDER, ignore_errors=True)
            remove_empty_folders(created)


def names_in(root: Path, folder: str) -> set[str]:
    """Return the dataset paths of the files in one of its folders."""
    with suppress(FileNotFoundError):
        return {f"{folder}/{name.decode(errors='replace')}" for name in os.listdir(os.fsencode(root / folder))}
    return set()


class Commit:
    """The changes of one command. Names are paths in the dataset, and `ours` has the digest of each file we wrote."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.ours: dict[str, str] = {}
        self.written = 0
        """How many outputs are new or replaced."""
        self.removed: list[str] = []
        self._replaced: list[str] = []
        self._spools = ExitStack()
        self._journal = _Journal()
        self._edited: list[str] = []
        # A folder of its own keeps this command apart from the workers of a killed one.
        # `mkdtemp` would make it private, and on Windows the files would stay so after they are moved out.
        self.folder = root / WORK / os.urandom(4).hex()
        for name in ("images", "masks", "annotations", "old", STATE_FOLDER):
            (self.folder / name).mkdir(parents=True)
        self._prefix, self._base = relative(self.folder, root), os.fsencode(root) + b"/"
        self._trusted_until = _trusted_until(root)
        self._reread = 0

    @cached_property
    def present(self) -> set[str]:
        """The outputs that are in the dataset, and whatever lies among them."""
        names = {name for folder in ("images", "masks", "annotations") for name in names_in(self.root, folder)}
        names.update(name for name in ("shots.csv",) if (self.root / name).exists())
        return names

    def spool(self) -> Spool:
        """Return an empty spool in the work folder, which lasts until `close` or `finish`."""
        return Spool(self._spools.enter_context(TemporaryFile(dir=self.folder)))

    def close(self) -> None:
        self._spools.close()

    def is_intact(self, name: str, expected: str, nbytes: int) -> bool:
        """Is this file as we wrote it? It is read only where its size and its time leave a doubt."""
        try:
            status = os.stat(self._base + name.encode())
        except FileNotFoundError:
            return False
        if status.st_size != nbytes:
            return False
        if status.st_mtime < self._trusted_until:
            return True
        self._reread += 1
        return self._digest(name) == expected

    def put(self, name: str, parts: Iterable[bytes]) -> tuple[str, int]:
        """Write a file, and return its digest and its size."""
        found, size = xxhash.xxh3_128(), 0
        with (self.folder / name).open("wb") as file:
            for part in parts:
                found.update(part)
                size += file.write(part)
        self.take(self._prefix, {name: found.hexdigest()})
        return found.hexdigest(), size

    def put_state(self, name: str, data: bytes, *, spare: bool = False) -> None:
        """Write a file that is ours whatever it holds, unless it is there already; with `spare`, a copy of it too."""
        if spare:
            self.put_state(spare_of(name), data)
        with suppress(FileNotFoundError):
            if (self.root / name).stat().st_size == len(data) and (self.root / name).read_bytes() == data:
                return
        self.put_state_parts(name, [data])

    def put_state_parts(self, name: str, parts: Iterable[bytes]) -> None:
        """Write as `put_state` does a file that is too large to be held whole."""
        with (self.folder / name).open("wb") as file:
            file.writelines(parts)
        if not ((self.root / name).is_file() and filecmp.cmp(self.root / name, self.folder / name, shallow=False)):
            flush(self.folder / name)
            self._journal.arrivals.append((f"{self._prefix}/{name}", name))

    def put_text(self, name: str, data: bytes) -> None:
        """Write as `put_state` does, but leave a file that git only gave other line ends, or it would seem changed."""
        if not (self.root / name).is_file() or with_our_line_ends((self.root / name).read_bytes()) != data:
            self.put_state(name, data)

    def take(self, folder: str, files: Mapping[str, str]) -> None:
        """Take files that wait in a work folder, but for those that would replace their own likeness."""
        for name, new in files.items():
            if name in self.present:
                if (found := self._digest(name)) == new:
                    continue
                if found not in (self.ours.get(name), _EMPTY):
                    self._keep_edit(name)
                self._replaced.append(name)
            self._journal.arrivals.append((f"{folder}/{name}", name))
            self.written += 1

    def take_folders(self, counts: Mapping[str, int]) -> bool:
        """Take folders of our own work folder whole, if the dataset has none of them and each holds that many files."""
        if any(os.path.lexists(self.root / name) or _count(self.folder / name) != n for name, n in counts.items()):
            return False
        self._journal.arrivals += [(f"{self._prefix}/{name}", name) for name, files in counts.items() if files]
        self.written += sum(counts.values())
        return True

    def remove(self, names: Iterable[str]) -> None:
        """Delete outputs. One that someone changed goes to the `edited` folder."""
        for name in [name for name in names if name in self.present]:
            if self._digest(name) in (self.ours[name], _EMPTY):
                self.discard([name])
            else:
                self._keep_edit(name)
            self.removed.append(name)

    def discard(self, names: Iterable[str]) -> None:
        """Delete files, whatever they hold."""
        clearings = self._journal.clearings
        for name in names:
            clearings.append((name, f"{self._prefix}/old/{len(clearings)}"))

    def move(self, name: str, place: str, expected: str) -> None:
        """Move an output into the state folder, if it has the `expected` digest."""
        if self._digest(name) == expected:
            self._journal.clearings.append((name, place))
            self.present.remove(name)
            self.removed.append(name)

    def set_aside(self, name: str) -> Path:
        """Move a file to the `edited` folder, and return where it will lie."""
        places = (f"{EDITED}/{number}/{name}" for number in count(1))
        place = next(place for place in places if not os.path.lexists(self.root / on_disk(place)))
        self._journal.clearings.append((name, place))
        return self.root / on_disk(place)

    def finish(self) -> None:
        journal = self._journal
        self.close()
        for name in self._replaced + self.removed:
            if not name.startswith(("images/", "masks/")):
                _require_closed(self.root / name)
        journal.arrivals.sort(key=lambda move: move[1] == MANIFEST)
        if journal.clearings or journal.arrivals:
            flush(self.folder / STATE_FOLDER)
            flush(self.folder)
            write_whole(self.root / _JOURNAL, msgspec.msgpack.encode(journal), durable=True)
        _apply(self.root, journal)
        if self._reread > _FEW_FILES:
            # Copying a dataset makes every file look touched. Once read, they need not be read by each later build.
            with suppress(OSError):
                os.utime(self.root / CATALOG)
        if self._edited:
            files = pluralise(len(self._edited), "file")
            notify(
                f"Moved {files} that powerdata had not written, such as {min(self._edited)}, to {self.root / EDITED}."
            )

    def _digest(self, name: str) -> str:
        return file_digest(self.root / on_disk(name))

    def _keep_edit(self, name: str) -> None:
        self.set_aside(name)
        self._edited.append(name)


def _count(folder: Path) -> int:
    with os.scandir(folder) as entries:
        return sum(1 for _ in entries)


def _trusted_until(root: Path) -> float:
    """Return the time up to which an unchanged output is known to be whole: that of the last commit.

    Outputs are not flushed, so if the computer has restarted since, the last ones may never have reached the disk.
    """
    committed = (root / CATALOG).stat().st_mtime if (root / CATALOG).exists() else 0
    return committed - _WRITE_BACK_SECONDS if committed < time.time() - time.monotonic() else committed


def _require_closed(path: Path) -> None:
    try:
        if os.access(path, os.W_OK) and path.is_file():
            path.open("r+b").close()
    except PermissionError:
        raise _held_open(path, "Nothing was changed.") from None


def _held_open(path: object, outcome: str) -> PowerdataError:
    cause = "it cannot be replaced; another program, such as Excel, may hold it open."
    return Interrupted(f"{path}: {cause}\nClose it and run the command again. {outcome}")


def _apply(root: Path, journal: _Journal) -> None:
    """Do the renames. Each can be done twice without harm, so an interrupted call can be repeated."""
    base = os.fsencode(root) + b"/"
    for folder in {new.rpartition("/")[0] for _, new in journal.clearings}:
        (root / folder).mkdir(parents=True, exist_ok=True)
    for moves in (journal.clearings, journal.arrivals):
        for old, new in moves:
            source, target = base + old.encode(), base + new.encode()
            # Once a file has been cleared away, what stands in its place is the new one.
            if moves is journal.clearings and os.path.lexists(target):
                continue
            try:
                os.replace(source, target)
            except FileNotFoundError:
                if os.path.lexists(source):
                    os.makedirs(os.path.dirname(target), exist_ok=True)
                    os.replace(source, target)
            except PermissionError:
                name = old if moves is journal.clearings else new
                raise _held_open(root / on_disk(name), "It will finish the change.") from None
    if journal.clearings or journal.arrivals:
        flush(root / STATE_FOLDER)
        flush(root)
    (root / _JOURNAL).unlink(missing_ok=True)
    remove_empty_folders([root / "masks", root / KEPT_FOLDER])
    shutil.rmtree(root / WORK, ignore_errors=True)
    for draft in (root / STATE_FOLDER).glob(".journal.*.part"):
        draft.unlink()
