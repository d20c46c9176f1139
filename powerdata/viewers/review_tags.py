"""Keeps the tags in the App and the verdicts in the dataset equal."""

import threading
from collections.abc import Mapping
from typing import Any, Literal

from powerdata.curate.verdicts import Verdict, in_force, read_verdicts, write_verdicts
from powerdata.pipeline.dataset import Dataset
from powerdata.progress import notify

Tag = Literal["reject", "relabel"]
TAGS: tuple[Tag, ...] = ("reject", "relabel")

_POLYGON_TAGS = "polygons.polylines.tags"


class TagKeeper:
    """Stores what changed in the App since the last `sync`, so that verdicts written by others meanwhile are kept.

    `samples` is the MongoDB collection; FiftyOne's own handle is reloaded by the App's threads at any time.
    `shot_of` maps a sample's `_id` to its shot, and has no entry for a Mosaic.
    """

    def __init__(self, dataset: Dataset, samples: Any, shot_of: Mapping[Any, str]) -> None:
        self.dataset, self.samples, self.shot_of = dataset, samples, shot_of
        self.samples_of: dict[str, list[Any]] = {}
        for sample, shot in shot_of.items():
            self.samples_of.setdefault(shot, []).append(sample)
        self.shown: dict[Tag, set[str]] = {tag: set() for tag in TAGS}
        self.told: set[str] = set()
        self.lock = threading.Lock()
        samples.create_index("tags")
        samples.create_index(_POLYGON_TAGS)

    def sync(self) -> None:
        with self.lock:
            self._lift_polygon_tags()
            for tag in TAGS:
                self._sync(tag)
            for other in self.samples.distinct("tags"):
                if other and other not in TAGS:
                    self._tell(f"The tag {other!r} will not be kept: only `reject` and `relabel` are.")

    def _sync(self, tag: Tag) -> None:
        tagged = {found["_id"] for found in self.samples.find({"tags": tag}, ["_id"])}
        if mosaics := tagged - self.shot_of.keys():
            self._edit(list(mosaics), "$pull", tag)
            self._tell("A Mosaic shows several shots, so it takes no tag. Tag a tile of the shot that you mean.")
        given = {self.shot_of[sample] for sample in tagged - mosaics} - self.shown[tag]
        missing = [sample for shot in self.shown[tag] for sample in self.samples_of[shot] if sample not in tagged]
        # A sample that was deleted in the App has lost its tag too, but nobody took the verdict back.
        untagged = self.samples.find({"_id": {"$in": missing}, "tags": {"$ne": tag}}, ["_id"]) if missing else []
        taken = {self.shot_of[found["_id"]] for found in untagged}
        standing = self._store(tag, given, taken)
        for shots, operator in (
            ((standing - self.shown[tag]) | (standing & taken), "$addToSet"),
            ((self.shown[tag] | given) - standing, "$pull"),
        ):
            self._edit([sample for shot in shots for sample in self.samples_of[shot]], operator, tag)
        self.shown[tag] = standing

    def _store(self, tag: Tag, given: set[str], taken: set[str]) -> set[str]:
        """Apply the changes to the file as it is now, and return the shots that then have this verdict."""
        root, shots = self.dataset.root, self.dataset.shots
        verdicts = read_verdicts(root)
        if given or taken:
            standing = in_force(verdicts, list(shots.values()))
            withdrawn = {verdict for shot in taken for verdict in standing.get(shot, []) if verdict.kind == tag}
            verdicts = [verdict for verdict in verdicts if verdict not in withdrawn]
            verdicts += [Verdict(shots[shot].photo.digest, tag, shot, shots[shot].labels) for shot in given]
            write_verdicts(root, verdicts)
        return set(in_force([verdict for verdict in verdicts if verdict.kind == tag], list(shots.values())))

    def _lift_polygon_tags(self) -> None:
        """A tag on one polygon says that the shot's labels are wrong."""
        either = {"$in": list(TAGS)}
        change = {"$addToSet": {"tags": "relabel"}, "$pull": {"polygons.polylines.$[].tags": either}}
        if self.samples.update_many({_POLYGON_TAGS: either}, change).matched_count:
            self._tell("A tag on a polygon marks its whole shot `relabel`.")

    def _edit(self, samples: list[Any], operator: str, tag: Tag) -> None:
        if samples:
            # The App cannot be told to show tags on its pictures from the start, but it can show a field.
            self.samples.update_many({"_id": {"$in": samples}}, {operator: {"tags": tag, "verdict": tag}})

    def _tell(self, text: str) -> None:
        if text not in self.told:
            self.told.add(text)
            notify(text)
