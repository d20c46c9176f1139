"""Scores of `train` with its defaults, through the command line as a user runs them.

python benchmarks/line_training.py pld|pld-whole|ttpla [OPTIONS OF TRAIN, default --minutes 5]

PLDU and PLDM were labelled by Zhang, Yang, Yu, Zhang and Xia (2019), and TTPLA by Abdelfattah, Wang and Wang (2020).
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import powerdata

DATA = Path(os.environ.get("POWERDATA_TEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data")).resolve()
FOLDS = ((4, 8), (1,), (22, 34, 53))
"""The clips of the ten 4K shots, in three parts of four, three and three shots."""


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


def ttpla(work, held_out):
    """Test on the 4K shots of some clips, and train on the other clips' shots and frames."""
    sources = [DATA / "ttpla" / "shots", DATA / "ttpla" / "frames"]
    shots, frames = ([path.stem for path in sorted(source.glob("*.json"))] for source in sources)
    # 04 and 4 show the same road junction.
    test = [name for name in shots + frames if int(name.partition("_")[0]) in held_out]
    lists = {
        "train": [name for name in shots + frames if name not in test],
        "test": [name for name in test if name in shots],
    }
    (work / "lists").mkdir()
    for name, own in lists.items():
        (work / "lists" / f"{name}.txt").write_text("\n".join(own))
    (work / "source").mkdir()
    for path in (path for source in sources for path in source.iterdir()):
        if path.stem in lists["train"] + lists["test"]:
            shutil.copyfile(path, work / "source" / path.name)
    return powerdata.build(work / "source", output=work / "dataset", lists=work / "lists").dataset


def train_and_score(dataset, options):
    """Print the run's scores on the test list, and return its IoU and the starter's."""
    with tempfile.TemporaryDirectory(dir=Path(dataset).parent) as folder:
        steps = command("train", dataset, "-o", folder, *options)["runs"][0]["steps"]
        result = command("eval", folder, "--worst", 0)
    scores = ", ".join(f"{name} {value:.3f}" for name, value in result.items() if isinstance(value, float))
    print(f"{steps} steps, {result['shots']} test shots: {scores}; the starter's iou {result['starter']['iou']:.3f}")
    return result["iou"], result["starter"]["iou"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.allow_abbrev = False
    parser.add_argument("what", choices=["pld", "pld-whole", "ttpla"])
    arguments, options = parser.parse_known_args()
    options, ious = options or ["--minutes", "5"], []
    for clips in FOLDS if arguments.what == "ttpla" else [None]:
        with tempfile.TemporaryDirectory() as folder:
            dataset = ttpla(Path(folder), clips) if clips else pld(Path(folder), whole=arguments.what == "pld-whole")
            ious.append(train_and_score(dataset, options))
    print("mean IoU {:.3f}, the starter's {:.3f}".format(*np.mean(ious, axis=0)))


if __name__ == "__main__":
    main()
