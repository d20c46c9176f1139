"""The Labelme layout, which holds whole shots for relabelling."""

from pathlib import PurePosixPath

from powerdata import photos
from powerdata.errors import PowerdataError
from powerdata.formats.labelme_writer import labelme_bytes
from powerdata.pipeline.dataset import Dataset
from powerdata.pipeline.export_images import Files, lines_of
from powerdata.pipeline.lists import shots_of
from powerdata.pipeline.split_types import Place
from powerdata.progress import counted, notify, track
from powerdata.shots import Shot

_SUFFIXES = {"JPEG": ".jpg", "PNG": ".png", "BMP": ".bmp"}


def labelme_photo(data: bytes) -> tuple[str, bytes]:
    """Return a photo's suffix and bytes: as it is where Labelme shows that as we read it, else as an upright PNG."""
    photo = photos.probe(data)
    with photos.opened(data) as image:
        plain = image.mode in ("L", "P", "RGB", "RGBA")
    if plain and photo.format in _SUFFIXES and (photo.format == "JPEG" or photo.orientation == 1):
        return _SUFFIXES[photo.format], data
    return ".png", photos.encode(photos.decode(data, photo), ".png")


def shot_lists(dataset: Dataset, ids: list[str]) -> dict[str, list[str]]:
    """Return the shots of each list. A shot that was left out for relabelling goes where its seat is kept for it."""
    seats = dataset.catalog.deal.seats if dataset.catalog.deal else []
    kept = {seat.photo: Place(seat.group, *seat.side) for seat in sorted(seats, key=lambda seat: seat.present)}
    found = {name: dataset.places.get(name) or kept.get(dataset.shots[name].photo.digest) for name in ids}
    places = {name: place for name, place in found.items() if place and dataset.status[name] != "unlisted"}
    return {name: sorted(shots_of(name, places)) for name in dataset.lists() if name != "all"}


def labelme_files(dataset: Dataset, ids: list[str]) -> Files:
    """Yield the shots named in `ids`, and take from it those whose pixels are nowhere to be had."""
    pieced, lost = 0, []
    for shot in track([dataset.shots[name] for name in ids], "Exporting"):
        try:
            suffix, data = labelme_photo(dataset.photo_bytes(shot))
        except PowerdataError:
            if not dataset.has_images(shot):
                lost.append(shot.id)
                ids.remove(shot.id)
                continue
            suffix, data = _pieced(dataset, shot)
            pieced += 1
        beside = PurePosixPath(shot.id).name + suffix
        yield shot.id + suffix, data
        yield f"{shot.id}.json", labelme_bytes(shot.shapes, beside, shot.photo.width, shot.photo.height)
    if pieced:
        notify(
            f"Pieced together {counted(pieced, 'photo')} from the dataset's images, "
            "because the source is gone or has changed since the last build."
        )
    if lost:
        notify(f"Not exported, because neither the source nor the dataset has their pixels: {', '.join(lost)}.")
    lists = shot_lists(dataset, ids)
    if lists and (unlisted := sorted(set(ids).difference(*lists.values()))):
        notify(
            f"Exported {counted(len(unlisted), 'shot')} with no place in the split, such as {unlisted[0]}. "
            "`build --lists` leaves out a shot that is in no list."
        )
    for name, members in lists.items():
        yield f"{name}.txt", lines_of(members)
    yield "labels.txt", lines_of(category.name for category in dataset.classes)


def _pieced(dataset: Dataset, shot: Shot) -> tuple[str, bytes]:
    suffix = ".jpg" if shot.photo.format == "JPEG" else ".png"
    return suffix, photos.encode(dataset.pixels(shot), suffix)
