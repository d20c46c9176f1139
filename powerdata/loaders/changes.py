"""How the examples of a training list are changed, and how often in each way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from random import Random
from typing import Self

from powerdata.formats.coco_types import Coco
from powerdata.shots import Floats, Size
from powerdata.store.dataset import Dataset
from powerdata.transforms.augment import Ranges, build_ranges, random_copy, random_mosaic, random_placement
from powerdata.transforms.options import Augmenting
from powerdata.transforms.sample import Placement, Sample


@dataclass(frozen=True)
class Changes:
    """A draw is a rotated copy or a Mosaic, as a build with `options` makes it, or is changed by `ranges` alone."""

    ranges: Ranges
    """How one image is zoomed, recoloured and put in the frame."""
    copies: float = 0
    mosaics: float = 0
    """This and `copies` are shares of the draws."""
    options: Augmenting = field(default_factory=Augmenting)
    has_lines: bool = False
    fill: int = 0
    """The grey level where no photo reaches."""
    fresh: bool = True
    """Draw from the shots around the unaugmented images. Otherwise each image of the list stands alone."""
    shrink: int = 1
    """The most that the images of a large photo are shrunk by, before any other change."""

    @classmethod
    def as_listed(cls, dataset: Dataset, coco: Coco, ranges: Ranges, fill: int, weight: float = 1) -> Self:
        """Return changes that draw copies and Mosaics afresh, `weight` times as often as a list has stored ones."""
        options = dataset.recipe.augmenting or Augmenting()
        stored = sum(image.augmented for image in coco.images) / max(len(coco.images), 1)
        each = weight * stored / max(options.copies + options.mosaic, 1)
        return cls(ranges, each * options.copies, each * options.mosaic, options, bool(dataset.line_classes), fill)

    def sample(
        self,
        base: Placement,
        size: Size,
        random: Random,
        partners: Callable[[], Sequence[Placement]],
        aims: Floats | None = None,
    ) -> Sample:
        """Return a random sample of an unaugmented image. `partners` gives the three others of a Mosaic."""
        choice = random.random()
        if choice < self.mosaics:
            sample = random_mosaic("", [base, *partners()], size, self._built, self.options, random)
        elif choice < self.mosaics + self.copies:
            sample = random_copy("", base, size, self._turned, self.options, random, aims)
        else:
            sample = Sample("", size, (random_placement(base, size, self.ranges, random, aims),))
        return replace(sample, fill=self.fill)

    @cached_property
    def _built(self) -> Ranges:
        return build_ranges(self.options, self.has_lines)

    @cached_property
    def _turned(self) -> Ranges:
        return replace(self.ranges, rotate=self._built.rotate, flip=self._built.flip, warp=self._built.warp, sharp=0)
