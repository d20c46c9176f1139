"""Box and mask AP of the instance models on the Penn-Fudan pedestrians, with every fifth photo by name held out.

python benchmarks/penn_fudan.py PennFudanPed WORK --minutes 20
python benchmarks/penn_fudan.py PennFudanPed WORK --steps 600 --seeds 3 --models mask-rcnn ms-rcnn ms-rcnn-mirwm

The photos and masks are by Wang, Shi, Song and Shen (ACCV 2007) and are not part of this project. Runs that have
finished in WORK are scored again, not trained again.
"""

import argparse
import json
import logging
import shutil
import statistics
from pathlib import Path

import numpy as np
import pycocotools.mask
from PIL import Image

import powerdata

SCORES = ("box_ap", "mask_ap", "mask_ap50", "mask_ap75")


def write_source(original, source, lists):
    photos = sorted((original / "PNGImages").glob("*.png"))
    if not photos:
        raise SystemExit(f"{original}: there are no photos in PNGImages. Name the unpacked PennFudanPed folder.")
    for folder in (source, lists):
        folder.mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for number, photo in enumerate(photos, 1):
        shutil.copyfile(photo, source / photo.name)
        people = np.array(Image.open(original / "PedMasks" / f"{photo.stem}_mask.png"))
        images.append({"id": number, "file_name": photo.name, "width": people.shape[1], "height": people.shape[0]})
        for person in np.unique(people[people > 0]):
            rle = pycocotools.mask.encode(np.asfortranarray(people == person, np.uint8))
            mask = {"size": rle["size"], "counts": rle["counts"].decode()}
            annotations.append({"id": len(annotations) + 1, "image_id": number, "category_id": 1, "segmentation": mask})
    coco = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
    (source / "annotations.json").write_text(json.dumps(coco))
    test = photos[4::5]
    for name, own in (("test", test), ("train", [photo for photo in photos if photo not in test])):
        (lists / f"{name}.txt").write_text("".join(f"{photo.stem}\n" for photo in own))


def spread(values):
    return f"{statistics.fmean(values):.3f}" + (f" +- {statistics.stdev(values):.3f}" if len(values) > 1 else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("original", type=Path, help="the folder that holds PNGImages and PedMasks")
    parser.add_argument("work", type=Path, help="where the dataset and the runs go")
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--minutes", type=float)
    length.add_argument("--steps", type=int)
    parser.add_argument("--models", nargs="+", default=["ms-rcnn-mirwm"])
    parser.add_argument("--seeds", type=int, default=1)
    given = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("powerdata").setLevel(logging.INFO)

    source, lists, dataset = (given.work / name for name in ("source", "lists", "dataset"))
    if not dataset.exists():
        write_source(given.original, source, lists)
        powerdata.build(source, output=dataset, lists=lists)
    runs = given.work / (f"{given.steps}-steps" if given.steps else f"{given.minutes:g}-minutes")
    results = {model: [] for model in given.models}
    for seed in range(given.seeds):
        for model, own in results.items():
            run = runs / f"{model}-{seed}"
            options = {"model": model, "minutes": given.minutes, "steps": given.steps, "seed": seed}
            [trained] = powerdata.train(dataset, output=run, **options).runs
            [scored] = powerdata.evaluate(run, split="test").runs
            own.append(scored.scores)
            figures = "  ".join(f"{name} {scored.scores[name]:.3f}" for name in SCORES)
            sizes = f"{trained.steps} steps  {trained.seconds:.0f} s  {scored.parameters:,} parameters"
            print(f"{model}  seed {seed}  {sizes}  {figures}", flush=True)
    print("\n| model |", " | ".join(SCORES), "|")
    for model, own in results.items():
        print(f"| {model} |", " | ".join(spread([scores[name] for scores in own]) for name in SCORES), "|")


if __name__ == "__main__":
    main()
