"""The pipeline that every shaping command runs: read, curate, split, plan and render, ready to commit."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path

from msgspec import structs

from powerdata.errors import BadInput, Finding, PowerdataError
from powerdata.files import as_text
from powerdata.parallel import Workers
from powerdata.pipeline.adoption import Adoption
from powerdata.pipeline.jobs import JobInput, RenderJob
from powerdata.pipeline.missing_sources import (
    require_sources,
    reuse_cached_images,
)
from powerdata.pipeline.render_cache import RenderCache
from powerdata.pipeline.schedule import augmenting_jobs, base_job
from powerdata.pipeline.selection import options_in_force, select
from powerdata.shots import Shot, digest_of
from powerdata.similarity.overlaps import find_overlaps
from powerdata.sources.cache import CacheContents, ReadCache
from powerdata.sources.classes import Classes
from powerdata.sources.options import Reading, with_folders
from powerdata.sources.source import Source, earlier_build, merge_shots
from powerdata.sources.strokes import classify_and_fit
from powerdata.sources.sync import sync_sources
from powerdata.splitting.assign import assign_splits
from powerdata.splitting.demands import require_same_test
from powerdata.splitting.options import Splitting
from powerdata.splitting.records import following_left_out
from powerdata.splitting.types import SplitState
from powerdata.store import state
from powerdata.store.dataset import Dataset
from powerdata.store.features import (
    features_from_dataset,
    features_from_files,
    features_put_off,
    load_features,
    overlaps_hash,
    signatures_of,
    without_features,
)
from powerdata.store.filenames import file_stems
from powerdata.store.left_out import status_from_verdicts
from powerdata.store.recipe import Recipe
from powerdata.store.releases.lockfile import is_foreign, lock_bytes
from powerdata.store.spool import Shelf
from powerdata.store.state import Catalog, Manifest, Status
from powerdata.store.transaction import Commit
from powerdata.store.verdicts import Verdict, in_force


class BuildRun:
    """One command's work on the locked dataset `root`, starting from the state of `parent`, which is often itself."""

    def __init__(
        self, root: Path, parent: Path, stored: Manifest, recipe: Recipe, verdicts: list[Verdict], workers: Workers
    ) -> None:
        self.root, self.parent, self.verdicts, self.workers = root, parent, verdicts, workers
        self.stored = stored
        self.recipe = self.old_recipe = self.asked = recipe
        self.old = state.load(parent, state.CATALOG, Catalog) or Catalog()
        self.new = structs.replace(self.old)
        self.old_lock = lock_bytes(parent)
        foreign = is_foreign(self.old_lock, self.old.lock_digest)
        self.adoption = Adoption(self.old_lock, parent, self.old) if foreign else None
        self.read_cache = ReadCache(workers.map, state.load(parent, state.READ_CACHE, CacheContents))
        self.commit = Commit(root)
        self.renders = RenderCache(self.commit, parent, workers)

    def __call__(
        self,
        sources: Mapping[str, Source | None],
        named: list[str],
        reading: Reading,
        edit: Callable[[Recipe, Classes], Recipe],
        reshuffle: bool,
    ) -> list[str]:
        """Work the dataset out from its stored `sources` and the newly `named` ones, and return the keys of its jobs.

        `edit` makes the new recipe from the old. It waits for the classes, because defaults depend on them.
        """
        while True:
            self._read(sources, named, reading)
            self.asked = edit(structs.replace(self.old_recipe, reading=self._in_use(reading)), self.new.classes)
            self._curate()
            if self._describe():
                break
        self._split(reshuffle)
        return self._render()

    @cached_property
    def old_shots(self) -> list[Shot]:
        """The shots as the last build read them."""
        return merge_shots(self.old.sources, self.old.source_names)

    @cached_property
    def old_split(self) -> SplitState | None:
        """The split that this build goes on from."""
        if self.adoption:
            return self.adoption.split_state(self.old_recipe.splitting)
        return self.old.split_state and self.old.split_state.with_named_sources(self.old.source_names)

    def _read(self, sources: Mapping[str, Source | None], named: list[str], reading: Reading) -> None:
        new = self.new
        self.source_set = sync_sources(sources, named, reading, self.read_cache, new.damaged)
        findings = self.source_set.findings(reading)
        if errors := [finding for finding in findings if finding.severity == "error"]:
            raise BadInput(errors)
        new.sources, new.source_names = self.source_set.sources, self.source_set.names
        earlier = earlier_build(self.old.sources, self.old.classes, self.old_recipe.reading)
        if self.adoption:
            earlier = self.adoption.classes(self.source_set, self.old_recipe.reading)
        new.classes, self.read_findings = classify_and_fit(self.source_set, reading, self.read_cache, earlier)
        if self.adoption:
            self.adoption.restore_labels(self.source_set, new.classes)
        self.read_findings += findings
        self.shots = new.classified_shots(self.source_set.shots)

    def _in_use(self, reading: Reading) -> Reading:
        """Return the reading options as they are to be stored, or raise if a missing source cannot take them."""
        if self.source_set.gone and reading.line_width != self.old_recipe.reading.line_width:
            cause = "this source is missing, so its lines cannot be read at another width."
            raise PowerdataError(f"{as_text(min(self.source_set.gone))}: {cause}\nPut it back. Nothing was changed.")
        return with_folders(reading, lambda own: {k: v for k, v in own.items() if k in self.source_set.paths})

    def _curate(self) -> None:
        """Decide which shots are in, and plan their unaugmented images."""
        known = self.old_recipe.splitting or Splitting()
        records = self.old_split.records if self.old_split else []
        self.selection = select(self.shots, self.source_set, self.asked.splitting, known, records)
        self.recipe = structs.replace(self.asked, splitting=self.selection.options)
        self.new.findings = self.selection.findings(self.read_findings)
        status: dict[str, Status] = dict.fromkeys(self.shots, "ok")
        status |= dict.fromkeys(self.selection.unlisted, "unlisted")
        self.verdicts_in_force = in_force(self.verdicts, list(self.shots.values()))
        status |= status_from_verdicts(self.verdicts_in_force)
        self.new.status, stems, lines = status, file_stems(self.shots), self.new.classes.lines
        self.base_jobs = {
            name: base_job(JobInput(shot, stems[name], self.source_set.file_of(shot)), self.recipe, lines)
            for name, shot in self.shots.items()
        }
        self.active_jobs = {name: job for name, job in self.base_jobs.items() if status[name] == "ok"}
        if not self.active_jobs:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in Counter(status.values()).items())
            raise PowerdataError(
                f"No shot would be left in the dataset ({reasons or 'no source'}). Nothing was changed."
            )

    def _describe(self) -> bool:
        """Describe new photos, and recognise those that were only saved again. False if one is damaged."""
        before = [] if self.adoption else self.old_shots
        was, now = ({shot.photo.digest for shot in shots} for shots in (before, self.shots.values()))
        succession = self.old.succession
        if was != now or self.old.overlaps_hash != self._comparison():
            # Whether a photo has come back, or was only saved again, is told by its features.
            none_gone = was <= now and not succession.gone and not self.adoption
            if not self._get_features(can_wait=none_gone and self._only_copies()):
                return False
            if self.adoption:
                succession, was = self.adoption.succession(now, self.features), now & self.adoption.by_photo.keys()
            succession = succession.after(before, self.source_set.shots, signatures_of(self.features.only(was ^ now)))
        self.new.succession = succession.with_foreign_verdicts(self.verdicts, self.source_set.shots)
        if self.new.succession.formerly != self.old.succession.formerly:
            self.shots = self.new.classified_shots(self.source_set.shots)
            self._curate()
        return True

    def _only_copies(self) -> bool:
        """Is the dataset unsplit, with every shot in it whole?"""
        return not (self.recipe.splitting or self.recipe.framing) and len(self.active_jobs) == len(self.shots)

    def _get_features(self, can_wait: bool) -> bool:
        """A shot that is in is described as its images are written, to decode it once. False if one is damaged."""
        features = self.features
        if not can_wait:
            features.update(features_put_off(self.parent, features, self.workers))
        due = (shot for shot in self.shots.values() if not (can_wait and features.get(shot.photo.digest) == b""))
        wanted = without_features(due, features)
        files = {shot: file for shot in wanted if (file := self.source_set.file_of(shot))}
        jobs = [self.active_jobs[shot.id] for shot in files if shot.id in self.active_jobs]
        jobs = [structs.replace(job, features_can_wait=can_wait) for job in jobs]
        ratio = (self.recipe.splitting or Splitting()).ratio
        problems = self._render_base(jobs, ratio[0] / sum(ratio), features)
        self.new.damaged = self.new.damaged | {job.inputs[0].shot.photo.digest: problem for job, problem in problems}
        # These are the shots that are left out, and those whose images an interrupted `convert` wrote.
        rest = {shot: file for shot, file in files.items() if not (can_wait or features.get(shot.photo.digest))}
        features.update(features_from_files(rest, self.recipe.reading.encoding, self.workers))
        if sourceless := [shot for shot in wanted if shot not in files]:
            dataset = Dataset(self.parent, self.stored, self.old)
            features.update(features_from_dataset(dataset, sourceless))
        return not problems

    @cached_property
    def features(self) -> Shelf[bytes]:
        """The features of each photo by its digest. They are large, so only a build that needs them loads them."""
        features = Shelf(bytes, self.commit.spool())
        features.update(load_features(self.parent))
        return features

    @property
    def photos(self) -> set[str]:
        return {self.shots[name].photo.digest for name in self.active_jobs}

    def _comparison(self) -> str:
        compared = overlaps_hash(self.photos, self.recipe.splitting is not None)
        # It changes when the copies go, so that features which were put off are made while they are still there.
        return digest_of(compared) if self._only_copies() else compared

    def _split(self, reshuffle: bool) -> None:
        """Assign the shots that are in to splits and folds, and leave out any that would leak."""
        new, splitting = self.new, self.recipe.splitting
        if new.overlaps_hash != self._comparison():
            new.overlaps_hash = self._comparison()
            new.overlaps = find_overlaps(self.features.only(self.photos), self.workers.map) if splitting else []
        if not splitting:
            # A checkout may have taken the split out of the recipe.
            new.split_state = self.old_split and structs.replace(self.old_split, assignments={}, rule="", findings=[])
            return
        active = {name: self.shots[name] for name in self.active_jobs}
        options, stored = options_in_force(splitting, self.old_recipe.splitting), self.old_split
        split = assign_splits(
            list(active.values()), options, new.overlaps, stored, reshuffle, self.selection.train_only
        )
        if splitting.freeze and self.old_recipe.splitting and self.old_recipe.splitting.freeze:
            require_same_test(stored, split, active)
        for name, assignment in split.assignments.items():
            if assignment.split is None:
                new.status[name] = "held out"
                del self.active_jobs[name]
        left_out = [shot for name, shot in self.shots.items() if name not in self.active_jobs]
        split.records = following_left_out(split.records, left_out)
        new.split_state, new.findings = split, new.findings + split.findings

    def _render(self) -> list[str]:
        """Render the images that do not exist yet, and return the keys of all the dataset's jobs."""
        renders = self.renders
        training = {
            name: job
            for name, job in self.active_jobs.items()
            if self.new.assignments and self.new.assignments[name].split == "train"
        }
        missing = renders.missing(list(self.active_jobs.values()))
        share = sum(job.inputs[0].shot.id in training for job in missing) / max(len(missing), 1)
        for job, problem in self._render_base(missing, share):
            raise PowerdataError(str(Finding(as_text(job.inputs[0].file), *problem)))

        jobs = list(augmenting_jobs(training, renders.images, self.new.assignments, self.recipe))
        missing = renders.missing(jobs)
        self.missing_source_jobs = [job for job in missing if not job.has_sources]
        replaced = reuse_cached_images(self.missing_source_jobs, self.old_recipe.augmenting, training, renders)
        missing = [job for job in missing if job.key not in replaced]
        require_sources(missing, self.source_set.paths)
        # The largest first, so that no worker is left with a long job at the end.
        renders.render(sorted(missing, key=lambda job: -len(job.inputs)), "Augmenting")
        return [replaced.get(job.key, job.key) for job in (*self.active_jobs.values(), *jobs)]

    def _render_base(
        self, jobs: list[RenderJob], training_share: float, features: Shelf[bytes] | None = None
    ) -> list[tuple[RenderJob, tuple[str, str, str]]]:
        require_sources(jobs, self.source_set.paths)
        options = self.recipe.augmenting
        growth = training_share * (options.copies + options.mosaic) if options else 0
        return self.renders.render(jobs, "Writing images", growth, features)
