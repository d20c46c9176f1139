"""The monitor's folder: the alarm records in SQLite, and their pictures."""

import sqlite3
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec

from powerdata.errors import PowerdataError
from powerdata.files import OUTPUT_MARK, is_empty_folder
from powerdata.monitor.schema import Alarm, AlarmList

FORMAT_VERSION = 1
DATABASE = "alarms.sqlite"
SCREENSHOTS = "screenshots"
FRAMES = "frames"

_COLUMNS = ", ".join(Alarm.__struct_fields__)
_TABLES = f"""
BEGIN;
CREATE TABLE alarms (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time TEXT NOT NULL, device_id TEXT NOT NULL, type TEXT NOT NULL,
    polygons TEXT NOT NULL, source TEXT NOT NULL, video_name TEXT, video_seconds REAL,
    screenshot TEXT NOT NULL, frame TEXT NOT NULL,
    webhook TEXT NOT NULL, webhook_attempts INTEGER NOT NULL, webhook_error TEXT
);
CREATE INDEX by_device ON alarms (device_id, id);
CREATE INDEX undelivered ON alarms (id) WHERE webhook = 'pending';
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class AlarmStore:
    """Any thread may use it. What `add` has returned is on disk."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, threading.Lock()
        ours = (folder / DATABASE).is_file()
        if not ours and folder.exists() and not is_empty_folder(folder):
            raise PowerdataError(f"{folder}: it is not empty and holds no alarm records.\nName a new folder with -o.")
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as opened:
            try:
                self._database = opened.enter_context(
                    closing(sqlite3.connect(folder / DATABASE, check_same_thread=False))
                )
                self._prepare()
            except sqlite3.Error as error:
                raise PowerdataError(
                    f"{folder / DATABASE}: it cannot be opened ({error}).\n"
                    "Restore it from a backup, or name a new folder with -o."
                ) from None
            opened.enter_context(closing(_claim(folder)))
            (folder / FRAMES).mkdir(exist_ok=True)
            for marked in (folder, folder / SCREENSHOTS):
                marked.mkdir(exist_ok=True)
                (marked / OUTPUT_MARK).touch()
            self._opened = opened.pop_all()

    def close(self) -> None:
        with self._lock:
            self._opened.close()

    def add(self, alarms: Sequence[Alarm]) -> list[Alarm]:
        """Record all of the alarms or none, and return them with their ids."""
        insert = f"INSERT INTO alarms ({_COLUMNS}) VALUES ({', '.join(f':{name}' for name in Alarm.__struct_fields__)})"
        added = []
        with self._lock, self._database:
            for alarm in alarms:
                row = msgspec.to_builtins(alarm) | {
                    "id": None,
                    "polygons": msgspec.json.encode(alarm.polygons).decode(),
                }
                added.append(msgspec.structs.replace(alarm, id=self._database.execute(insert, row).lastrowid))
        return added

    def note_delivery(self, alarm: Alarm) -> None:
        with self._lock, self._database:
            self._database.execute(
                "UPDATE alarms SET webhook = ?, webhook_attempts = ?, webhook_error = ? WHERE id = ?",
                (alarm.webhook, alarm.webhook_attempts, alarm.webhook_error, alarm.id),
            )

    def get(self, alarm_id: int) -> Alarm | None:
        return next(iter(self._select("id = ?", alarm_id)), None)

    def newest(self, limit: int, before: int, device_id: str | None) -> AlarmList:
        chosen, values = ("", []) if device_id is None else ("device_id = ? AND ", [device_id])
        alarms = self._select(f"{chosen}id < ? ORDER BY id DESC LIMIT ?", *values, before, limit + 1)
        return AlarmList(alarms[:limit], alarms[limit - 1].id if len(alarms) > limit else None)

    def undelivered(self) -> list[int]:
        with self._lock:
            return [row[0] for row in self._database.execute("SELECT id FROM alarms WHERE webhook = 'pending'")]

    def _select(self, condition: str, *values: object) -> list[Alarm]:
        with self._lock:
            rows = self._database.execute(f"SELECT {_COLUMNS} FROM alarms WHERE {condition}", values).fetchall()
        return [msgspec.convert(dict(row, polygons=msgspec.json.decode(row["polygons"])), Alarm) for row in rows]

    def _prepare(self) -> None:
        version = self._database.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise PowerdataError(
                f"{self.folder / DATABASE}: its format version is {version}, and this powerdata reads up to "
                f"{FORMAT_VERSION}.\nUpgrade powerdata. Nothing was changed."
            )
        if version == 0:
            if self._database.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise sqlite3.DatabaseError("another program wrote it")
            self._database.executescript(_TABLES)
        self._database.execute("PRAGMA journal_mode = WAL")
        self._database.row_factory = sqlite3.Row


def _claim(folder: Path) -> sqlite3.Connection:
    """Keep out a second monitor, which would send the same webhooks. SQLite's lock ends with its process, anywhere."""
    claim = sqlite3.connect(folder / ".lock", timeout=0, check_same_thread=False)
    try:
        claim.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError:
        claim.close()
        raise PowerdataError(
            f"{folder}: another monitor is using it.\nStop that one, or name another folder with -o."
        ) from None
    return claim
