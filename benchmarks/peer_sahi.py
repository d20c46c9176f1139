"""labelme2coco, then sahi, then a split. Run it with a Python that has both; they bring another OpenCV build.

Usage: peer_sahi.py LABELME_DIR OUT [--defaults]
Without --defaults sahi is at its best for this job: JPEG tiles, and no threshold on a piece's area.
So that the output is equal, the tiles are saved at quality 95 and a line mask is drawn for each.
The split is ours and not sahi's: whole shots at random, as in baseline.py.
"""

import json
import random
import sys
from functools import partialmethod
from pathlib import Path

import cv2
import numpy as np
from labelme2coco import get_coco_from_labelme_folder
from PIL import Image
from pycocotools import mask as coco_mask
from sahi.slicing import slice_coco

Image.Image.save = partialmethod(Image.Image.save, quality=95)
source, out = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
out.mkdir(parents=True)
whole = get_coco_from_labelme_folder(str(source), category_id_start=1).json
(out / "whole.json").write_text(json.dumps(whole))
best = {} if "--defaults" in sys.argv else {"min_area_ratio": 0, "out_ext": ".jpg"}
no_overlap = {"overlap_height_ratio": 0, "overlap_width_ratio": 0}
coco, _ = slice_coco(str(out / "whole.json"), str(source), "tiles", str(out / "images"), **no_overlap, **best)

cable = next(category["id"] for category in coco["categories"] if category["name"] == "cable")
rings = {image["id"]: [] for image in coco["images"]}
for annotation in coco["annotations"]:
    if annotation["category_id"] == cable:
        rings[annotation["image_id"]] += [ring for ring in annotation["segmentation"] if len(ring) >= 6]
(out / "masks").mkdir()
for image in coco["images"]:
    mask = np.zeros((512, 512), np.uint8)
    if own := rings[image["id"]]:
        mask = cv2.transpose(coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(own, 512, 512))).T)
    cv2.imwrite(str(out / "masks" / f"{Path(image['file_name']).stem}.png"), mask, [cv2.IMWRITE_PNG_BILEVEL, 1])

shot_of = {image["id"]: Path(image["file_name"]).stem.rsplit("_", 5)[0] for image in coco["images"]}
shots = sorted(set(shot_of.values()))
random.Random(0).shuffle(shots)
tenth = len(shots) // 10
(out / "annotations").mkdir()
for name, part in {
    "all": slice(None),
    "test": slice(tenth),
    "val": slice(tenth, 2 * tenth),
    "train": slice(2 * tenth, None),
}.items():
    own = set(shots[part])
    ids = {number for number, shot in shot_of.items() if shot in own}
    images = [image for image in coco["images"] if image["id"] in ids]
    chosen = {"images": images, "annotations": [a for a in coco["annotations"] if a["image_id"] in ids]}
    (out / "annotations" / f"{name}.json").write_text(json.dumps(coco | chosen))
