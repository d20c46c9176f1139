"""Blur and noise, which change an image's pixels and leave its shapes where they are."""

import math
from functools import cache
from random import Random

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from powerdata.shots import Pixels

_STREAKS = (3, 5, 7)
"""The lengths of a motion blur, in pixels."""
_BLUR_SIGMA = (0.4, 1.0)
_NOISE_SIGMA = (0.01 * 255, 0.05 * 255)
_SPECKS = (0.001, 0.005)
"""The share of the pixels that turn white or black."""
_WHITE = (0.4, 0.6)

_POOL, _STRETCH = 2**19, 2**9
_POOL_SIGMA = 30


def degraded(pixels: Pixels, effects: tuple[str, ...], seed: int) -> Pixels:
    """Return new RGB pixels with each effect, "blur" or "noise", in a kind and a strength drawn from `seed`."""
    kinds = {"blur": (_motion_blur, _gaussian_blur), "noise": (_gaussian_noise, _salt_and_pepper)}
    random = Random(seed)
    for effect in effects:
        pixels = random.choice(kinds[effect])(pixels, random)
    return pixels


def _motion_blur(pixels: Pixels, random: Random) -> Pixels:
    length, angle = random.choice(_STREAKS), random.uniform(0, math.pi)
    # A streak that is not centred would move the cables off their labels.
    steps = np.arange(length) - length // 2
    rows, columns = np.rint(np.outer((math.sin(angle), math.cos(angle)), steps)).astype(int) + length // 2
    kernel = np.zeros((length, length), np.float32)
    kernel[rows, columns] = 1
    return np.asarray(cv2.filter2D(pixels, -1, kernel / kernel.sum()), np.uint8)


def _gaussian_blur(pixels: Pixels, random: Random) -> Pixels:
    sigma = random.uniform(*_BLUR_SIGMA)
    side = 2 * int(3.5 * sigma) + 1
    return np.asarray(cv2.GaussianBlur(pixels, (side, side), sigma), np.uint8)


def _gaussian_noise(pixels: Pixels, random: Random) -> Pixels:
    """Drawing a number for each value would cost more than all else, so short stretches of a pool are put together."""
    # With so few binary digits the sums are exact, and every processor rounds them alike.
    gain = round(1024 * random.uniform(*_NOISE_SIGMA) / _POOL_SIGMA) / 1024
    starts = np.frombuffer(random.randbytes(4 * -(-pixels.size // _STRETCH)), "<u4") % _POOL
    noise = _stretches()[starts].ravel()[: pixels.size].reshape(pixels.shape)
    return np.asarray(cv2.addWeighted(pixels, 1, noise, gain, -128 * gain, noise), np.uint8)


def _salt_and_pepper(pixels: Pixels, random: Random) -> Pixels:
    height, width, _ = pixels.shape
    count = int(height * width * random.uniform(*_SPECKS))
    white = int(count * random.uniform(*_WHITE))
    places = np.frombuffer(random.randbytes(8 * count), "<u8") % (height * width)
    speckled = pixels.copy()
    each = speckled.reshape(-1, 3)
    each[places[:white]], each[places[white:]] = 255, 0
    return speckled


@cache
def _stretches() -> Pixels:
    """Return every stretch of one long row of normal numbers around 128."""
    # RandomState gives the same numbers in every release of numpy.
    pool = np.random.RandomState(0).normal(128, _POOL_SIGMA, _POOL + _STRETCH)
    return sliding_window_view(pool.round().clip(1, 255).astype(np.uint8), _STRETCH)
