"""A job is a few shots and the images drawn from them: a pure function that writes into a work folder."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec import Struct, structs
from pycocotools import mask as coco_mask

from powerdata import photos
from powerdata.errors import PowerdataError, Unreadable
from powerdata.files import as_text, on_disk
from powerdata.geometry.raster import Rle, mask_of, rle_of
from powerdata.pipeline.buffers import lent_buffer
from powerdata.pipeline.splicing import can_splice, spliced_tiles
from powerdata.shots import Order, Photo, Pixels, Shot, digest, file_digest
from powerdata.similarity.features import extract_features
from powerdata.sources.source import photo_bytes
from powerdata.store.state import Image, files_of_images, mask_name
from powerdata.transforms.augment import augmented_samples
from powerdata.transforms.options import Augmenting, Resizing, Tiling
from powerdata.transforms.pixels import at_working_size, render
from powerdata.transforms.sample import Framing, Sample, base_samples, image_count
from powerdata.transforms.shapes import NumberedShapes, ShapeTransformer

VERSION = 2
"""Raise this when a job would write other bytes: the next build then redraws what an earlier version drew."""

_RECEIPTS = "receipts"
_SMALL = 10**6
"""With more pixels, a photo's features cost less than decoding it again for them would."""


class JobInput(Struct, frozen=True):
    shot: Shot
    stem: str
    file: str
    """The photo, or the annotation that embeds it. Empty where the source is gone."""
    training: tuple[str, ...] = ()
    """The names of the shot's images that are to be augmented."""


class RenderJob(Struct, frozen=True):
    key: str
    inputs: tuple[JobInput, ...]
    framing: Framing
    lines: tuple[str, ...]
    encoding: str | None
    augmenting: Augmenting | None = None
    """None for the job that writes a shot's unaugmented images."""
    features_can_wait: bool = False
    """A small photo whose image is its very file is then only checked, and not described."""

    @property
    def has_sources(self) -> bool:
        return all(given.file for given in self.inputs)

    @property
    def version(self) -> int:
        """That of the images that it draws. Releases to 0.3.0 drew other noise and blur, and all else alike."""
        return VERSION + bool(self.augmenting and (self.augmenting.noise or self.augmenting.blur))


class JobResult(Struct):
    key: str
    images: list[Image] = []
    features: bytes | None = None
    """What grouping needs to know of the photo. The unaugmented job has it decoded anyway."""
    problem: tuple[str, str, str] | None = None


def run_job(folder: str, job: RenderJob) -> JobResult:
    """Write the job's images under `folder`."""
    with ExitStack() as loans:
        return _run(folder, job, loans)


def _run(folder: str, job: RenderJob, loans: ExitStack) -> JobResult:
    result = JobResult(job.key)
    pixels: dict[str, Pixels] = {}
    data = b""
    splice = not job.augmenting and can_splice(job.inputs[0].shot.photo, job.framing)
    order: Order = "BGR" if splice else "RGB"
    for given in job.inputs:
        try:
            data = photo_bytes(given.shot, given.file, job.encoding)
            if job.features_can_wait and _is_small_copy(given.shot.photo, data):
                photos.require_intact(data, given.shot.photo)
                continue
            # A photo that is shrunk is let go at once, where a buffer is held to the end.
            into = None if isinstance(job.framing, Resizing) else loans.enter_context(lent_buffer(given.shot.photo))
            full = photos.decode(data, given.shot.photo, order, into)
        except Unreadable as error:
            if job.augmenting or error.code == "cannot-open":
                raise PowerdataError(str(error.at(as_text(given.file)))) from None
            return JobResult(job.key, problem=error.args)
        if not job.augmenting:
            result.features = extract_features(full, order)
        pixels[given.shot.id] = at_working_size(full, job.framing)
    tiles = spliced_tiles(full, job.framing) if splice and isinstance(job.framing, Tiling) else None
    is_cut = image_count(job.inputs[0].shot.photo, job.framing) > 1
    transformer = ShapeTransformer([given.shot for given in job.inputs])
    for sample, drawn in transformer.numbered(_samples(job)):
        if tiles:
            encoded = next(tiles)
        else:
            encoded = data if _is_unchanged(sample, data) else photos.encode(render(sample, pixels), sample.name[-4:])
        if job.augmenting or is_cut:
            encoded = photos.marked(encoded, "augmented" if job.augmenting else "tile")
        result.images.append(_written(folder, sample, encoded, transformer, drawn, job))
    return result


def write_receipt(folder: Path, result: JobResult) -> None:
    """Note a finished job in its work folder, where an interrupted build finds it."""
    data = msgspec.msgpack.encode(result)
    # A file for each would be a tenth of the work on small photos.
    with open(f"{folder}/{_RECEIPTS}", "ab", buffering=0) as file:
        file.write(len(data).to_bytes(4) + data)


