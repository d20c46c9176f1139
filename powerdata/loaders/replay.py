"""Generated crops in every batch, so that a model which learns from few clips keeps what the starter knew."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from powerdata.loaders.masks import LineDataset
from powerdata.shots import Pixels
from powerdata.synthetic.crops.cables import crop_of, ground_for
from powerdata.synthetic.crops.ground import Ground

_ONE_IN = 4
_LARGEST = 512
"""The painter knows no larger scene. In a larger example, the rest counts in no loss."""
_GROUNDS = 400
"""Ground takes longest to paint, so this many pieces are kept. Each draw strings new cables over one."""


class WithGenerated:
    """The examples of a line model, in whose batches a generated crop takes the place of every fourth."""

    def __init__(self, real: LineDataset) -> None:
        self.real = real
        self._grounds: dict[int, tuple[Pixels, float]] = {}

    def __len__(self) -> int:
        return len(self.real)

    def batch(self, indices: Sequence[int], random: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Return what `LineDataset.batch` does."""
        count = min(int(len(indices) / _ONE_IN + random.random()), len(indices) - 1)
        pixels, targets, valid_masks = self.real.batch(indices[count:], random)
        room = [layer.new_zeros(count, *layer.shape[1:]) for layer in (pixels, targets, valid_masks)]
        side = min(pixels.shape[1], _LARGEST)
        for number in range(count):
            under = self._ground(side, int(random.integers(_GROUNDS)))
            picture, mask = crop_of(random, under, side)
            room[0][number, :side, :side] = torch.from_numpy(picture)
            room[1][number, 0, :side, :side] = torch.from_numpy(mask > 127)
            room[2][number, 0, :side, :side] = 1
        return torch.cat([room[0], pixels]), torch.cat([room[1], targets]), torch.cat([room[2], valid_masks])

    def _ground(self, side: int, number: int) -> Ground:
        if number not in self._grounds:
            canvas, bearing = ground_for(np.random.default_rng(number), side)
            self._grounds[number] = canvas.clip(0, 255).astype(np.uint8), bearing
        levels, bearing = self._grounds[number]
        return Ground(levels.astype(np.float32), bearing)
