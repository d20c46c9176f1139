"""Scores of `train` and of `validate` with their defaults, through the command line as a user runs them.

python benchmarks/line_training.py pld|pld-whole|ttpla [OPTIONS OF TRAIN, default --minutes 5]
python benchmarks/line_training.py suspects [--seeds 0 1 2] [OPTIONS OF VALIDATE, default --minutes 5]

PLDU and PLDM were labelled by Zhang, Yang, Yu, Zhang and Xia (2019), and TTPLA by Abdelfattah, Wang and Wang (2020).
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

import powerdata

DATA = Path(os.environ.get("POWERDATA_TEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data")).resolve()
HELD_OUT_CLIPS = ("1", "6", "34", "110")
"""Two clips of 4K frames and two of squashed ones, in which `check` finds no ground of a training clip."""
SPOILT, SHIFT, TOP = 17, 15, 20


def command(*arguments):
    """Run a command, print what it took, and return its JSON."""
    program = shutil.which("powerdata", path=Path(sys.executable).parent)
    began, before = time.monotonic(), os.times()
    output = subprocess.run([program, *map(str, arguments), "--json"], stdout=subprocess.PIPE, check=True).stdout
    seconds, processor = time.monotonic() - began, sum(os.times()[2:4]) - sum(before[2:4])
    print(f"{arguments[0]}: {seconds:.0f} s on {processor / seconds:.2f} cores", flush=True)
    return json.loads(output)


def pld(work, source=DATA / "pld", whole=False):
    """Build with the defaults, or keep the photos whole and unaugmented."""
    make = powerdata.split if whole else powerdata.build
    return make(source, output=work / "dataset", lists=DATA / "pld" / "split").dataset


def ttpla(work, held_out=HELD_OUT_CLIPS):
    sources = [DATA / "ttpla" / "shots", DATA / "ttpla" / "frames"]
    names = [path.stem for source in sources for path in sorted(source.glob("*.json"))]
    test = [name for name in names if name.partition("_")[0] in held_out]
    (work / "lists").mkdir()
    (work / "lists" / "test.txt").write_text("\n".join(test))
    (work / "lists" / "train.txt").write_text("\n".join(name for name in names if name not in test))
    return powerdata.build(*sources, output=work / "dataset", lists=work / "lists").dataset


def train_and_score(dataset, options):
    run = Path(dataset).parent / "run"
    steps = command("train", dataset, "-o", run, *options)["runs"][0]["steps"]
    result = command("eval", run, "--worst", 0)
    scores = ", ".join(f"{name} {value:.3f}" for name, value in result.items() if isinstance(value, float))
    print(f"{steps} steps, {result['shots']} test shots: {scores}")


def spoil(source, seed):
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


def find_suspects(work, seed, options):
    source = shutil.copytree(DATA / "pld", work / "source", copy_function=shutil.copyfile)
    spoilt = spoil(source, seed)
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
    parser.add_argument("what", choices=["pld", "pld-whole", "ttpla", "suspects"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments, options = parser.parse_known_args()
    options = options or ["--minutes", "5"]
    for seed in arguments.seeds if arguments.what == "suspects" else [0]:
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            if arguments.what == "suspects":
                find_suspects(work, seed, options)
            elif arguments.what == "ttpla":
                train_and_score(ttpla(work), options)
            else:
                train_and_score(pld(work, whole=arguments.what == "pld-whole"), options)


if __name__ == "__main__":
    main()
