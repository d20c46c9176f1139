"""Locks between processes. They are SQLite's, which work on every system and end with their process."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from powerdata.errors import Busy, PowerdataError


@contextmanager
def file_lock(path: Path, busy: str, *, shared: bool = False, wait: float = 0.5) -> Iterator[None]:
    """Hold the lock file `path`, alone or `shared` with other readers, and create it if it is not there.

    Raises `Busy` with the message `busy` if someone else still holds it after `wait` seconds.
    """
    try:
        lock = _acquire(path, shared, wait)
    except sqlite3.Error as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            cure = "Check that you may write there. If the file is damaged, delete it: it holds nothing."
            raise PowerdataError(f"{path}: it cannot be locked ({error}).\n{cure}") from None
        if _has_locks(path.parent):
            raise Busy(busy) from None
        cause = "its file system has no locks, as some network shares do not."
        raise PowerdataError(f"{path.parent}: {cause}\nUse a local disk, or mount the share with locking.") from None
    with closing(lock):
        yield


def _acquire(path: Path, shared: bool, wait: float) -> sqlite3.Connection:
    lock = sqlite3.connect(path, timeout=wait, isolation_level=None, check_same_thread=False)
    try:
        lock.executescript("BEGIN; PRAGMA user_version" if shared else "PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
    except BaseException:
        lock.close()
        raise
    return lock


def _has_locks(folder: Path) -> bool:
    """SQLite says "busy" on a file system without locks too. A file that nobody else knows tells the two apart."""
    probe = folder / f".{os.urandom(8).hex()}.lock"
    try:
        _acquire(probe, shared=False, wait=0).close()
    except sqlite3.Error as error:
        return error.sqlite_errorcode != sqlite3.SQLITE_BUSY
    finally:
        if probe.exists():
            probe.unlink()
    return True
