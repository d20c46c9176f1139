"""Takes in a dataset's sources: new ones, changed ones, and those that have vanished or moved."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec import structs

from powerdata.errors import Finding, PowerdataError
from powerdata.files import as_text
from powerdata.formats.cache import Cache
from powerdata.formats.entries import Problem
from powerdata.formats.options import Reading
from powerdata.formats.sources import Source, merged, read_sources, source_names
from powerdata.progress import counted
from powerdata.shots import Shot


@dataclass
class Intake:
    """Sources by absolute path, in a fixed order. Those that are `gone` are as they were last read."""

    paths: list[str]
    sources: list[Source]
    names: list[str]
    gone: set[str]

    @cached_property
    def shots(self) -> list[Shot]:
        return merged(self.sources, self.names)

    @property
    def categories(self) -> list[tuple[str, int]]:
        return [pair for source in self.sources for pair in source.categories]

    def findings(self, reading: Reading) -> list[Finding]:
        """Return the findings of all sources. With --skip-bad, an unreadable file no longer stops anything."""
        return [
            structs.replace(finding, severity="warning") if lenient and finding.severity == "error" else finding
            for path, source in zip(self.paths, self.sources, strict=True)
            for lenient in [path in self.gone or (reading.skip_bad and bool(self.shots))]
            for finding in source.findings
        ]

    def path_of(self, index: int, name: bytes) -> str:
        path = self.paths[index]
        return os.path.normpath(
            os.path.join(os.path.dirname(path) if self.sources[index].is_file else path, os.fsdecode(name))
        )

    def file_of(self, shot: Shot) -> str:
        """Return the file that holds a shot's photo, or nothing where its source is gone."""
        here = self.paths[shot.source] not in self.gone
        return self.path_of(shot.source, shot.photo_path or shot.annotation_path) if here else ""


def take_in(
    stored: Mapping[str, Source | None],
    named: Sequence[str],
    reading: Reading,
    cache: Cache,
    damaged: Mapping[str, Problem],
) -> Intake:
    """Read the stored and the newly named sources. Errors in them are left in each source's findings."""
    lost_photos = reading.images is not None and not os.path.isdir(reading.images)
    paths = sorted({*named, *(path for path in stored if os.path.exists(path) and not lost_photos)})
    found = dict(zip(paths, read_sources(paths, reading, cache, damaged), strict=True))
    # An empty mount point, or another folder at the same relative path of a copied dataset, is not the source.
    strangers = {p for p in paths if p not in named and (old := stored[p]) and not _resembles(old, found[p])}
    if strangers:
        paths = [path for path in paths if path not in strangers]
        found = dict(zip(paths, read_sources(paths, reading, cache, damaged), strict=True))
    # A dataset may take in photos that still wait for their labels.
    has_shots = any(source and source.shots for source in stored.values())
    for path in named:
        if not (found[path].annotated or found[path].findings or (has_shots and found[path].unlabelled)):
            raise PowerdataError(_holds_nothing(path, found[path]))

    gone = {}
    for path, old in stored.items():
        if path not in found and old is None:
            raise PowerdataError(f"{as_text(path)}: this source is missing.\nPut it back, or drop it with --forget.")
        # Naming the new place of a vanished source relinks it.
        if path not in found and old and not any(_photos(old) & _photos(found[new]) for new in named):
            gone[path] = old
    everything = dict(sorted((found | gone).items()))
    return Intake(list(everything), list(everything.values()), source_names(list(everything)), set(gone))


def _photos(source: Source) -> set[str]:
    return {shot.photo.digest for shot in source.shots}


def _resembles(old: Source, new: Source) -> bool:
    if not old.shots or _photos(old) & _photos(new) or {s.id for s in old.shots} & {s.id for s in new.shots}:
        return True
    files = {as_text(shot.annotation_path) for shot in old.shots}
    return any(finding.file.endswith(file) for finding in new.findings[:100] for file in files)


def _holds_nothing(path: str, source: Source) -> str:
    photos = f", only {counted(len(source.unlabelled), 'photo')} without labels" if source.unlabelled else ""
    cure = "Name a folder with Labelme, EISeg or COCO files, or with images/ and masks/ folders."
    if source.unlabelled:
        cure += " Photos whose labels are elsewhere go after --images."
    return f"{as_text(path)}: it holds no labelled shot{photos}.\n{cure}"
