"""Verdicts on shots: one small file in the dataset, keyed by the photo's content so that it survives renaming."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from powerdata.files import STATE_FOLDER, read_stored, write_stored
from powerdata.locks import file_lock
from powerdata.shots import Shot

FILE_NAME = "verdicts.json"
FORMAT_VERSION = 1

_LOCK = f"{STATE_FOLDER}/verdicts.lock"


class Verdict(msgspec.Struct, frozen=True, order=True):
    """A reason to leave a shot out. `reject` and `relabel` come from a review, `clean` from the command."""

    photo: str
    kind: Literal["reject", "relabel", "clean"]
    shot: str
    """The shot's id when the verdict was given."""
    labels: str = ""
    """The shot's `labels` digest then: `relabel` lapses when it changes."""
    reason: str = ""


class Verdicts(msgspec.Struct):
    format_version: int = FORMAT_VERSION
    verdicts: list[Verdict] = []


def read_verdicts(root: Path) -> list[Verdict]:
    path = root / FILE_NAME
    return read_stored(path, Verdicts, FORMAT_VERSION).verdicts if path.exists() else []


def write_verdicts(root: Path, verdicts: list[Verdict]) -> None:
    write_stored(root / FILE_NAME, Verdicts(verdicts=sorted(set(verdicts))))


@contextmanager
def editing_verdicts(root: Path) -> Iterator[set[Verdict]]:
    """Yield the stored verdicts as a set, and store what the block makes of it. Other writers wait their turn."""
    busy = f"{root / FILE_NAME}: another powerdata command has been writing it for too long.\nTry again."
    with file_lock(root / _LOCK, busy, wait=30):
        before = read_verdicts(root)
        verdicts = set(before)
        yield verdicts
        if verdicts != set(before):
            write_verdicts(root, list(verdicts))


def in_force(verdicts: list[Verdict], shots: list[Shot]) -> dict[str, list[Verdict]]:
    """Return the verdicts that leave a shot out now, by shot id.

    A verdict follows its photo to a new name. Among copies of one photo it stays with the one it names.
    """
    copies: dict[str, list[Shot]] = {}
    for shot in shots:
        copies.setdefault(shot.photo.digest, []).append(shot)
    by_id = {shot.id: shot for shot in shots}
    standing: dict[str, list[Verdict]] = {}
    for verdict in sorted(verdicts):
        same = copies.get(verdict.photo, [])
        # A photo that was saved again has other bytes, but its name and its labels.
        if not same and (own := by_id.get(verdict.shot)) and own.shapes and own.labels == verdict.labels:
            same = [own] if verdict.kind != "clean" else []
        named = [shot for shot in same if shot.id == verdict.shot]
        # A verdict on a surplus copy must never take the last copy.
        if verdict.reason.startswith("duplicate") and (not named or len(same) < 2):
            named = same[1:]
        elif not named:
            named = same
        for shot in named:
            if verdict.kind != "relabel" or verdict.labels == shot.labels:
                standing.setdefault(shot.id, []).append(verdict)
    return standing
