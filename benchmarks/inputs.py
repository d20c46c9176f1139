"""Makes the benchmarks' source folders, once each."""

import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
from corpus import ground


def corpus(work, count):
    """4K shots with TTPLA's label layouts."""
    folder = work / f"corpus{count}"
    if not folder.exists():
        draft = work / f"{folder.name}.draft"
        subprocess.run([sys.executable, Path(__file__).with_name("corpus.py"), draft, str(count)], check=True)
        draft.rename(folder)
    return folder


def dense(work):
    """Twenty 5184x3888 photos, each with 40 outlines of 400 vertices."""
    return _made(work / "dense", 20, (5184, 3888), 40, 400)


def small(work, count=20_000):
    """Photos of 320x240, each with three outlines."""
    return _made(work / f"small{count}", count, (320, 240), 3, 12)


def _made(folder, count, size, objects, vertices):
    if folder.exists():
        return folder
    draft = folder.with_name(f"{folder.name}.draft")
    draft.mkdir(exist_ok=True)
    for number in range(count):
        random, name = np.random.default_rng(number), f"clip{number // 20}_{number % 20:03}"
        turn = np.linspace(0, 2 * np.pi, vertices, endpoint=False)
        shapes = []
        for index in range(objects):
            radius = (
                random.uniform(0.03, 0.1) * size[1] * (1 + 0.2 * np.sin(5 * turn) + random.uniform(0, 0.03, vertices))
            )
            points = random.uniform(0.15, 0.85, 2) * size + (radius * [np.cos(turn), np.sin(turn)]).T
            shapes.append({"label": "tower" if index else "cable", "points": points.round(2).tolist()})
        photo = ground(random, *size) if size[0] > 960 else _small_ground(random, size)
        cv2.imwrite(os.fspath(draft / f"{name}.jpg"), photo)
        (draft / f"{name}.json").write_text(json.dumps({"imagePath": f"{name}.jpg", "shapes": shapes}))
    draft.rename(folder)
    return folder


def _small_ground(random, size):
    coarse = cv2.resize(random.integers(30, 200, (24, 32, 3), np.uint8), size, interpolation=cv2.INTER_CUBIC)
    return cv2.add(coarse, random.integers(0, 9, (*size[::-1], 3), np.uint8))
