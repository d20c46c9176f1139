"""Computes and loads the features of a dataset's photos.

Describing a small photo costs more than the rest of `convert`. While the dataset's image is that photo's very file, its
stored features may be empty, and whoever needs them works them out from the image.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from powerdata import photos
from powerdata.errors import PowerdataError, Unreadable
from powerdata.files import on_disk
from powerdata.parallel import Workers
from powerdata.shots import Pixels, Shot, digest, digest_of
from powerdata.similarity.features import VERSION, decode_features, extract_features, from_version_1
from powerdata.similarity.overlaps import Overlap, find_overlaps
from powerdata.similarity.signatures import signature_of
from powerdata.sources.source import photo_bytes
from powerdata.store import state
from powerdata.store.dataset import Dataset

T = TypeVar("T")


def stored_features(root: Path) -> dict[str, bytes]:
    """Return the features of a dataset's photos by digest, with those that were put off. This needs no sources."""
    features = load_features(root)
    with Workers() as workers:
        return features | features_put_off(root, features, workers)


def load_features(root: Path) -> dict[str, bytes]:
    """Return the features of a dataset's photos by digest, as they are on disk. Those that were put off are empty."""
    version, features = state.load(root, state.FEATURES, tuple[int, dict[str, bytes]]) or (VERSION, {})
    if version == 1:
        return {photo: from_version_1(stored) for photo, stored in features.items()}
    return features if version == VERSION else {}


def features_put_off(root: Path, features: Mapping[str, bytes], workers: Workers) -> dict[str, bytes]:
    """Return the features that are empty in `features`, from the dataset's copies of those photos."""
    jobs = {} if all(features.values()) else state.load(root, state.IMAGES, state.Images) or {}
    copies = {i.digest: i.name for images in jobs.values() for i in images if features.get(i.digest) == b""}
    found = workers.map(partial(_of_copy, root / "images"), list(copies.items()), "Describing photos")
    return dict(zip(copies, found, strict=True))


def _of_copy(folder: Path, copy: tuple[str, str]) -> bytes:
    """Return the features of an image, given by its digest and its name, or nothing if it is gone or was changed."""
    with suppress(OSError, Unreadable):
        if digest(data := (folder / on_disk(copy[1])).read_bytes()) == copy[0]:
            return extract_features(photos.decode(data))
    return b""


def stored_signatures(root: Path) -> dict[str, str]:
    """Return the signatures of a dataset's photos, by digest. This needs no sources."""
    return signatures_of(stored_features(root))


def signatures_of(features: Mapping[str, bytes]) -> dict[str, str]:
    """Return the signatures of the photos that have features, by digest."""
    return {photo: signature_of(decode_features(stored).background) for photo, stored in features.items() if stored}


def without_features(shots: Iterable[Shot], features: Mapping[str, bytes]) -> list[Shot]:
    """Return the shots whose photos have no features, or only those of release 0.1.0."""
    stored = ((shot, features.get(shot.photo.digest)) for shot in shots)
    return [shot for shot, own in stored if not (own and decode_features(own).thumbnail_bytes)]


def features_from_files(files: Mapping[Shot, str], encoding: str | None, workers: Workers) -> dict[str, bytes]:
    """Return the features of those of the shots' photos that can be read, by digest."""
    found = map_photos(extract_features, list(files.items()), encoding, workers, "Describing photos")
    return {shot.photo.digest: own for shot, own in zip(files, found, strict=True) if isinstance(own, bytes)}


def features_from_dataset(dataset: Dataset, shots: Iterable[Shot]) -> dict[str, bytes]:
    """Return the features of those of the shots' photos that the dataset can still piece together, by digest."""
    wanted, found = {shot.photo.digest for shot in shots}, {}
    for shot in dataset.shots.values():
        if shot.photo.digest in wanted and shot.photo.digest not in found:
            with suppress(PowerdataError):
                found[shot.photo.digest] = extract_features(dataset.pixels(shot))
    return found


def overlaps_hash(digests: Iterable[str], split: bool) -> str:
    """Return what `Catalog.overlaps_hash` is once these photos have been compared by today's method."""
    return digest_of(VERSION, sorted(set(digests)), split)


def current_overlaps(dataset: Dataset, workers: Workers) -> list[Overlap]:
    """Return the overlaps among a split dataset's photos, looking again if an earlier release found them."""
    shots = [dataset.shots[name] for name in dataset.assignments]
    digests = {shot.photo.digest for shot in shots}
    if dataset.catalog.overlaps_hash == overlaps_hash(digests, True):
        return dataset.overlaps
    features = load_features(dataset.root)
    features |= features_from_dataset(dataset, without_features(shots, features))
    return find_overlaps({photo: features.get(photo, b"") for photo in digests}, workers.map)


def map_photos(
    function: Callable[[Pixels], T], files: Sequence[tuple[Shot, str]], encoding: str | None, pool: Workers, title: str
) -> Iterator[T | Unreadable]:
    """Decode each shot's photo from its file on the workers, and yield `function` of it, or why it is unreadable."""
    return pool.map(partial(_on_photo, function, encoding), files, title)


def _on_photo(function: Callable[[Pixels], T], encoding: str | None, item: tuple[Shot, str]) -> T | Unreadable:
    shot, file = item
    try:
        return function(photos.decode(photo_bytes(shot, file, encoding), shot.photo))
    except Unreadable as error:
        # A fresh one has no traceback, which would keep the file's bytes in memory.
        return Unreadable(*error.args)
