"""Runs Labelme. It is GPL, so it is a process of its own and is never imported."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from powerdata.errors import PowerdataError, missing_extra
from powerdata.viewers.processes import last_words

# Labelme puts the pattern in a Qt text field, which cuts it off at 32,767 characters.
_PATTERN_LENGTH = 30_000


class Window(NamedTuple):
    """A folder with a pattern for Labelme's file search, or one Labelme file."""

    path: Path
    search: str = ""
    embeds: bool = False


def labelme_command() -> list[str]:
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
        name = _escaped(photo.relative_to(folder))
        length += len(name) + 1
        if length > _PATTERN_LENGTH:
            batches.append([])
            length = len(name)
        batches[-1].append(name)
    for batch in batches:
        yield Window(folder, rf"^{_escaped(folder)}[\\/]?(?:{'|'.join(batch)})$")


def run_labelme(window: Window, classes: Sequence[str]) -> None:
    """Open a window, and wait until it is closed."""
    with tempfile.TemporaryDirectory(prefix="powerdata-labelme-") as folder, tempfile.TemporaryFile() as log:
        labels, config = Path(folder, "labels.txt"), Path(folder, "config.yaml")
        labels.write_bytes("\n".join(classes).encode())
        arguments = [str(window.path.absolute()), "--labels", str(labels)]
        if window.search:
            # Naming a configuration replaces the user's own, so theirs is taken along; the later key wins.
            own = Path.home() / ".labelmerc"
            settings = own.read_bytes() if own.is_file() else b""
            config.write_bytes(settings + f"\nfile_search: {json.dumps(window.search)}\n".encode())
            arguments += ["--config", str(config)]
        else:
            # Labelme's automatic saving writes to the photo's namesake whichever file is open, and so would overwrite
            # an EISeg list. By default it also drops an embedded photo, which may be the only copy.
            arguments += ["--no-auto-save", *["--with-image-data"] * window.embeds]
        ended = subprocess.run([*labelme_command(), *arguments], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        if ended.returncode:
            raise PowerdataError(
                f"Labelme stopped with code {ended.returncode}.\n{last_words(log)}"
                "What it saved is kept. It needs a desktop: check that `labelme` starts here."
            )


def _escaped(path: Path) -> str:
    """Return an ASCII pattern for a path, as Labelme reads its configuration in the locale's encoding."""
    text = re.escape(str(path))
    return re.sub(r"[^\x00-\x7f]", lambda match: match[0].encode("unicode_escape").decode(), text)
