"""Gives each image its COCO id. An image keeps it from build to build, as stored detections count on it.

The ids are kept by image name. Those of a shot that has gone wait under `DIGEST/NAME`, with the digest of its photo.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count

import msgspec

from powerdata.shots import Shot
from powerdata.store.filenames import file_stems
from powerdata.store.recipe import Recipe
from powerdata.store.state import Listed
from powerdata.transforms.options import Tiling
from powerdata.transforms.sample import Framing

_TILE_ENDING = re.compile(r"_\d+_\d+(~\w+)?\.\w+$")
_ENDING = re.compile(r"(~\w+)?\.\w+$")


def assign_ids(images: Sequence[Listed], ids: Mapping[str, int], undrawn: Iterable[str] = ()) -> dict[str, int]:
    """Return `ids`, the COCO ids by image name, with further ones for those of the `sorted_images` that have none.

    `undrawn` names augmented images that wait for their sources, and get the ids that they would have had.
    """
    augmented = sorted(chain((image.name for image in images if not image.window), undrawn))
    assigned, free = dict(ids), count(max(ids.values(), default=0) + 1)
    for name in chain((image.name for image in images if image.window), augmented):
        if name not in assigned:
            assigned[name] = next(free)
    return assigned


def ids_after_edit(ids: Mapping[str, int], old: Recipe, new: Recipe) -> dict[str, int]:
    """Return the ids that outlast an edit of the recipe: those of the images that the edit does not touch.

    Numbering the others afresh makes a dataset the same in whatever order its commands came.
    """
    if _without(old.framing, keep_empty=1.0) != _without(new.framing, keep_empty=1.0):
        return {}
    harmless = {"folds": 0, "keep_split": False, "train_only": (), "freeze": False}
    augmented = [(r.framing, r.augmenting, _without(r.splitting, **harmless)) for r in (old, new)]
    return dict(ids) if augmented[0] == augmented[1] else {name: n for name, n in ids.items() if "~" not in name}


def ids_after_renaming(
    ids: dict[str, int], before: list[Shot], now: list[Shot], recipe: Recipe, stems: Mapping[str, str] | None = None
) -> dict[str, int]:
    """Return the ids under the names that their images have, once the shots `before` have become those of `now`.

    An id follows its photo to a new name, and never passes to another photo that takes the name. `stems` are those
    that the shots `before` had, where they were not alone.
    """
    if {(shot.id, shot.photo.digest) for shot in before} == {(shot.id, shot.photo.digest) for shot in now}:
        return ids
    old, new = _by_stem(before, stems), _by_stem(now)
    staying = {stem for stem in old.keys() & new.keys() if old[stem].photo.digest in _digests(new[stem])}
    followed = {}
    waiting: dict[str, dict[str, dict[str, int]]] = {}
    for key, number in ids.items():
        photo, stem, rest = name_parts(key, recipe.framing)
        if not photo and (stem in staying or stem not in old):
            followed[key] = number
        else:
            waiting.setdefault(photo or old[stem].photo.digest, {}).setdefault(stem, {})[rest] = number
    for stem in sorted(new.keys() - staying):
        if own := next(filter(None, map(waiting.get, _digests(new[stem]))), None):
            followed |= {stem + rest: number for rest, number in own.pop(stem if stem in own else min(own)).items()}
    for photo, own in waiting.items():
        followed |= {f"{photo}/{stem}{rest}": number for stem in own for rest, number in own[stem].items()}
    return followed


def name_parts(key: str, framing: Framing) -> tuple[str, str, str]:
    """Return the photo that an id waits for, if any, and the stem and the ending of its image's name."""
    photo, _, name = key.rpartition("/")
    stem = (_TILE_ENDING if isinstance(framing, Tiling) else _ENDING).sub("", name)
    return photo, stem, name[len(stem) :]


def _by_stem(shots: list[Shot], stems: Mapping[str, str] | None = None) -> dict[str, Shot]:
    stems = stems or file_stems(shot.id for shot in shots)
    return {stems[shot.id]: shot for shot in shots}


def _digests(shot: Shot) -> tuple[str, ...]:
    return shot.photo.digest, *shot.formerly


def _without(part: msgspec.Struct | None, **defaults: object) -> msgspec.Struct | None:
    return part and msgspec.structs.replace(part, **{k: v for k, v in defaults.items() if hasattr(part, k)})
