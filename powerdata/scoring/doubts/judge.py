"""Judges the line labels of one shot."""

from powerdata.metrics.line_errors import line_label_error
from powerdata.metrics.types import LabelError
from powerdata.shots import Pixels, Probabilities, Shot
from powerdata.store.dataset import Dataset


def judge_lines(
    dataset: Dataset, shot: Shot, pixels: Pixels, target: Pixels, valid_mask: Pixels, probabilities: Probabilities
) -> LabelError:
    """Return what looks wrong in a shot's line labels. The arrays are of its images, joined."""
    return line_label_error(probabilities, target, valid_mask, (shot.photo.width, shot.photo.height))
