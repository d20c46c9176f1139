"""Brings thermal, 12-, 14- and 16-bit and floating-point pixels down to 8 bits."""

import numpy as np

from powerdata.shots import Pixels

# Mapping software marks missing pixels with the largest number there is.
_LARGEST = 1e30
_OUTLIERS = 0.1
"""The percentage at either end that may be dead pixels."""


def in_8_bits(values: np.ndarray) -> Pixels:
    """Return the pixels stretched from their range, as Labelme shows them. All channels share one range.

    A 16-bit photo that uses its depth is only scaled. Missing values and a picture of one value are black.

    >>> in_8_bits(np.array([[7400, 7500, 7600]], np.uint16))
    array([[  0, 127, 255]], dtype=uint8)
    """
    known = np.abs(values) < _LARGEST if values.dtype.kind == "f" else None
    present = values.ravel() if known is None else values[known]
    if not present.size:
        return np.zeros(values.shape, np.uint8)
    low, high = float(present.min()), float(present.max())
    inner = np.percentile(present[:: present.size // 10**6 + 1], (_OUTLIERS, 100 - _OUTLIERS)).tolist()
    # A few dead pixels must not squeeze the picture into a few levels.
    if 0 < inner[1] - inner[0] < (high - low) / 32:
        low, high = inner
    if values.dtype.kind == "u" and values.itemsize == 2:
        top = (values >> 8).astype(np.uint8)
        # Where both bytes are equal, the photo was widened from 8 bits.
        if high - low >= 2**14 or np.array_equal(top, values.astype(np.uint8)):
            return np.asarray(top)
    levels = values.astype(np.float64) if known is None else np.where(known, values, low).astype(np.float64)
    levels -= low
    levels /= high - low or 1
    levels *= 255
    return np.asarray(np.clip(levels, 0, 255, out=levels), np.uint8)
