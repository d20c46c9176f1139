"""Verifies a dataset's files against its catalog and its rules."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import combinations
from pathlib import Path

import cv2
import msgspec
import numpy as np
from pycocotools import mask as coco_mask

from powerdata import photos
from powerdata.errors import Finding, PowerdataError, Severity, Unreadable
from powerdata.files import on_disk
from powerdata.formats.coco_types import Coco, CocoAnnotation, CocoImage, CocoImages
from powerdata.geometry.graph import grouped
from powerdata.geometry.raster import mask_of, rle_of
from powerdata.parallel import Workers
from powerdata.shots import Pixels, digest
from powerdata.splitting.assign import find_stored_leaks
from powerdata.store import state
from powerdata.store.dataset import Dataset
from powerdata.store.features import current_overlaps
from powerdata.store.releases.lockfile import FILE_NAME as LOCK_FILE
from powerdata.store.releases.lockfile import lock_bytes
from powerdata.store.subsets import subset_shots
from powerdata.store.transaction import names_in
from powerdata.transforms.sample import base_samples

_ALL = "annotations/all.json"
_TOLD = ("not-reproduced", "own-split")
"""What only a build can find."""
_Item = tuple[CocoImage, list[CocoAnnotation], str | None]
"""An image, its annotations, and the digest that it was written with."""


def verify_dataset(dataset: Dataset, pool: Workers) -> list[Finding]:
    """Return a finding for each file that is missing, edited or inconsistent, and for each leak."""
    findings = list(_check_digests(dataset))
    try:
        coco = dataset.coco()
    except PowerdataError as error:
        cause = str(error).partition("\n")[0].partition(".json: ")[2]
        return [*findings, _finding(_ALL, "list-unreadable", cause)]
    digests = dataset.image_digests
    annotations = grouped((annotation.image_id, annotation) for annotation in coco.annotations)
    items = [(image, annotations.get(image.id, []), digests.get(image.file_name)) for image in coco.images]
    lines = {category.id for category in coco.categories if category.line}
    for found in pool.map(partial(_check_image, dataset.root, lines), items, "Checking images"):
        findings += found
    findings += [*_check_ids(coco), *_check_subsets(dataset, coco), *_check_coverage(dataset, coco)]
    findings += _stray_files(dataset, coco)
    if dataset.catalog.split_state and dataset.recipe.splitting:
        shots, overlaps = list(dataset.shots.values()), current_overlaps(dataset, pool)
        findings += [finding for finding in dataset.catalog.split_state.findings if not finding.code.startswith("leak")]
        findings += find_stored_leaks(shots, dataset.catalog.split_state, dataset.recipe.splitting, overlaps)
    return findings + [
        finding for finding in dataset.findings if finding.code.startswith("list") or finding.code in _TOLD
    ]


def _finding(file: str, code: str, cause: str, severity: Severity = "error") -> Finding:
    cure = "Delete it if it is there, and run `powerdata build`, which writes it again."
    return Finding(file, code, cause, f"{cure} Make corrections in the sources.", severity)


def _check_digests(dataset: Dataset) -> Iterator[Finding]:
    if dataset.catalog.lock_digest and not lock_bytes(dataset.root):
        yield Finding(LOCK_FILE, "output-missing", "the file is missing.", "Run `powerdata build`.", "warning")
    for name, written in dataset.catalog.files.items():
        path = dataset.root / name
        severity: Severity = "error" if name.endswith(".json") else "note"
        if not path.is_file():
            yield _finding(name, "output-missing", "the file is missing.", severity)
        elif digest(path.read_bytes()) != written.digest:
            yield _finding(name, "output-edited", "it was changed after powerdata wrote it.", severity)


def _check_image(root: Path, lines: set[int], item: _Item) -> list[Finding]:
    """Return the findings on one image, its annotations and its mask. `lines` are the ids of the line classes."""
    (image, annotations, expected), findings = item, []
    name, mask_name = f"images/{image.file_name}", f"masks/{state.mask_name(image.file_name)}"
    try:
        data = (root / on_disk(name)).read_bytes()
        photo = photos.probe(data)
        if (photo.width, photo.height, photo.orientation) != (image.width, image.height, 1):
            findings.append(_finding(name, "image-size", "it is not upright and of the size that all.json states."))
        elif expected not in (None, photo.digest):
            findings.append(_finding(name, "output-edited", "it was changed after powerdata wrote it."))
    except (OSError, ValueError):
        findings.append(_finding(name, "output-missing", "the file is missing."))
    except Unreadable as error:
        findings.append(_finding(name, error.code, error.cause))

    rles, longest = [], max(image.width, image.height)
    for annotation in annotations:
        rings = annotation.segmentation
        inside = all(len(r) >= 6 and not len(r) % 2 and 0 <= min(r) <= max(r) <= longest for r in rings)
        rle = rle_of(rings, image.height, image.width) if rings and inside else None
        if not rle or not 0 < coco_mask.area(rle) == annotation.area or tuple(coco_mask.toBbox(rle)) != annotation.bbox:
            cause = f"annotation {annotation.id} of {name} is not polygons whose pixels have its area and box."
            findings.append(_finding(_ALL, "bad-annotation", cause))
        if rle and annotation.category_id in lines and not annotation.iscrowd:
            rles.append(rle)
    if lines:
        try:
            data = (root / on_disk(mask_name)).read_bytes()
        except (OSError, ValueError):
            return [*findings, _finding(mask_name, "output-missing", "the file is missing.")]
        if not _shows(data, mask_of(rles, image.height, image.width)):
            findings.append(_finding(mask_name, "mask-differs", "it is not the union of its image's line annotations."))
    return findings


def _shows(data: bytes, mask: Pixels) -> bool:
    """Does a file hold a mask's pixels? Encoding them is far quicker than decoding it, and mostly gives its bytes."""
    if data == photos.encode_mask(mask):
        return True
    found = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE) if data else None
    return found is not None and np.array_equal(found, mask * 255)


