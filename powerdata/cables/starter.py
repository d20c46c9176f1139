"""The starter: a `lite` network that knows only generated pictures. `starter/make.py` trains it."""

from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from powerdata.cables.sliding_window import blended, resized
from powerdata.geometry.transform import fit_size
from powerdata.shots import Pixels, Probabilities, Size

FILE = Path(__file__).with_name("starter.onnx")
LONGEST = 1920
"""A larger photo is shrunk to this side. The network then sees more of each cable's course, in less time."""
ANY = 2**16
"""A factor that no photo is shrunk by."""
_WINDOW = 1152


def shrink_factor(width: int, height: int, most: int = ANY) -> int:
    """Return the whole number, up to `most`, that divides a photo's longer side down to about `LONGEST`.

    >>> shrink_factor(1280, 720), shrink_factor(3840, 2160), shrink_factor(8000, 6000), shrink_factor(8000, 6000, 2)
    (1, 2, 4, 2)
    """
    return max(1, min(most, (max(width, height) + LONGEST // 2) // LONGEST))


def shrunk_size(width: int, height: int, most: int) -> Size:
    """Return a photo's width and height after they are divided by its `shrink_factor`."""
    factor = shrink_factor(width, height, most)
    return -(-width // factor), -(-height // factor)


def starter_probabilities(pixels: Pixels) -> Probabilities:
    """Return the probability of a cable at each pixel of an RGB photo. It runs on one core, from any thread."""
    height, width = pixels.shape[:2]
    size = fit_size(width, height, min(LONGEST, max(width, height)))
    shrunk = np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)
    seen = blended(lambda window: _session().run(None, {"pixels": window})[0][0], shrunk, _WINDOW)
    return resized(seen, (width, height))


@cache
def _session() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Photos are worked on side by side.
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(FILE.read_bytes(), options, ["CPUExecutionProvider"])
