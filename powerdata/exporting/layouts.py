"""What an exporter is, and those that write a dataset's images: YOLO, VOC and COCO."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import msgspec

from powerdata import photos
from powerdata.errors import PowerdataError
from powerdata.exporting.folder import Content, write_folder
from powerdata.exporting.licences import image_licences, licence_files
from powerdata.formats.coco_types import Coco, CocoAnnotation, CocoImage
from powerdata.formats.voc import voc_layers, voc_mask, voc_values
from powerdata.formats.yolo import yolo_config, yolo_labels
from powerdata.progress import notify, pluralise
from powerdata.store.dataset import Dataset

Files = Iterator[tuple[str, Content]]
"""Each file's path in the export, and its content."""
Subsets = dict[str, Coco]
ImageCounts = tuple[int, dict[str, int]]
"""How many images were exported, in all and in each subset."""
Exporter = Callable[[Dataset, Path], ImageCounts]
"""Writes a dataset into a folder, through `write_folder`."""

FOLDERS = ("train", "val", "test", "all")


def image_exporter(layout: Callable[[Dataset, Subsets], Files]) -> Exporter:
    """Make an exporter of a function that yields the files for a dataset's subsets.

    The subsets lack the shots that have a verdict. "all" is the only one of an unsplit dataset, and else is absent.
    """

    def export(dataset: Dataset, folder: Path) -> ImageCounts:
        verdicts = dataset.verdicts
        if unbuilt := sum(dataset.status[name] == "ok" for name in verdicts):
            notify(f"Leaving out {pluralise(unbuilt, 'shot')} with a verdict given since the last build.")
        subsets, fingerprints = {}, dataset.fingerprints_without(verdicts)
        for name in [name for name in dataset.subsets if name != "all"] or ["all"]:
            file = f"annotations/{name}.json"
            coco = msgspec.json.decode(dataset.intact_bytes(file, dataset.catalog.files[file].digest), type=Coco)
            subsets[name] = coco.subset(dataset.status.keys() - verdicts.keys())
            subsets[name].info = coco.info | {"fingerprint": fingerprints[name]}
        images = len({image.file_name for coco in subsets.values() for image in coco.images})
        require_images(dataset, images)
        files = chain(layout(dataset, subsets), licence_files(image_licences(subsets.values())))
        write_folder(folder, files, lambda: {name: fingerprints[name] for name in subsets})
        return images, {name: len(coco.images) for name, coco in subsets.items()}

    return export


def require_images(dataset: Dataset, count: int) -> None:
    """Refuse an export that would hold no image."""
    if not count:
        raise PowerdataError(f"{dataset.root}: every shot is left out.\nRestore some with `powerdata review`.")


def lines_of(rows: Iterable[str]) -> bytes:
    """Return a UTF-8 text file with a line for each row."""
    return "".join(f"{row}\n" for row in rows).encode()


@image_exporter
def export_coco(dataset: Dataset, subsets: Subsets) -> Files:
    """Yield the images, and a COCO file for each subset."""
    for image, _ in each_image(subsets):
        yield f"images/{image.file_name}", dataset.image_reader(image)
    for name, coco in subsets.items():
        # pycocotools opens a file in the locale's encoding, so it has to be ASCII.
        yield f"annotations/instances_{name}.json", json.dumps(msgspec.to_builtins(coco)).encode()


@image_exporter
def export_voc(dataset: Dataset, subsets: Subsets) -> Files:
    """Yield the images as JPEG, their class masks, the subsets' names and the class names."""
    values, classes = voc_values(dataset.classes), {category.id: category for category in dataset.classes}
    for image, annotations in each_image(subsets):
        stem, layers = stem_of(image), voc_layers(annotations, classes, values)
        # VOC loaders add ".jpg" to the names in a list.
        yield f"JPEGImages/{stem}.jpg", image_as(".jpg", dataset, image)
        yield f"SegmentationClass/{stem}.png", partial(voc_mask, layers, (image.width, image.height))
    for name, coco in subsets.items():
        yield f"ImageSets/Segmentation/{name}.txt", lines_of(stem_of(image) for image in coco.images)
    yield "class_names.txt", lines_of(["_background_", *(category.name for category in values)])


@image_exporter
def export_yolo(dataset: Dataset, subsets: Subsets) -> Files:
    """Yield the images and their label files, in a folder for each split, and the YAML files."""
    classes = [category for category in dataset.classes if not category.ignore]
    indices = {category.id: index for index, category in enumerate(classes)}
    folders, paths, ignored = image_folders(subsets), {}, 0
    for image, annotations in each_image(subsets):
        folder = folders[image.file_name]
        paths[image.file_name] = f"images/{folder}/{image.file_name}"
        objects = [annotation for annotation in annotations if not annotation.iscrowd]
        ignored += len(annotations) - len(objects)
        yield paths[image.file_name], dataset.image_reader(image)
        yield f"labels/{folder}/{stem_of(image)}.txt", partial(yolo_labels, objects, indices, image.width, image.height)
    if ignored:
        notify(f"YOLO has no regions to ignore or crowds: {pluralise(ignored, 'such annotation')} became background.")
    yield from _yolo_configs(subsets, paths, [category.name for category in classes])


def _yolo_configs(subsets: Subsets, paths: dict[str, str], names: list[str]) -> Files:
    filled = {name: f"images/{name}" for name in FOLDERS if name in subsets and subsets[name].images}
    test = {"test": filled["test"]} if "test" in filled else {}
    if "val" not in filled:
        notify("There is no validation list, and Ultralytics needs one to train. Make one with `powerdata split`.")
    entries = {"train": filled.get("train", filled.get("all")), "val": filled.get("val"), **test}
    yield "data.yaml", yolo_config(entries, names)
    for name, coco in subsets.items():
        if name not in FOLDERS:
            yield f"{name}.txt", lines_of(f"./{paths[image.file_name]}" for image in coco.images)
        if name.endswith("_train"):
            fold = name.removesuffix("_train")
            yield f"{fold}.yaml", yolo_config({"train": f"{name}.txt", "val": f"{fold}_val.txt", **test}, names)


def image_folders(subsets: Subsets) -> dict[str, str]:
    """Return the folder of each image by its name: that of its split, or else "folds".

    An empty tile that was thinned from the training list may still be in a fold's validation list.
    """
    folders = {image.file_name: "folds" for coco in subsets.values() for image in coco.images}
    return folders | {image.file_name: name for name in FOLDERS if name in subsets for image in subsets[name].images}


def each_image(subsets: Subsets) -> Iterable[tuple[CocoImage, list[CocoAnnotation]]]:
    """Return each image once, with its annotations, by name."""
    found: dict[str, tuple[CocoImage, list[CocoAnnotation]]] = {}
    for coco in subsets.values():
        annotations = coco.by_image()
        found |= {image.file_name: (image, annotations[image.id]) for image in coco.images}
    return [found[name] for name in sorted(found)]


def image_as(suffix: str, dataset: Dataset, image: CocoImage) -> Content:
    """Return an image's file, converted if it has another suffix."""
    read = dataset.image_reader(image)
    return read if image.file_name.endswith(suffix) else partial(_converted, read, suffix)


def _converted(read: Callable[[], bytes], suffix: str) -> bytes:
    return photos.encode(photos.decode(read()), suffix)


def stem_of(image: CocoImage) -> str:
    """Return an image's name without its suffix."""
    return image.file_name.rpartition(".")[0]
