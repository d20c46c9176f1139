"""Which image goes in which list, and tables as files."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

from powerdata.shots import Category, digest_of, hash_fraction
from powerdata.splitting.types import SPLITS, Assignment
from powerdata.store.recipe import Recipe
from powerdata.store.state import Image, Listed, sorted_images
from powerdata.transforms.options import Tiling

T = TypeVar("T", Image, Listed)


def subset_names(recipe: Recipe) -> list[str]:
    """Return the names of a dataset's lists: "all", the splits, then the folds."""
    if not recipe.splitting:
        return ["all"]
    folds = [f"fold{fold}_{side}" for fold in range(1, recipe.splitting.folds + 1) for side in SPLITS[:2]]
    return ["all", *SPLITS, *folds]


def subset_shots(name: str, assignments: Mapping[str, Assignment]) -> set[str]:
    """Return the shots that a list other than "all" may show."""
    if name in SPLITS:
        return {shot for shot, assignment in assignments.items() if assignment.split == name}
    fold, _, side = name.removeprefix("fold").partition("_")
    return {shot for shot, own in assignments.items() if own.is_in_fold(int(fold), side)}


class Subsets:
    """The images of a dataset, in the order of its lists, and the positions of each list's `members` among them."""

    def __init__(
        self,
        jobs: Mapping[str, list[Image]],
        classes: Sequence[Category],
        assignments: Mapping[str, Assignment],
        recipe: Recipe,
    ) -> None:
        self.jobs, self.classes, self.assignments = jobs, classes, assignments
        self.images = sorted_images(jobs)
        self._thinned: set[str] = set()
        for _, own in groupby((image for image in self.images if image.window), attrgetter("job")):
            if len(kept := training_images(images := list(own), recipe)) < len(images):
                self._thinned |= {image.name for image in images} - {image.name for image in kept}
        self.members = {name: self._members(name) for name in subset_names(recipe)}
        self.contents = digest_of(sorted(jobs), [image.version for image in self.images], classes)
        """A digest of all the images and their annotations."""
        self.fingerprint = digest_of(self.contents, [self.members.get(name) for name in SPLITS])[:16]

    def _members(self, name: str) -> list[int]:
        """Return the positions of a list's images."""
        if name == "all":
            return list(range(len(self.images)))
        shots = subset_shots(name, self.assignments)
        if name.endswith("train"):
            return [
                i for i, im in enumerate(self.images) if shots.issuperset(im.shots) and im.name not in self._thinned
            ]
        return [i for i, image in enumerate(self.images) if image.window and image.shots[0] in shots]


def shots_table(rows: Iterable[Sequence[object]]) -> bytes:
    """Return shots.csv."""
    return spreadsheet(["shot", "path", "group", "split", "fold", "status", "reason"], rows)


def spreadsheet(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Return a CSV file. The BOM makes Excel read UTF-8, and an apostrophe keeps it from running text as a formula."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([f"'{cell}" if str(cell).lstrip()[:1] in tuple("=+-@") else cell for cell in row] for row in rows)
    return text.getvalue().encode("utf-8-sig")


def training_images(images: Sequence[T], recipe: Recipe) -> list[T]:
    """Return those of a shot's unaugmented images that a training list takes. Each shot keeps one at least."""
    share = recipe.framing.keep_empty if isinstance(recipe.framing, Tiling) else 1
    if share == 1:
        return list(images)
    kept = [image for image in images if image.labels or hash_fraction(image.name) < share]
    return kept or [min(images, key=lambda image: hash_fraction(image.name))]
