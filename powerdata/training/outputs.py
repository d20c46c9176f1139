"""Pictures and other files that eval and predict write."""

from collections.abc import Sequence
from pathlib import Path

from powerdata.files import OUTPUT_MARK, on_disk, write_whole
from powerdata.progress import notify
from powerdata.shots import Shape
from powerdata.training.task import Detection

PICTURE_SIDE = 2048


def write_output(folder: Path, name: str, data: bytes) -> Path:
    """Write a file in a folder that is marked as ours, so that its pictures are never taken for photos."""
    path = folder / on_disk(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    (folder / OUTPUT_MARK).touch()
    write_whole(path, data)
    return path


def add_output(folder: Path, name: str, data: bytes) -> None:
    """Write a file unless it exists. One with other content may hold a person's corrections, so it stays."""
    path = folder / on_disk(name)
    if not path.exists():
        write_output(folder, name, data)
    elif path.read_bytes() != data:
        notify(f"{path}: kept as it is, though the prediction differs. Delete it to have it written anew.")


def shapes_of(detections: Sequence[Detection], tolerance: float = 0.0) -> list[Shape]:
    """Return the detections as shapes, whose outlines may stray by `tolerance` pixels to save vertices."""
    return [
        Shape(each.label, (each.geometry.simplify(tolerance) if tolerance else each.geometry).wkb)
        for each in detections
    ]
