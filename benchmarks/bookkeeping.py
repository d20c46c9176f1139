"""What a default build of very many 4K shots takes for all but its pixels: reading, grouping, splitting and the lists.

Usage: bookkeeping.py WORK [COUNT]
The labels are TTPLA's, over and over. No photo is decoded and no image is written: a job returns the records of a real
build of 20 shots under its own names, and random features, so no two views overlap. 100,000 shots need 40 GB in WORK.
"""

import json
import multiprocessing
import resource
import shutil
import sys
import tarfile
import time
from itertools import cycle
from pathlib import Path

import cv2
import inputs
import msgspec
import numpy as np
from corpus import LABELS

import powerdata
from powerdata.pipeline import render_cache
from powerdata.pipeline.jobs import JobResult
from powerdata.pipeline.missing_sources import augmented_image_names
from powerdata.similarity.features import decode_features
from powerdata.store import state
from powerdata.store.features import load_features
from powerdata.store.transaction import Commit
from powerdata.transforms.sample import base_samples


def headers(folder, count):
    """Write labels, each beside a JPEG that is little more than a header."""
    with tarfile.open(LABELS) as archive:
        layouts = [(Path(m.name).stem, json.load(archive.extractfile(m))) for m in archive if m.isfile()]
    jpeg = cv2.imencode(".jpg", np.zeros((2160, 3840), np.uint8))[1].tobytes()[:400]
    folder.mkdir(parents=True)
    for number, (stem, document) in zip(range(count), cycle(layouts)):
        name = f"r{number // len(layouts)}c{stem}"
        document.update(imagePath=f"{name}.jpg", imageData=None, imageWidth=3840, imageHeight=2160)
        (folder / f"{name}.json").write_text(json.dumps(document))
        (folder / f"{name}.jpg").write_bytes(jpeg + b"%d\xff\xd9" % number)


class Replay:
    """Stands in for `run_job`, with the records of the dataset `real`."""

    def __init__(self, real):
        jobs = state.load(real, state.IMAGES, state.Images)
        self.images = cycle([image for images in jobs.values() for image in images])
        self.features = cycle([decode_features(stored) for stored in load_features(real).values()])
        self.random = np.random.default_rng(0)

    def __call__(self, _, job):
        if not job.augmenting:
            [given] = job.inputs
            samples = base_samples(given.shot, given.stem, job.framing)
            return JobResult(
                job.key, [self.image(s.name, [given.shot.id], s.window) for s in samples], self.described()
            )
        shots = [given.shot.id for given in job.inputs]
        shown = {"copy": 1, "mosaic": 4}
        images = [
            self.image(name, self.random.permutation(shots)[: shown[name.partition("~")[2][:-5]]].tolist())
            for name in augmented_image_names(job)
        ]
        return JobResult(job.key, images)

    def image(self, name, shots, window=None):
        return msgspec.structs.replace(next(self.images), name=name, shots=tuple(shots), window=window)

    def described(self):
        def picture(width, height):
            return cv2.resize(
                self.random.integers(0, 256, (height // 3, width // 3), np.uint8), (width, height)
            ).tobytes()

        own = next(self.features)
        own.keypoints, own.mirrored = self.random.bytes(len(own.keypoints)), self.random.bytes(len(own.mirrored))
        own.background_bytes, own.thumbnail_bytes = picture(72, 48), picture(96, 96)
        return msgspec.msgpack.encode(own)


def timed(title, folder):
    """Build in this process, which has done nothing else."""
    render_cache.run_job = Replay(folder / "real")
    render_cache.RenderCache._require_room = Commit.is_intact = Commit.take_folders = lambda *_: True
    summary = powerdata.build(folder / "shots", output=folder / "dataset", workers=1)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    cost = f"{time.process_time():.0f} CPU s, {megabytes:,.0f} MB"
    print(f"{title}: {summary.shots:,} shots, {summary.images:,} images, {cost}", flush=True)


def apart(function, *arguments, **options):
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments, kwargs=options)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(process.exitcode)


if __name__ == "__main__":
    work, count = Path(sys.argv[1]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 100_000
    shutil.rmtree(folder := work / "bookkeeping", ignore_errors=True)
    headers(folder / "shots", count)
    apart(powerdata.build, inputs.corpus(work, 20), output=folder / "real")
    for title in ("first build", "nothing changed"):
        apart(timed, title, folder)
    print({file.name: f"{file.stat().st_size / 1e6:,.0f} MB" for file in folder.glob("dataset/*/*")})
    shutil.rmtree(folder)
