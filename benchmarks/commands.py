"""Times the commands that need no torch, in wall and CPU seconds. Linux only, as speed.py is.

Usage: commands.py WORK [PART ...] [--earlier PROGRAM] [--api]
The parts are exports, convert, review, real, large, many, strokes and video; the default is all.
WORK keeps the inputs for the next run, and takes about 30 GB. `review` needs FiftyOne, mongod, Playwright and Chromium.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import cv2
import inputs
import numpy as np
import shapely
from corpus import DATA, ground
from speed import POWERDATA, once

PARTS = ["exports", "convert", "review", "real", "large", "many", "strokes", "video"]
FORMATS = ["coco", "yolo", "voc", "masks", "labelme"]
# Python loads this into Labelme, which then ends as soon as its window is up.
CLOSE_AT_ONCE = """
import os, sys
if "labelme" in sys.orig_argv[:4]:
    from PyQt5.QtWidgets import QApplication
    QApplication.exec_ = lambda application: (application.processEvents(), os._exit(0))
"""
HAS_PICTURE = """() => [...document.querySelectorAll("[data-cy=fo-grid] canvas[canvas-loaded=true]")].some(
    canvas => canvas.checkVisibility({opacityProperty: true, visibilityProperty: true}))"""


def kept(folder, make):
    """Return a folder that `make` fills the first time."""
    if not folder.exists():
        shutil.rmtree(draft := folder.with_name(f"{folder.name}.draft"), ignore_errors=True)
        draft.mkdir()
        make(draft)
        draft.rename(folder)
    return folder


def with_strokes(source, folder, count=20):
    """Put shots into a folder with a stroke in place of each cable's outline."""
    for file in sorted(source.glob("*.json"))[:count]:
        document = json.loads(file.read_bytes())
        for shape in document["shapes"]:
            if shape["label"] == "cable":
                box = shapely.get_coordinates(shapely.oriented_envelope(shapely.multipoints(shape["points"])))
                ends = sorted(pairwise(box), key=lambda side: np.hypot(*side[0] - side[1]))[:2]
                shape.update(shape_type="line", points=np.mean(ends, axis=1).tolist())
        (folder / file.name).write_text(json.dumps(document))
        os.link(file.with_suffix(".jpg"), folder / f"{file.stem}.jpg")


