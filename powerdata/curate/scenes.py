"""Find the photos that show the same ground."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Struct

from powerdata.curate.scenes_features import VERSION, describe

__all__ = ["VERSION", "Overlap", "describe", "find_overlaps"]

Mapper = Callable[[Callable[[Any], Any], list[Any], str], Iterable[Any]]


class Overlap(Struct, frozen=True, order=True):
    """Two photos, by digest, that show the same ground."""

    a: str
    b: str
    inliers: int
    shift: float = 0.3
    """How far the view moved between them, in frames."""


def find_overlaps(features: Mapping[str, bytes], mapper: Mapper) -> list[Overlap]:
    """Return the overlapping pairs among photos, given their features by digest."""
    return []
