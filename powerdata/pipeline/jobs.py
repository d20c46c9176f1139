"""A job is a few shots and the images drawn from them: a pure function that writes into a work folder."""

import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec import Struct
from pycocotools import mask as coco_mask

from powerdata import photos
from powerdata.curate.scenes import describe
from powerdata.errors import PowerdataError, Unreadable
from powerdata.files import as_text
from powerdata.formats.documents import read_bytes, read_embedded
from powerdata.geometry.raster import bits_of, rle_of
from powerdata.pipeline.augmenting import augmented_samples
from powerdata.pipeline.labelling import Drawn, Labeller
from powerdata.pipeline.plan import Framing, Sample, plain_samples, working_size
from powerdata.pipeline.recipe import Augmenting, Tiling
from powerdata.pipeline.render import render, scaled
from powerdata.pipeline.splicing import can_splice, spliced_tiles
from powerdata.pipeline.state import Image, files_of_images, mask_name
from powerdata.shots import Order, Pixels, Shot, digest

VERSION = 1
"""Part of every job's key. Raise it when a job would write other bytes."""


class Input(Struct, frozen=True):
    shot: Shot
    stem: str
    file: str
    """The photo, or the annotation that embeds it. Empty where the source is gone."""
    training: tuple[str, ...] = ()
    """The names of the shot's images that are to be augmented."""


class Job(Struct, frozen=True):
    key: str
    inputs: tuple[Input, ...]
    framing: Framing
    lines: tuple[str, ...]
    encoding: str | None
    augmenting: Augmenting | None = None
    """None for the job that writes a shot's unaugmented images."""


class Result(Struct):
    key: str
    images: list[Image] = []
    features: bytes | None = None
    """What grouping needs to know of the photo. The unaugmented job has it decoded anyway."""
    problem: tuple[str, str, str] | None = None


def run_job(folder: str, job: Job) -> Result:
    """Write the job's images under `folder`, and last a receipt by which an interrupted build finds them."""
    result = Result(job.key)
    pixels: dict[str, Pixels] = {}
    data = b""
    splice = not job.augmenting and can_splice(job.inputs[0].shot.photo, job.framing)
    order: Order = "BGR" if splice else "RGB"
    for given in job.inputs:
        try:
            data = photo_bytes(given.shot, given.file, job.encoding)
            full = photos.decode(data, given.shot.photo, order)
        except Unreadable as error:
            if job.augmenting or error.code == "cannot-open":
                raise PowerdataError(str(error.at(as_text(given.file)))) from None
            return Result(job.key, problem=error.args)
        if not job.augmenting:
            result.features = describe(full, order)
        pixels[given.shot.id] = scaled(full, working_size(given.shot.photo, job.framing))
    tiles = spliced_tiles(full, job.framing) if splice and isinstance(job.framing, Tiling) else None
    for sample, drawn in Labeller([given.shot for given in job.inputs]).labelled(_samples(job)):
        if tiles:
            encoded = next(tiles)
        else:
            encoded = data if _is_unchanged(sample) else photos.encode(render(sample, pixels), sample.name[-4:])
        result.images.append(_written(folder, sample, encoded, drawn, job.lines))
    _write(f"{folder}/done", job.key, msgspec.msgpack.encode(result))
    return result


def photo_bytes(shot: Shot, file: str, encoding: str | None) -> bytes:
    data = read_bytes(file) if shot.photo_path else read_embedded(file, encoding)
    if digest(data) != shot.photo.digest:
        raise PowerdataError(f"{as_text(file)}: the photo has changed since it was read.\nRun `powerdata build`.")
    return data


def finished_earlier(work: Path, keys: set[str]) -> Iterator[tuple[Path, Result]]:
    """Yield the wanted jobs that an interrupted command finished, if all their files are whole."""
    for receipt in sorted(work.glob("*/done/*")):
        if receipt.name in keys:
            folder = receipt.parent.parent
            try:
                result = msgspec.msgpack.decode(receipt.read_bytes(), type=Result)
                files = files_of_images(result.images)
                if all(digest(_read(str(folder), name)) == found for name, found in files.items()):
                    yield folder, result
            except (OSError, msgspec.DecodeError):
                continue


def copy_job(origin: str, folder: str, images: list[Image]) -> bool:
    """Copy a job's files from another dataset. Return False if one is gone or was edited there."""
    for name, expected in files_of_images(images).items():
        try:
            data = _read(origin, name)
        except FileNotFoundError:
            return False
        if _write(folder, name, data) != expected:
            return False
    return True


def _samples(job: Job) -> Iterator[Sample]:
    plain = [plain_samples(given.shot, given.stem, job.framing) for given in job.inputs]
    if not job.augmenting:
        return iter(plain[0])
    chosen = [set(given.training) for given in job.inputs]
    training = [[s for s in samples if s.name in names] for samples, names in zip(plain, chosen, strict=True)]
    return augmented_samples(training, job.augmenting, bool(job.lines))


def _is_unchanged(sample: Sample) -> bool:
    photo = sample.placements[0].shot.photo
    return sample.is_whole_shot and photo.orientation == 1 and photo.format in ("JPEG", "PNG")


def _written(folder: str, sample: Sample, encoded: bytes, drawn: Drawn, lines: tuple[str, ...]) -> Image:
    width, height = sample.size
    labels, annotations, line_rles = [], [], []
    for shape, rings in drawn:
        rle = rle_of(rings, height, width)
        if area := int(coco_mask.area(rle)):
            box = coco_mask.toBbox(rle).astype(int).tolist()
            fields = {"iscrowd": int(shape.crowd), "area": area, "bbox": box, "segmentation": rings}
            labels.append(shape.label)
            annotations.append(msgspec.json.encode(fields)[1:])
            if shape.label in lines and not shape.crowd:
                line_rles.append(rle)
    mask_digest = ""
    if lines:
        mask = photos.encode_bits(bits_of(line_rles, height, width), width) if line_rles else _blank_mask(height, width)
        mask_digest = _write(f"{folder}/masks", mask_name(sample.name), mask)
    image_digest = _write(f"{folder}/images", sample.name, encoded)
    shots = tuple(dict.fromkeys(placement.shot.id for placement in sample.placements))
    return Image(
        sample.name, width, height, shots, sample.window, image_digest, mask_digest, (*labels,), (*annotations,)
    )


@lru_cache(maxsize=8)
def _blank_mask(height: int, width: int) -> bytes:
    return photos.encode_bits(bits_of([], height, width), width)


def _read(folder: str, name: str) -> bytes:
    with open(os.fsencode(folder) + b"/" + name.encode(), "rb") as file:
        return file.read()


def _write(folder: str, name: str, data: bytes) -> str:
    with open(os.fsencode(folder) + b"/" + name.encode(), "wb") as file:
        file.write(data)
    return digest(data)
