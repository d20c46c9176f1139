"""Commands that meet each other."""

import sqlite3
import tempfile

import pytest
from making import outputs, write_shots

import powerdata
from powerdata import parallel
from powerdata.viewers.html import pictures


@pytest.fixture
def dataset(tmp_path):
    return powerdata.build(write_shots(tmp_path / "source", 6), output=tmp_path / "dataset", tile=128).dataset


def meanwhile(monkeypatch, module, command):
    """Run `command` when `module` starts its long loop, and return a list that gets what it raises."""
    errors = []

    def track(items, *arguments):
        try:
            command()
        except powerdata.PowerdataError as error:
            errors.append(str(error))
        return items

    monkeypatch.setattr(module, "track", track)
    return errors


@pytest.mark.parametrize(
    ("reader", "options", "module"), [("export", {"format": "yolo"}, parallel), ("report", {}, pictures)]
)
def test_a_build_waits_for_a_long_reader(dataset, tmp_path, monkeypatch, reader, options, module):
    before = outputs(dataset)
    errors = meanwhile(monkeypatch, module, lambda: powerdata.augment(dataset, rotate=90))
    getattr(powerdata, reader)(dataset, output=tmp_path / "out", **options)
    assert "the dataset is busy" in errors[0]
    assert outputs(dataset) == before
    assert powerdata.augment(dataset, rotate=90).changes.files_written


def test_two_exports_never_share_a_folder(dataset, tmp_path, monkeypatch):
    errors = meanwhile(
        monkeypatch, parallel, lambda: powerdata.export(dataset, format="labelme", output=tmp_path / "out")
    )
    images = powerdata.export(dataset, format="coco", output=tmp_path / "out").images
    assert "another export is writing it" in errors[0]
    assert len(list(tmp_path.glob("out/images/*"))) == images


def test_a_share_without_locks_is_not_called_busy(dataset, monkeypatch):
    """SQLite reports the system's "no locks available" as SQLITE_BUSY."""

    class Lockless(sqlite3.Connection):
        def executescript(self, script):
            error = sqlite3.OperationalError("database is locked")
            error.sqlite_errorcode = sqlite3.SQLITE_BUSY
            raise error

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda path, **options: connect(path, factory=Lockless, **options))
    with pytest.raises(powerdata.PowerdataError, match="has no locks, as some network shares"):
        powerdata.build(dataset)


def test_files_are_not_staged_in_a_private_folder(dataset, monkeypatch):
    """On Windows a file keeps the owner-only rights of a `mkdtemp` folder when it is moved out of it."""
    monkeypatch.delattr(tempfile, "mkdtemp")
    assert powerdata.tile(dataset, size=64, workers=1).changes.files_written
