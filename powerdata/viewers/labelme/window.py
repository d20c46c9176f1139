"""Runs Labelme. It is GPL, so it is a process of its own and is never imported."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import yaml

from powerdata.errors import PowerdataError, missing_extra
from powerdata.viewers.labelme.settings import labelme_settings
from powerdata.viewers.overlay import Colour
from powerdata.viewers.processes import log_tail

# Labelme puts the pattern in a Qt text field, which cuts it off at 32,767 characters.
_PATTERN_LENGTH = 30_000


class Window(NamedTuple):
    """A folder with a pattern for Labelme's file search, and whether its photos lie in no subfolder."""

    path: Path
    search: str
    flat: bool


def labelme_command() -> list[str]:
    """Return the command that starts Labelme: the one in this environment, else the one on PATH."""
    if find_spec("labelme"):
        return [sys.executable, "-P", "-m", "labelme"]
    if program := shutil.which("labelme"):
        return [program]
    raise missing_extra("annotate")


def windows_on(photos: Sequence[Path]) -> Iterator[Window]:
    """Yield windows, nearly always one, whose file lists hold these photos and no others."""
    folder = Path(os.path.commonpath([photo.parent for photo in photos]))
    batches: list[list[str]] = [[]]
    length = 0
    for photo in photos:
        name = _escape(photo.relative_to(folder))
        length += len(name) + 1
        if length > _PATTERN_LENGTH:
            batches.append([])
            length = len(name)
        batches[-1].append(name)
    # Labelme 6 searches whole paths, and Labelme 7 the paths under the folder.
    start = rf"^(?:/?(?i:{_escape(folder)})[\\/]?)?"
    for batch in batches:
        yield Window(folder, f"{start}(?:{'|'.join(batch)})$", all(photo.parent == folder for photo in photos))


def run_labelme(window: Window, classes: Sequence[str], colours: Mapping[str, Colour]) -> None:
    """Open a window that offers the classes and shows labels in these colours, and wait until it is closed."""
    with tempfile.TemporaryDirectory(prefix="powerdata-labelme-") as folder, tempfile.TemporaryFile() as log:
        labels, config = Path(folder, "labels.txt"), Path(folder, "config.yaml")
        labels.write_bytes("\n".join(classes).encode())
        config.write_text(yaml.safe_dump(labelme_settings(window.search, colours)))
        arguments = [_respell(window.path), "--labels", str(labels), "--config", str(config)]
        # Labelme 6 would put the files of all subfolders into this one.
        arguments += ["--output", str(window.path)] * window.flat
        ended = subprocess.run([*labelme_command(), *arguments], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        if ended.returncode:
            raise PowerdataError(
                f"Labelme stopped with code {ended.returncode}.\n{log_tail(log)}"
                "What it saved is kept. It needs a desktop and, on Linux, Qt's xcb libraries: "
                "check that `labelme` starts here."
            )


def _respell(folder: Path) -> str:
    """Return another spelling of an absolute path.

    Labelme 7 remembers, by a folder's spelling, where its user once chose to save that folder's labels. Under this one
    it saves beside the photos, where builds look, and the user's choice stays for when they open the folder themselves.
    """
    drive, rest = os.path.splitdrive(folder)
    return (drive.swapcase() or "/") + rest


def _escape(path: Path) -> str:
    """Return an ASCII pattern for a path, as Labelme reads its configuration in the locale's encoding."""
    text = re.escape(str(path))
    return re.sub(r"[^\x00-\x7f]", lambda match: match[0].encode("unicode_escape").decode(), text)
