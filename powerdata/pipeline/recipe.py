"""The recipe: every option that shapes a dataset. Each command edits one part of it."""

from collections.abc import Callable
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from powerdata.formats.options import Reading

Share = Annotated[float, Meta(ge=0, le=1)]
Side = Annotated[int, Meta(ge=32, le=16384)]
Count = Annotated[int, Meta(ge=0, le=1000)]
Seed = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Tiling(Struct, frozen=True, tag="tile", tag_field="kind"):
    size: Side = 512
    overlap: Annotated[int, Meta(ge=0)] = 0
    keep_empty: Share = 1.0

    def __post_init__(self) -> None:
        if self.overlap >= self.size:
            raise ValueError(f"an overlap of {self.overlap} px must be less than the tile size, {self.size}")


class Resizing(Struct, frozen=True, tag="resize", tag_field="kind"):
    size: Side = 512
    fit: Literal["stretch", "keep"] = "stretch"


class Augmenting(Struct, frozen=True):
    copies: Count = 1
    mosaic: Count = 1
    rotate: Annotated[float, Meta(ge=0, le=180)] | None = None
    """Degrees either way. None is 180 with a line class and 10 without."""
    brightness: Share = 0.2
    noise: bool = False
    blur: bool = False
    warp: bool = False
    min_visible: Share = 0.0
    seed: Seed = 0


class Lists(Struct, frozen=True):
    """A split given by the user. The entries are kept here so that the dataset travels without the files."""

    folder: str
    entries: dict[str, tuple[str, ...]]
    """The lines of train.txt, val.txt and test.txt, under "train", "val" and "test"."""


class Splitting(Struct, frozen=True):
    ratio: tuple[float, float, float] = (8.0, 1.0, 1.0)
    folds: Annotated[int, Meta(ge=0, le=100)] = 0
    """How many folds are written. With 0, five are dealt all the same."""
    group_by: str = "auto"
    lists: Lists | None = None
    seed: Seed = 0


class Recipe(Struct, frozen=True):
    reading: Reading = Reading()
    framing: Tiling | Resizing | None = None
    splitting: Splitting | None = None
    augmenting: Augmenting | None = None


def with_paths(recipe: Recipe, change: Callable[[str], str]) -> Recipe:
    """Return the recipe with its folders changed: they are relative in powerdata.json, and absolute in a run."""
    reading, splitting = recipe.reading, recipe.splitting
    reading = structs.replace(reading, images=dict(sorted((change(a), change(b)) for a, b in reading.images.items())))
    if splitting and splitting.lists:
        splitting = structs.replace(splitting, lists=Lists(change(splitting.lists.folder), splitting.lists.entries))
    return structs.replace(recipe, reading=reading, splitting=splitting)
