"""What a training from the starter takes from its labels: the scale to work at, and whether they are cables."""

import cv2
import numpy as np
import shapely

from powerdata.cables.line_map import LineMap
from powerdata.cables.starter import shrink_factor, shrunk_size
from powerdata.scoring.compare import line_mask_of
from powerdata.scoring.drawing import draw_whole
from powerdata.shots import Shot
from powerdata.store.dataset import Dataset
from powerdata.transforms.sample import working_size

_THINNEST = 1.5
"""The width in pixels that nine tenths of the labelled length must keep when a photo is shrunk."""
_TRIED = 12
_KEPT = 0.9
"""The share of the labels that must trace as cables."""


def most_shrink(dataset: Dataset, shots: list[Shot]) -> int:
    """Return the greatest factor by which the large photos among these can be shrunk with their lines resolved."""
    sizes = [working_size(shot.photo.width, shot.photo.height, dataset.recipe.framing) for shot in shots]
    wanted = [shrink_factor(*size) for size in sizes]
    widths, lengths = [], []
    for shot, size, factor in zip(shots, sizes, wanted, strict=True):
        if factor > 1:
            lines = _lines(dataset, shot)
            scale = (size[0] * size[1] / shot.photo.width / shot.photo.height) ** 0.5
            lengths += (shapely.length(lines) / 2).tolist()
            widths += (2 * scale * shapely.area(lines) / shapely.length(lines)).tolist()
    if not widths:
        return 1
    thin = np.quantile(widths, 0.1, weights=lengths, method="inverted_cdf")
    return int(np.clip(thin // _THINNEST, 1, max(wanted)))


def are_cables(dataset: Dataset, shots: list[Shot], shrink: int) -> bool:
    """Would the labels of these shots be nearly whole, if they were a prediction of which only cables are kept?

    Cracks, short wires and ropes in loops would not be.
    """
    labelled = [shot for shot in shots if _lines(dataset, shot)]
    kept, drawn = 0, 0
    for shot in labelled[:: len(labelled) // (_TRIED + 1) + 1]:
        size = shrunk_size(*working_size(shot.photo.width, shot.photo.height, dataset.recipe.framing), shrink)
        mask = line_mask_of(draw_whole(shot, size), dataset.line_classes, size)
        kept += cv2.countNonZero(LineMap(mask.astype(np.float32), only_cables=True).mask(size) & mask)
        drawn += cv2.countNonZero(mask)
    return kept >= _KEPT * drawn > 0


def _lines(dataset: Dataset, shot: Shot) -> list[shapely.Geometry]:
    lines = (
        shapely.from_wkb(each.wkb) for each in shot.shapes if each.label in dataset.line_classes and not each.crowd
    )
    return [line for line in lines if line.area]
