"""How much of the cables each tool loses when it tiles, and what shrinking a frame does to them.

Usage: label_loss.py WORK [--sahi PYTHON]
Leaks are not compared: the peers' splits are a shuffle in our own scripts. grouping.py measures powerdata's.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import inputs
import numpy as np
import shapely
from pycocotools import mask as coco_mask

import powerdata

HERE = Path(__file__).resolve().parent


def drawn(rings, width, height):
    rings = [ring for ring in rings if len(ring) >= 6]
    if not rings:
        return np.zeros((height, width), bool)
    return coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(rings, height, width))) > 0


def cables(file):
    return [np.array(s["points"]) for s in json.loads(file.read_bytes())["shapes"] if s["label"] == "cable"]


def labels(out):
    """Yield each image's shot, its corner, and the rings of each of its cables."""
    coco = json.loads((out / "annotations/all.json").read_bytes())
    cable = next(category["id"] for category in coco["categories"] if category["name"] == "cable")
    rings = defaultdict(list)
    for annotation in coco["annotations"]:
        if annotation["category_id"] == cable:
            rings[annotation["image_id"]].append(annotation["segmentation"])
    for image in coco["images"]:
        if "window" in image:
            shot, (x, y) = image["shots"][0], image["window"][:2]
        else:
            shot, x, y = re.fullmatch(r"(.*)_\d+_(\d+)_(\d+)_\d+_\d+\.\w+", Path(image["file_name"]).name).groups()
        yield shot, int(x), int(y), rings[image["id"]]


def tiling(name, source, out):
    tiles, total = defaultdict(list), Counter()
    for shot, *tile in labels(out):
        tiles[shot].append(tile)
    for file in source.glob("*.json"):
        truth = drawn([points.ravel().tolist() for points in cables(file)], 3840, 2160)
        for x, y, found in tiles[file.stem]:
            want, got = truth[y : y + 512, x : x + 512], drawn([ring for rings in found for ring in rings], 512, 512)
            total.update(
                tiles=int(want.any()),
                blank=int(want.any() and not got.any()),
                shared=(want & got).sum(),
                either=(want | got).sum(),
            )
    print(
        f"{name:22} cable tiles left blank {total['blank']} of {total['tiles']}, "
        f"IoU {total['shared'] / total['either']:.4f}"
    )


def shrinking(source, out):
    total = Counter()
    for shot, _, _, found in labels(out):
        scaled = [points * (512 / 3840, 512 / 2160) for points in cables(source / f"{shot}.json")]
        total.update(cables=len(scaled), gone=len(scaled) - len(found))
        for points, rings in zip(scaled, found, strict=False):
            parts = len(shapely.get_parts(shapely.make_valid(shapely.Polygon(points), method="structure").buffer(1e-6)))
            for name, outline in (("plain", [points.ravel().tolist()]), ("ours", rings)):
                count = cv2.connectedComponents(drawn(outline, 512, 512).astype(np.uint8))[0] - 1
                total[f"broken {name}"] += not 0 < count <= parts
        total["area plain"] += drawn([points.ravel().tolist() for points in scaled], 512, 512).sum()
        total["area ours"] += drawn([ring for rings in found for ring in rings], 512, 512).sum()
    print(
        f"resize to 512x512: of {total['cables']} cables, {total['broken ours']} are broken and {total['gone']} gone, "
        f"against {total['broken plain']} as scaled polygons; "
        f"{total['area ours'] / total['area plain'] - 1:.1%} more mask area"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sahi", help="a Python that has labelme2coco and sahi")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    source, out = inputs.corpus(arguments.work, 100), arguments.work / "loss"
    commands = {"baseline.py": [sys.executable, HERE / "baseline.py", source, out]}
    if arguments.sahi:
        commands["sahi, threshold off"] = [arguments.sahi, HERE / "peer_sahi.py", source, out]
        commands["sahi's defaults"] = [*commands["sahi, threshold off"], "--defaults"]
    for name, command in commands.items():
        shutil.rmtree(out, ignore_errors=True)
        subprocess.run(command, check=True, capture_output=True)
        tiling(name, source, out)
    shutil.rmtree(out)
    tiling("powerdata", source, powerdata.build(source, output=out, copies=0, mosaic=0).dataset)
    shrinking(source, powerdata.resize(out).dataset)
    shutil.rmtree(out)
