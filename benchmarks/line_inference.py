"""Size and speed of the line networks, and of `predict` and `eval`.

python benchmarks/line_inference.py                              each network on a 512x512 photo
python benchmarks/line_inference.py RUN                          ONNX Runtime's agreement, and the memory of `predict`
python benchmarks/line_inference.py --4k WORK [--earlier EXE]    `predict` and `eval` on 4K, beside another version

The memory figures need Linux or macOS.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import shapely
import torch
from speed import POWERDATA, compare, once
from torch.utils.flop_counter import FlopCounterMode

import powerdata
from powerdata.models.registry import model_names
from powerdata.photos import encode, read_photo
from powerdata.tasks.lines.predictor import LinePredictor
from powerdata.tasks.lines.task import LineTask
from powerdata.tasks.loading import load_predictor
from powerdata.tasks.run_record import RunRecord

DATA = Path(os.environ.get("POWERDATA_TEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


def sizes_and_speeds(photo):
    print("model          parameters   GMAC  ms at 512x512")
    for model in model_names("lines"):
        settings = LineTask().settings(model, paper=False, gpu=False)
        network = LineTask().network(settings, ["cable"], pretrained=False)
        predictor = LinePredictor(RunRecord(settings=settings, classes=["cable"]), network, torch.device("cpu"))
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            network(torch.zeros(1, 3, 64, 64))
        macs = counter.get_total_flops() / 2 * (512 / 64) ** 2
        seconds = min(timeit.repeat(partial(predictor.line_map, photo), number=1, repeat=3 if macs > 1e11 else 30))
        print(f"{model:13} {predictor.parameters:11,} {macs / 1e9:6.1f} {seconds * 1000:8.1f}")


def onnx_agreement(run, photos, work):
    session = onnxruntime.InferenceSession(powerdata.predict(run, onnx=work / "model.onnx").onnx)
    predictor, differing, total, largest = load_predictor(run, "cpu"), 0, 0, 0.0
    for pixels in map(read_photo, photos):
        [[theirs]], ours = session.run(None, {"pixels": pixels[None]}), predictor.line_map(pixels).seen
        differing, total = differing + np.count_nonzero((theirs > 0.5) != (ours > 0.5)), total + ours.size
        largest = max(largest, np.abs(theirs - ours).max())
    print(f"ONNX Runtime: {differing} of {total:,} mask pixels differ; probabilities differ by {largest:.1e} at most")


def memory(run, photos, work):
    # Linux counts a parent's memory into its child's peak, so a small process starts the command.
    script = "import sys, resource, subprocess; subprocess.run(sys.argv[1:], check=True)\n"
    script += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    for count in (len(photos) // 10, len(photos)):
        arguments = [sys.executable, "-c", script, POWERDATA, "predict", run, *photos[:count], "-o", work / f"{count}"]
        peak = int(subprocess.run(arguments, check=True, stdout=subprocess.PIPE).stdout.split()[-1])
        print(f"predict on {count} photos: peak {peak / (2**20 if sys.platform == 'darwin' else 2**10):.0f} MiB")


def on_4k_photos(work, earlier, copies=4):
    """Time each version with a model of its own defaults, on the ten real shots and their mirror images."""
    photos, costs = work / "mirrored", {}
    if not photos.exists():
        shots = powerdata.open_dataset(powerdata.convert(DATA / "ttpla" / "shots", output=work / "shots").dataset)
        photos.mkdir()
        for shot, turn in product(shots.shots.values(), range(copies)):
            signs, pixels = np.array([1 - turn % 2 * 2, 1 - turn // 2 * 2]), shots.pixels(shot)
            (photos / f"{shot.id}-{turn}.jpg").write_bytes(encode(pixels[:: signs[1], :: signs[0]].copy()))
            rings = (
                (each.label, ring) for each in shot.shapes for ring in shapely.get_parts(shapely.from_wkb(each.wkb))
            )
            corner = (signs < 0) * pixels.shape[1::-1]
            shapes = [
                {"label": label, "points": (corner + signs * ring.exterior.coords).tolist()} for label, ring in rings
            ]
            document = {"imagePath": f"{shot.id}-{turn}.jpg", "shapes": shapes}
            (photos / f"{shot.id}-{turn}.json").write_text(json.dumps(document))
    for name, program in {"this": POWERDATA, "earlier": earlier}.items():
        if program:
            dataset, run, output = (work / f"{name}-{each}" for each in ("dataset", "run", "predictions"))
            if not run.exists():
                once(program, "tile", photos, "-o", dataset)
                once(program, "train", dataset, "-o", run, "--steps", 600)
            shutil.rmtree(output, ignore_errors=True)
            costs[name, "predict"] = once(program, "predict", run, photos, "-o", output)
            # Only a list called train may hold shots that were trained on.
            once(program, "split", dataset, "--ratio", "1:0:0")
            costs[name, "eval"] = once(program, "eval", run, "--split", "train")
    for (name, command), cost in costs.items():
        print(f"{name:8}{command:8} on {10 * copies} photos {cost}")
        if name == "earlier":
            compare(f"{command} against the earlier version", costs["this", command], cost)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", type=Path, help="A run on a dataset that was not resized.")
    parser.add_argument("--4k", dest="work", type=Path, help="A folder that keeps the photos and models for next time.")
    parser.add_argument("--earlier", help="Another version's powerdata program.")
    given = parser.parse_args()
    run, photos = given.run, sorted((DATA / "pld" / "images").glob("*.jpg"))
    if given.work:
        return on_4k_photos(given.work, given.earlier)
    if run is None:
        return sizes_and_speeds(cv2.resize(read_photo(photos[0]), (512, 512)))
    with tempfile.TemporaryDirectory() as work:
        onnx_agreement(run, photos, Path(work))
        return memory(run, photos, Path(work))


if __name__ == "__main__":
    main()
