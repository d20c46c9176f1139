"""Finds the tiles of one photo: their edges continue each other, they overlap, or the photo itself is there.

Tilers copy pixels, so tiles are looked for at their own brightness, neither mirrored nor turned.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from powerdata.shots import Pixels
from powerdata.similarity.features import THUMBNAIL, Features, shrink
from powerdata.similarity.patches import WINDOW, Patches, PhotoPair, detail_correlation, nearest

Scale = tuple[float, float]
"""How much of a photo's width and height a piece takes."""

LARGEST = 2560
"""The longest side of a tile, in pixels."""
SEAM_Z_SCORE = 4.2
DISTINCT_Z_SCORE = 2.5
"""Enough where no other tile's edge comes near to fitting as well."""
PATCH_CORRELATION = 0.75
PATCH_Z_SCORE = 6.0
SIZES = 8
"""How many sizes of tile, the commonest, are looked for inside larger photos."""
ZOOMS = ((0.5, 0.5), (0.56, 0.56), (0.63, 0.63))
"""The crops that are looked for whatever size they were saved at. Larger ones are found by their keypoints."""

_STRIP = 10
# Tiles that overlap by more than half are found by their keypoints.
_FIRST_COLUMN, _LAST_COLUMN = THUMBNAIL // 2 - 1, THUMBNAIL - 3
_CELLS = 5
_LEAST_SIDE = 6
_SAME_GREY = 5.0
_NEAR = 0.3
_ROUGH_CORRELATION = 0.4
_SLACK = 1.2
_DISTINCT = 0.4
_FEW = 200
_ECC_CRITERIA = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.002


def find_tiles(photos: Sequence[Features]) -> Iterator[PhotoPair]:
    """Yield pairs of photos that are pieces of one, or a piece and the whole."""
    tiles = [index for index, photo in enumerate(photos) if 0 < max(photo.size) <= LARGEST]
    if not tiles:
        return
    for axis in (0, 1):
        for a, b, shift in _neighbours([photos[index] for index in tiles], axis):
            yield PhotoPair(tiles[a], tiles[b], shift)
    sizes = Counter(photos[index].size for index in tiles)
    for size in sorted(sizes, key=lambda size: (-sizes[size], size))[:SIZES]:
        scales = {index: _scale(size, photo.size) for index, photo in enumerate(photos)}
        yield from _crops(photos, [index for index, photo in enumerate(photos) if photo.size == size], scales)
    yield from _crops(photos, tiles, dict.fromkeys(range(len(photos)), ZOOMS))


def _scale(tile: tuple[int, int], photo: tuple[int, int]) -> list[Scale]:
    """Return how much of a photo a tile takes, if it can be one of the photo's and be seen in its thumbnail."""
    x, y = tile[0] / max(1, photo[0]), tile[1] / max(1, photo[1])
    return [(x, y)] if max(x, y) <= 1 and _LEAST_SIDE / THUMBNAIL <= min(x, y) < 0.85 else []


