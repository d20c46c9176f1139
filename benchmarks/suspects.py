"""How many planted mistakes `validate` finds, through the command line as a user runs it.

python benchmarks/suspects.py deleted|moved [--seeds 0 1 2] [OPTIONS OF VALIDATE, default --minutes 1]
python benchmarks/suspects.py shots [--seeds 0 1 2] [OPTIONS OF VALIDATE, default --minutes 5]

`deleted` and `moved` spoil one long cable in each of ten 4K shots of TTPLA, and `shots` spoils 17 whole shots of PLDU
and PLDM. With `--keep DIR` the datasets stay there, for `powerdata report` to show the rest of the top 20.

PLDU and PLDM were labelled by Zhang, Yang, Yu, Zhang and Xia (2019), and TTPLA by Abdelfattah, Wang and Wang (2020).
"""

import argparse
import json
import math
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import shapely
from line_training import DATA, command, pld

TOP = 20
LONG, WIDTHS = 1000, 1.5
"""A cable of this many pixels is long, and it is moved across itself by this many of its widths."""
SPOILT, SHIFT = 17, 15


def spoil_cables(source, seed, how):
    """Delete or move one long cable in each shot, and return its true outline by the shot's name."""
    random, spoilt = np.random.default_rng(seed), {}
    for file in sorted(source.glob("*.json")):
        content = json.loads(file.read_bytes())
        cables = [shape for shape in content["shapes"] if shape["label"].lower() == "cable"]
        outlines = [shapely.make_valid(shapely.Polygon(shape["points"])) for shape in cables]
        index = random.choice([index for index, outline in enumerate(outlines) if outline.length / 2 >= LONG])
        spoilt[file.stem], side = outlines[index], random.choice([-1, 1])
        if how == "deleted":
            content["shapes"].remove(cables[index])
        else:
            points = np.array(cables[index]["points"])
            across = np.linalg.svd(points - points.mean(axis=0))[2][1]
            width = 2 * outlines[index].area / outlines[index].length
            cables[index]["points"] = (points + side * WIDTHS * width * across).tolist()
        file.write_text(json.dumps(content))
    return spoilt


def is_on(found, outline):
    """Does most of a doubt run within a width of a cable's outline?"""
    line = shapely.LineString(found["points"])
    return (line & outline.buffer(2 * outline.area / outline.length)).length > line.length / 2


def find_cables(work, seed, how, options):
    source = shutil.copytree(DATA / "ttpla" / "shots", work / "source", copy_function=shutil.copyfile)
    spoilt = spoil_cables(source, seed, how)
    result = command("validate", source, "-o", work / "dataset", *options)
    firsts = {}
    for rank, found in enumerate(result["objects"], 1):
        if is_on(found, spoilt[found["shot"]]):
            firsts.setdefault(found["shot"], (rank, found["kind"]))
    kinds = Counter(kind for rank, kind in firsts.values() if rank <= TOP)
    print(f"seed {seed}: {kinds.total()} of {len(spoilt)} in the top {TOP} {dict(kinds)},")
    print(f"  ranks {[rank for rank, _ in firsts.values()]}; not named: {sorted(spoilt.keys() - firsts.keys())};")
    print(f"  {result['steps']} steps, IoU {result['iou']:.2f}", flush=True)


def spoil_shots(source, seed):
    """Delete or shift the labels of some shots, and return which and how. A shift goes in any direction."""
    random, spoilt = np.random.default_rng(seed), {}
    masks = sorted((source / "masks").glob("*.png"))
    for number, index in enumerate(random.choice(len(masks), SPOILT, replace=False)):
        mask = cv2.imdecode(np.fromfile(masks[index], np.uint8), cv2.IMREAD_GRAYSCALE)
        angle = random.uniform(0, 2 * math.pi)
        move = np.array([[1, 0, SHIFT * math.cos(angle)], [0, 1, SHIFT * math.sin(angle)]]).round()
        spoilt[masks[index].stem] = "shifted" if number % 2 else "missing"
        changed = cv2.warpAffine(mask, move, mask.shape[::-1]) if number % 2 else np.zeros_like(mask)
        masks[index].write_bytes(cv2.imencode(".png", changed)[1].tobytes())
    return spoilt


def find_shots(work, seed, options):
    source = shutil.copytree(DATA / "pld", work / "source", copy_function=shutil.copyfile)
    spoilt = spoil_shots(source, seed)
    result = command("validate", pld(work, source), *options)
    kinds = {Path(each["shot"]).name: each["kind"] for each in result["suspects"]}
    ranks = {name: rank for rank, name in enumerate(kinds, 1) if name in spoilt}
    found = [name for name in ranks if ranks[name] <= TOP]
    right = sum(kinds[name] == spoilt[name] for name in found)
    print(f"seed {seed}: {len(found)} of {SPOILT} in the top {TOP} {dict(Counter(spoilt[name] for name in found))},")
    print(f"  {right} of them named rightly; ranks {list(ranks.values())}; {result['steps']} steps", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.allow_abbrev = False
    parser.add_argument("what", choices=["deleted", "moved", "shots"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--keep", type=Path)
    arguments, options = parser.parse_known_args()
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as folder:
            work = arguments.keep / f"{arguments.what}{seed}" if arguments.keep else Path(folder)
            if arguments.what == "shots":
                find_shots(work, seed, options or ["--minutes", "5"])
            else:
                find_cables(work, seed, arguments.what, options or ["--minutes", "1"])


if __name__ == "__main__":
    main()