def _check_ids(coco: Coco) -> Iterator[Finding]:
    for kind in ("categories", "images", "annotations"):
        ids = [item.id for item in getattr(coco, kind)]
        if len(set(ids)) < len(ids) or min(ids, default=1) < 1:
            yield _finding(_ALL, "bad-ids", f"the ids of its {kind} are not unique numbers from 1.")


def _check_subsets(dataset: Dataset, coco: Coco) -> Iterator[Finding]:
    """Yield the findings on which shots the subsets hold. Digests vouch for the rest, so only images are read."""
    shown: dict[str, set[str]] = {}
    for name in dataset.subsets[1:]:
        file = f"annotations/{name}.json"
        try:
            images = msgspec.json.decode((dataset.root / file).read_bytes(), type=CocoImages).images
        except (OSError, msgspec.DecodeError, UnicodeError):
            continue
        shown[name] = {shot for image in images for shot in image.shots}
        if not name.endswith("train") and any(image.augmented for image in images):
            yield _finding(file, "leak-augmented", "it holds augmented images, which belong in training lists only.")
        if odd := sorted(shown[name] ^ subset_shots(name, dataset.assignments)):
            yield _finding(file, "wrong-list", f"its shots are not those assigned to it: {json.dumps(odd[0])} differs.")
    disjoint = [[name, name.replace("train", "val"), "test"] for name in dataset.subsets if name.endswith("train")]
    for first, second in {pair for names in disjoint for pair in combinations(names, 2)}:
        if both := sorted(shown.get(first, set()) & shown.get(second, set())):
            yield _finding(f"annotations/{first}.json", "leak-shot", f"{both[0]} is in {second}.json too.")


def _check_coverage(dataset: Dataset, coco: Coco) -> Iterator[Finding]:
    """Yield a finding for each shot in use that lacks one of its unaugmented images."""
    windows = {(image.shots[0], image.window) for image in coco.images if image.window and image.shots}
    for shot in dataset.active_shots:
        if any((shot.id, sample.window) not in windows for sample in base_samples(shot, "", dataset.recipe.framing)):
            yield _finding(_ALL, "shot-uncovered", f"its images do not cover the shot {shot.id}.")


def _stray_files(dataset: Dataset, coco: Coco) -> Iterator[Finding]:
    ours = {f"images/{image.file_name}" for image in coco.images}
    ours |= {f"masks/{state.mask_name(image.file_name)}" for image in coco.images}
    for name in sorted((names_in(dataset.root, "images") | names_in(dataset.root, "masks")) - ours):
        cure = "powerdata leaves it alone; move it if it is yours."
        yield Finding(name, "stray-file", "no list names it.", cure, "note")