def _neighbours(tiles: Sequence[Features], axis: int) -> Iterator[tuple[int, int, float]]:
    """Yield each tile, the one to its right or, along axis 1, below it, and how far the view moves between them."""
    owners = np.arange(len(tiles))

    def fit(a: int, b: int) -> bool:
        return abs(tiles[a].size[1 - axis] / tiles[b].size[1 - axis] - 1) < 0.02

    starts, ends = (np.array([tile.borders[side] for tile in tiles]) for side in (axis, axis + 2))
    matches = nearest(Patches(starts, owners), Patches(ends, owners), 2)
    runner_up = {b: distance for b, _, distance in sorted(matches, key=lambda match: match[2])}
    # The more edges there are to choose from, the better the best one fits by chance.
    needed = SEAM_Z_SCORE + 0.35 * math.log(max(1, min(len(tiles), WINDOW) / _FEW))
    for b, a, distance in matches:
        distinct = distance <= _DISTINCT * min(runner_up[b], starts[b].var())
        if fit(a, b) and _continues(ends[a], starts[b], DISTINCT_Z_SCORE if distinct else needed):
            yield a, b, 0.0

    pictures = [tile.thumbnail.T if axis else tile.thumbnail for tile in tiles]
    shrunk = [shrink(picture, (THUMBNAIL, THUMBNAIL // 3)).T for picture in pictures]
    columns = np.array([picture[_FIRST_COLUMN:_LAST_COLUMN] for picture in shrunk])
    entries = Patches(np.concatenate(columns), owners.repeat(columns.shape[1]))
    for b, entry, _ in nearest(Patches(np.array([picture[0] for picture in shrunk]), owners), entries, 1):
        a, x = divmod(entry, columns.shape[1])
        x += _FIRST_COLUMN
        scale = tiles[b].size[axis] / tiles[a].size[axis]
        if fit(a, b) and 0.2 < scale < 5:
            strip = cv2.resize(pictures[b], None, fx=scale, fy=1)[:, : min(_STRIP, THUMBNAIL - x - 1)]
            # Aligning costs ten times as much as this first test, which most unrelated tiles fail.
            roughly = detail_correlation(strip, pictures[a][:, x : x + strip.shape[1]], _ROUGH_CORRELATION)[0]
            if roughly >= _ROUGH_CORRELATION and _lies_at(strip, pictures[a], x, 0):
                yield a, b, round(x / THUMBNAIL, 3)


def _continues(end: Pixels, start: Pixels, z_score: float) -> bool:
    """Tell whether one tile's last line of pixels continues in another's first, with at least this z-score."""
    same_grey = abs(end.mean() - start.mean()) <= 2 * _SAME_GREY
    # No smaller correlation reaches that z-score, even if every pixel counts.
    least = math.tanh(z_score / math.sqrt(len(end)))
    return bool(same_grey and detail_correlation(end[None], start[None], least)[1] >= z_score)


def _crops(photos: Sequence[Features], pieces: list[int], scales: Mapping[int, Sequence[Scale]]) -> Iterator[PhotoPair]:
    """Yield each of `pieces` with a photo that holds it. `scales` are the sizes to try, relative to each photo."""
    searched = [(index, scale) for index, own in scales.items() for scale in own]
    if not searched:
        return
    windows = [_windows(photos[index].thumbnail, scale) for index, scale in searched]
    counts = [len(own) * own.shape[1] for own in windows]
    firsts = np.cumsum(counts) - counts
    owners = np.repeat([index for index, _ in searched], counts)
    entries = Patches(np.concatenate([own.reshape(-1, _CELLS**2) for own in windows]), owners)
    small = [shrink(photos[index].thumbnail, (_CELLS, _CELLS)) for index in pieces]
    for row, entry, distance in nearest(Patches(np.reshape(small, (len(pieces), -1)), np.array(pieces)), entries, 1):
        if distance > _NEAR * small[row].var() + _SAME_GREY:
            continue
        at = int(np.searchsorted(firsts, entry, "right")) - 1
        (whole, scale), (rows, columns) = searched[at], windows[at].shape[:2]
        y, x = divmod(int(entry - firsts[at]), columns)
        patch = shrink(photos[pieces[row]].thumbnail, [round(THUMBNAIL * part) for part in scale])
        position = THUMBNAIL * np.array([x, y]) / (np.array([columns, rows]) + 2 * _CELLS - 1)
        if _lies_at(patch, photos[whole].thumbnail, *position):
            yield PhotoPair(whole, pieces[row])


def _windows(thumbnail: Pixels, scale: Scale) -> Pixels:
    """Return the coarse cells of each part of a picture that is `scale` times its size, in steps of half a cell."""
    fine = shrink(thumbnail, [round(2 * _CELLS / part) for part in scale])
    cells = np.asarray(cv2.blur(fine, (2, 2))[1:, 1:], np.uint8)
    return sliding_window_view(cells, (2 * _CELLS - 1, 2 * _CELLS - 1))[..., ::2, ::2]


def _lies_at(patch: cv2.typing.MatLike, picture: cv2.typing.MatLike, x: float, y: float) -> bool:
    """Tell whether `patch` is the part of `picture` that begins near (x, y), at about its scale."""
    if min(patch.shape) < 3:
        return False
    ours, theirs = (cv2.GaussianBlur(each.astype(np.float32), (3, 3), 0.6) for each in (patch, picture))
    matrix = np.array([[1, 0, x], [0, 1, y]], np.float32)
    try:
        cv2.findTransformECC(ours, theirs, matrix, cv2.MOTION_AFFINE, _ECC_CRITERIA, np.ones(theirs.shape, np.uint8), 1)
    except cv2.error:
        return False  # OpenCV raises where it finds no alignment.
    # Sheared or stretched, any two cables against the sky would fit any other two.
    (across, shear), (tilt, down) = matrix[:, :2]
    if max(abs(shear), abs(tilt), abs(across - down)) * min(ours.shape) > _SLACK or abs(down - 1) > 0.15:
        return False
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(theirs, matrix, ours.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
    correlation, z_score = detail_correlation(ours, warped)
    same_grey = abs(float((ours - warped).mean())) <= _SAME_GREY
    return same_grey and correlation >= PATCH_CORRELATION and z_score >= PATCH_Z_SCORE