def resumable_results(work: Path, jobs: Mapping[str, RenderJob]) -> Iterator[tuple[Path, JobResult]]:
    """Yield those of the jobs, given by key, that an interrupted command finished, if all their files are whole."""
    for receipts in sorted(work.glob(f"*/{_RECEIPTS}")):
        folder = receipts.parent
        for result in (each for each in _read_receipts(receipts) if each.key in jobs):
            files = files_of_images(result.images)
            whole = all(file_digest(folder / on_disk(name)) == found for name, found in files.items())
            if whole and is_current(jobs[result.key], result.images) and has_origins(result.images):
                yield folder, result


def _read_receipts(path: Path) -> Iterator[JobResult]:
    """Yield the results in a file, up to any that a kill or a power cut has spoilt."""
    with suppress(OSError, msgspec.DecodeError, UnicodeError), path.open("rb") as file:
        while size := int.from_bytes(file.read(4)):
            yield msgspec.msgpack.decode(file.read(size), type=JobResult)


def is_current(job: RenderJob, images: list[Image]) -> bool:
    return {image.version for image in images} <= {job.version}


def has_origins(images: list[Image]) -> bool:
    """Is it known which shape each annotation was made from? Attributes cannot reach it otherwise."""
    return all(len(image.origins) == len(image.labels) for image in images)


def copy_images(origin: Path, folder: str, images: list[Image], lines: tuple[str, ...]) -> list[Image] | None:
    """Copy images of the dataset `origin` under `folder`, draw their masks afresh, and return their new records.

    None means that an image is gone or was changed.
    """
    copies = []
    for image in images:
        places = [origin / on_disk(name) for name in (image.kept_path, f"images/{image.name}")]
        data = next((place.read_bytes() for place in places if place.is_file()), b"")
        if digest(data) != image.digest:
            return None
        drawn = [rings for label, rings, crowd in image.objects() if label in lines and not crowd]
        rles = [rle_of(rings, image.height, image.width) for rings in drawn]
        copies.append(_with_files(folder, image, data, rles if lines else None))
    return copies


def _samples(job: RenderJob) -> Iterator[Sample]:
    plain = [base_samples(given.shot, given.stem, job.framing) for given in job.inputs]
    if not job.augmenting:
        return iter(plain[0])
    chosen = [set(given.training) for given in job.inputs]
    training = [[s for s in samples if s.name in names] for samples, names in zip(plain, chosen, strict=True)]
    return augmented_samples(training, job.augmenting, bool(job.lines))


def _is_unchanged(sample: Sample, data: bytes) -> bool:
    return sample.is_whole_shot and sample.placements[0].shot.photo.orientation == 1 and photos.is_plain_rgb(data)


def _is_small_copy(photo: Photo, data: bytes) -> bool:
    return photo.width * photo.height <= _SMALL and photo.orientation == 1 and photos.is_plain_rgb(data)


def _written(
    folder: str, sample: Sample, encoded: bytes, shapes: ShapeTransformer, drawn: NumberedShapes, job: RenderJob
) -> Image:
    width, height = sample.size
    shots = tuple(dict.fromkeys(placement.shot.id for placement in sample.placements))
    labels, annotations, origins, line_rles = [], [], [], []
    for number, rings in drawn:
        shape, (shot, position), rle = shapes.shapes[number], shapes.origins[number], rle_of(rings, height, width)
        if area := int(coco_mask.area(rle)):
            box = coco_mask.toBbox(rle).astype(int).tolist()
            fields = {"iscrowd": int(shape.crowd), "area": area, "bbox": box, "segmentation": rings}
            labels.append(shape.label)
            annotations.append(msgspec.json.encode(fields)[1:])
            origins.append((shots.index(shot), position))
            if shape.label in job.lines and not shape.crowd:
                line_rles.append(rle)
    image = Image(sample.name, width, height, shots, sample.window, "", "", (*labels,), (*annotations,))
    image.version, image.origins = job.version, (*origins,)
    return _with_files(folder, image, encoded, line_rles if job.lines else None)


def _with_files(folder: str, image: Image, encoded: bytes, line_rles: list[Rle] | None) -> Image:
    """Write an image and, unless `line_rles` is None, its mask. Return its record with their digests and sizes."""
    image = structs.replace(image, digest=_write(f"{folder}/images", image.name, encoded), nbytes=(len(encoded),))
    if line_rles is not None:
        size = image.height, image.width
        mask = photos.encode_mask(mask_of(line_rles, *size)) if line_rles else _blank_mask(*size)
        image.mask_digest = _write(f"{folder}/masks", mask_name(image.name), mask)
        image.nbytes += (len(mask),)
    return image


@lru_cache(maxsize=8)
def _blank_mask(height: int, width: int) -> bytes:
    return photos.encode_mask(mask_of([], height, width))


def _write(folder: str, name: str, data: bytes) -> str:
    with open(os.fsencode(folder) + b"/" + name.encode(), "wb") as file:
        file.write(data)
    return digest(data)