def flight(folder, seconds=30, size=(1920, 1080)):
    """Write a video that pans over generated ground."""
    strip = ground(np.random.default_rng(0), size[0] + 60 * seconds, size[1])
    video = cv2.VideoWriter(str(folder / "flight.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 30, size)
    for frame in range(30 * seconds):
        video.write(strip[:, 2 * frame :][:, : size[0]].copy())
    video.release()


class Bench:
    def __init__(self, work, earlier, api):
        self.work, self.out, self.earlier, self.api = work, work / "commands-out", earlier, api
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()
        os.environ["XDG_CACHE_HOME"] = str(self.out / "cache")

    def time(self, title, command, *paths, program=POWERDATA, **options):
        """Run a command, or with --api its function, and print and return the cost."""
        if self.api and program == POWERDATA:
            values = json.dumps([paths, options], default=str)
            call = f"import json, sys, powerdata; a, k = json.loads(sys.argv[1]); powerdata.{command}(*a, **k)"
            line = [sys.executable, "-c", call, values]
        else:
            flags = [("-n" if name == "n" else f"--{name}", value) for name, value in options.items()]
            line = [program, command, *paths, *(part for flag in flags for part in flag)]
        os.sync()
        print(f"  {title:38}{(cost := once(*line))}")
        return cost

    def exports(self):
        source = inputs.corpus(self.work, 100)
        for prefix, program in {"": POWERDATA, "earlier: ": self.earlier}.items():
            if program:
                dataset, export = self.out / "dataset", self.out / "export"
                build = self.time(f"{prefix}default build", "build", source, output=dataset, program=program)
                costs = []
                # Release 0.1.0 has no `masks`, and `voc` is by far its slowest.
                for name in ["voc"] if prefix else FORMATS:
                    shutil.rmtree(export, ignore_errors=True)
                    options = {"format": name, "output": export, "program": program}
                    costs.append(self.time(f"{prefix}export {name}", "export", dataset, **options))
                    if name == "masks":
                        self.time("export masks over the same", "export", dataset, **options)
                print(f"  {prefix}the slowest export takes {max(costs).seconds / build.seconds:.2f} of the build")
                for folder in (dataset, export):
                    shutil.rmtree(folder)

    def convert(self):
        source, dataset, runs = inputs.small(self.work), self.out / "dataset", []
        for prefix, program in {"": POWERDATA, "earlier: ": self.earlier}.items():
            if program:
                first = self.time(f"{prefix}convert 20,000", "convert", source, output=dataset, program=program)
                then = self.time(f"{prefix}then split", "split", dataset, program=program)
                runs.append(np.array([first[:2], np.add(first[:2], then[:2])]))
                shutil.rmtree(dataset)
        if self.earlier:
            for name, (wall, cpu) in zip(("convert", "convert and split"), runs[1] / runs[0], strict=True):
                print(f"  {name}: {wall:.2f}x as fast as the earlier version, and {cpu:.2f}x in CPU time")

    def review(self):
        from playwright.sync_api import sync_playwright

        source = inputs.corpus(self.work, 1240)
        dataset = kept(self.work / "built1240", lambda folder: once(POWERDATA, "build", source, "-o", folder))
        line = [POWERDATA, "review", dataset, "--port", "0", "--no-browser"]
        with sync_playwright() as driver:
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1280, "height": 900})
            page.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.abort())
            start = time.perf_counter()
            with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
                try:
                    url = next(text for text in process.stderr if "http://" in text).split()[-1]
                    served = time.perf_counter()
                    page.goto(url, timeout=300_000)
                    page.wait_for_function(HAS_PICTURE, polling=100, timeout=300_000)
                    shown, cpu = time.perf_counter(), cpu_so_far(process.pid)
                    page.screenshot(path=self.work / "review.png")
                finally:
                    process.terminate()
        print(f"  {'1,240 shots, until the address':38}{served - start:7.2f} s")
        print(f"  {'until the first picture':38}{shown - start:7.2f} s {cpu:7.2f} CPU s, without the browser's")

    def real(self):
        self.each_command(DATA / "ttpla/shots")

    def large(self):
        self.each_command(inputs.corpus(self.work, 100))

    def many(self):
        self.each_command(inputs.small(self.work, 3000))

    def each_command(self, source):
        dataset, raw, lock = self.out / "dataset", self.out / "raw", self.out / "old.lock"
        self.looking(source, "sources")
        self.time("build", "build", source, output=dataset)
        self.looking(dataset, "dataset")
        shutil.copy(dataset / "powerdata.lock", lock)
        self.time("split --folds 3", "split", dataset, folds=3)
        self.time("diff", "diff", lock, dataset)
        self.time("score masks", "score", dataset / "masks", dataset, split="all")
        self.time("score annotations", "score", source, source)
        raw.mkdir()
        for photo in source.glob("*.jpg"):
            shutil.copyfile(photo, raw / photo.name)
        self.time("pick -n 5", "pick", raw, n=5, output=self.out / "picked")
        # The starter takes the same time over each photo of a size.
        for photo in sorted(raw.iterdir())[10:]:
            photo.unlink()
        self.time(f"prelabel {len(os.listdir(raw))} photos", "prelabel", raw)
        self.annotate(raw)

    def looking(self, path, kind):
        for command in ("check", "stats", "clean"):
            self.time(f"{command} {kind}", command, path)
        self.time(f"report {kind}", "report", path, output=self.out / "report.html")

    def annotate(self, folder):
        if find_spec("labelme") and find_spec("PyQt5"):
            (home := self.out / "home").mkdir()
            (home / "sitecustomize.py").write_text(CLOSE_AT_ONCE)
            before = os.environ.copy()
            os.environ.update(HOME=str(home), PYTHONPATH=str(home), QT_QPA_PLATFORM="offscreen")
            self.time("annotate, until its window", "annotate", folder)
            os.environ.clear()
            os.environ.update(before)

    def strokes(self):
        source = kept(self.work / "strokes20", lambda folder: with_strokes(inputs.corpus(self.work, 100), folder))
        self.looking(source, "20 shots with strokes")
        self.time("convert them", "convert", source, output=self.out / "dataset")

    def video(self):
        self.time("frames of 30 s at 1080p", "frames", kept(self.work / "video", flight), output=self.out / "frames")


def cpu_so_far(pid):
    """Return the CPU seconds of a running process and its descendants."""
    import psutil

    return sum(sum(each.cpu_times()[:4]) for each in [psutil.Process(pid), *psutil.Process(pid).children(True)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--earlier", help="the `powerdata` program of another version, for exports and convert")
    parser.add_argument("--api", action="store_true", help="call the functions in place of the commands")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    sys.stdout.reconfigure(line_buffering=True)
    for part in arguments.parts:
        print(part)
        bench = Bench(arguments.work.resolve(), arguments.earlier, arguments.api)
        getattr(bench, part)()
        shutil.rmtree(bench.out)
