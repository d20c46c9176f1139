"""Line masks for semantic trainers: mmsegmentation, PaddleSeg and Hugging Face's `imagefolder`."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache

import yaml

from powerdata import photos
from powerdata.exporting.layouts import (
    FOLDERS,
    Files,
    Subsets,
    image_as,
    image_exporter,
    image_folders,
    lines_of,
    stem_of,
)
from powerdata.formats.coco_types import CocoImage
from powerdata.geometry.raster import Rings
from powerdata.parallel import Workers
from powerdata.progress import notify, pluralise
from powerdata.shots import Size, digest
from powerdata.store.dataset import Dataset
from powerdata.store.filenames import ascii_stem
from powerdata.store.line_labels import IGNORED, label_mask, mask_classes, only_lines, require_lines, unpadded_size

_HUB_SPLITS = {"all": "train", "train": "train", "val": "validation", "test": "test"}
_SPLIT_WORD = re.compile(r"(?<![^-._0-9])(?=(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval(uation)?)([-._0-9]|$)).")


@image_exporter
def export_masks(dataset: Dataset, subsets: Subsets) -> Files:
    """Yield the images and their masks in a folder for each split, and each subset in the form of each trainer."""
    require_lines(dataset, "this format", "export the masks of all classes with --format voc")
    folders, suffix, names, rows = image_folders(subsets), _one_suffix(subsets), {}, {}
    copied: set[str] = set()
    with Workers() as workers:
        for image, mask in _masks(dataset, subsets, workers):
            folder = folders[image.file_name]
            stem = _stem(image, folder)
            names[image.id] = f"{folder}/{stem}"
            yield f"images/{folder}/{stem}{suffix}", image_as(suffix, dataset, image)
            yield f"masks/{folder}/{stem}.png", mask
            # `imagefolder` reads only the metadata inside a split's folder, and follows no path out of there.
            # Without a suffix, the copy is not taken for an image by those who search that folder.
            copy = f".masks/{digest(mask)}"
            rows[image.id] = _row(image, stem + suffix, copy)
            if folder in FOLDERS and (path := f"images/{folder}/{copy}") not in copied:
                copied.add(path)
                yield path, mask
    for subset, coco in subsets.items():
        paths = [(f"images/{names[image.id]}{suffix}", f"masks/{names[image.id]}.png") for image in coco.images]
        yield f"{subset}.txt", lines_of(map(" ".join, paths))
        if subset not in FOLDERS:
            yield f"{subset}.names", lines_of(names[image.id] for image in coco.images)
            yield f"{subset}.jsonl", lines_of(_row(image, *own) for image, own in zip(coco.images, paths, strict=True))
        elif coco.images:
            yield f"images/{subset}/metadata.jsonl", lines_of(rows[image.id] for image in coco.images)
    yield "class_names.txt", lines_of(map("{} {}".format, (0, 1, IGNORED), [*mask_classes(dataset), "void"]))
    yield "README.md", _card(subsets, suffix)


def _one_suffix(subsets: Subsets) -> str:
    """Return the suffix for all images. mmsegmentation passes over those that have another."""
    names = {image.file_name for coco in subsets.values() for image in coco.images}
    lossless = sum(name.endswith(".png") for name in names)
    if 0 < lossless < len(names):
        notify(f"A trainer takes images of one suffix: converting {pluralise(lossless, 'PNG image')} to JPEG.")
    return ".png" if lossless == len(names) else ".jpg"


def _masks(dataset: Dataset, subsets: Subsets, workers: Workers) -> Iterable[tuple[CocoImage, bytes]]:
    """Return each image once, with the file of its mask. Drawing one is quicker than decoding the dataset's."""
    images, drawings = {}, {}
    for coco in map(only_lines, subsets.values()):
        for image, annotations in zip(coco.images, coco.by_image().values(), strict=True):
            objects = [(bool(each.iscrowd), each.segmentation) for each in annotations]
            images[image.id] = image
            drawings[image.id] = objects, (image.width, image.height), unpadded_size(dataset, image)
    return zip(images.values(), workers.map(_mask_file, list(drawings.values()), "Drawing masks"), strict=True)


def _mask_file(drawing: tuple[list[tuple[bool, Rings]], Size, Size]) -> bytes:
    objects, size, unpadded = drawing
    return photos.encode_labels(label_mask(objects, size, unpadded)) if objects else _blank_file(size, unpadded)


@lru_cache(maxsize=8)
def _blank_file(size: Size, unpadded: Size) -> bytes:
    return photos.encode_labels(label_mask([], size, unpadded))


def _stem(image: CocoImage, folder: str) -> str:
    """Where no folder is named for a split, `imagefolder` makes splits of the files that have one in their name."""
    stem = ascii_stem(stem_of(image))
    return _SPLIT_WORD.sub(lambda letter: f"%{ord(letter[0]):X}", stem) if folder == "all" else stem


def _row(image: CocoImage, file: str, mask: str) -> str:
    fields = {"shots": image.shots, "augmented": image.augmented, "window": image.window}
    return json.dumps({"file_name": file, "mask_file_name": mask, **fields})


def _card(subsets: Subsets, suffix: str) -> bytes:
    """Return a README.md whose header gives Hugging Face a configuration for the splits, and one for each fold."""

    def config(name: str, files: Iterable[tuple[str, str]]) -> dict[str, object]:
        return {"config_name": name, "data_files": [{"split": _HUB_SPLITS[own], "path": path} for own, path in files]}

    filled = [name for name, coco in subsets.items() if coco.images]
    splits = {name: f"images/{name}/*" for name in filled if name in FOLDERS}
    configs = [config("default", splits.items())]
    for fold in dict.fromkeys(name.partition("_")[0] for name in filled if name not in FOLDERS):
        sides = {side: f"{fold}_{side}.jsonl" for side in ("train", "val") if f"{fold}_{side}" in filled}
        test = {"test": splits["test"]} if "test" in splits else {}
        configs.append(
            config(fold, (sides | test).items()) | {"metadata_filenames": [*sides.values(), "metadata.jsonl"]}
        )
    text = f"Images (`{suffix}`) with line masks (`.png`): 0 is background, 1 is line, and {IGNORED} is to be ignored."
    rows = [f"| {name} | {len(coco.images)} | {coco.info['fingerprint']} |" for name, coco in subsets.items()]
    header = yaml.safe_dump({"configs": configs}, sort_keys=False)
    return lines_of([f"---\n{header}---", "", text, "", "| list | images | fingerprint |", "|---|---|---|", *rows])
