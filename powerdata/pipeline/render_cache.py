"""Gets the images of jobs the cheapest way: as they stand, from an interrupted run or a parent, or by rendering."""

import shutil
from collections import Counter
from collections.abc import MutableMapping, Sequence
from functools import cached_property, partial
from pathlib import Path

from msgspec import DecodeError, Raw

from powerdata import limits
from powerdata.errors import PowerdataError
from powerdata.files import relative
from powerdata.parallel import Workers
from powerdata.pipeline.buffers import free_buffers
from powerdata.pipeline.jobs import (
    JobResult,
    RenderJob,
    copy_images,
    has_origins,
    is_current,
    resumable_results,
    run_job,
    write_receipt,
)
from powerdata.progress import notify, pluralise
from powerdata.store.spool import Shelf, Spool
from powerdata.store.state import IMAGES, KEPT, Image, Kept, files_of_images, load
from powerdata.store.transaction import WORK, Commit
from powerdata.transforms.sample import image_count, image_size

_BLOCK_BYTES = 4096


class RenderCache:
    """The images of one build by job key, gathered into `commit` from the dataset `parent` or from the workers."""

    def __init__(self, commit: Commit, parent: Path, workers: Workers) -> None:
        self.commit, self.parent, self.workers = commit, parent, workers
        spool = commit.spool()
        self.own = _stored(commit.root, spool)
        listed = self.own if parent == commit.root else _stored(parent, spool)
        self.own_kept = load(commit.root, KEPT, Kept) or Kept()
        kept = self.own_kept if parent == commit.root else load(parent, KEPT, Kept) or Kept()
        self.earlier = listed.only(listed)
        self.earlier.update((key, images) for key, images in kept.jobs.items() if key not in listed)
        self.unchanged = {*listed, *kept.shots}
        """Holds the key of a shot's unaugmented job if the earlier images show that shot as it is now."""
        self.images = Shelf(list[Image], spool)
        self.damaged = 0
        """How many jobs keep a damaged or changed image, because it cannot be drawn again."""
        self._waiting: dict[str, str] = {}
        self._announced = False

    def missing(self, jobs: Sequence[RenderJob]) -> list[RenderJob]:
        """Take the images that exist already, and return the jobs that must be rendered."""
        for job in jobs:
            if job.key in self.earlier and job.key not in self.images:
                images = self.earlier[job.key]
                if _serve(job, images) or not job.has_sources:
                    self._adopt(job, images, is_listed=self.parent == self.commit.root and job.key in self.own)
        return [job for job in jobs if job.key not in self.images]

    def adopt(self, job: RenderJob, images: list[Image]) -> bool:
        """Take images of the earlier dataset as those of a job, if they are whole."""
        self._adopt(job, images, is_listed=False)
        return job.key in self.images

    def _adopt(self, job: RenderJob, images: list[Image], is_listed: bool) -> None:
        """`is_listed` says that this dataset has these very images under the job's key."""
        commit = self.commit
        in_place = is_listed or all(self._in_place.get(image.name) == image for image in images)
        if not (in_place and all(map(self._is_intact, images))):
            if (copies := copy_images(self.parent, str(commit.folder), images, job.lines)) is not None:
                self._keep(commit.folder, JobResult(job.key, copies))
                return
            if not in_place or job.has_sources or not commit.present.issuperset(files_of_images(images)):
                return
            self.damaged += 1
        if is_listed:
            self.images.share(self.own, job.key)
        else:
            self.images[job.key] = images

    @cached_property
    def _in_place(self) -> dict[str, Image]:
        return {i.name: i for images in self.own.values() for i in images} if self.parent == self.commit.root else {}

    def _is_intact(self, image: Image) -> bool:
        files = zip(image.files().items(), image.nbytes, strict=True)
        return bool(image.nbytes) and all(self.commit.is_intact(name, found, size) for (name, found), size in files)

    def render(
        self,
        jobs: Sequence[RenderJob],
        description: str,
        growth: float = 0,
        features: MutableMapping[str, bytes] | None = None,
    ) -> list[tuple[RenderJob, tuple[str, str, str]]]:
        """Run the jobs, and return those whose photo is damaged, each with the code, the cause and the cure.

        `growth` is how many augmented images are expected to follow for each of theirs. `features` takes those of
        each job's photo, by its digest.
        """
        rest, problems, resumed = {job.key: job for job in jobs}, [], 0

        def take(folder: Path, result: JobResult) -> None:
            job = rest.pop(result.key)
            if result.problem:
                problems.append((job, result.problem))
                return
            self._keep(folder, result)
            if features is not None:
                features[job.inputs[0].shot.photo.digest] = result.features or b""

        for folder, result in resumable_results(self.commit.root / WORK, rest) if jobs else ():
            take(folder, result)
            resumed += len(result.images)
        if resumed:
            notify(f"Resuming: {pluralise(resumed, 'image')} are done already.")
        jobs = list(rest.values())
        self._require_room(jobs, growth)
        try:
            for result in self.workers.map(partial(run_job, str(self.commit.folder)), jobs, description):
                take(self.commit.folder, result)
                if not result.problem:
                    write_receipt(self.commit.folder, result)
        finally:
            free_buffers()
        return problems

    def stage(self, keys: Sequence[str]) -> None:
        """Have the commit leave exactly the images of these jobs."""
        final = self.images.only(keys)
        if final.keys() == self.own.keys() and not self._waiting:
            return
        if not self._take_folders(final):
            self._take_files(final)
        self.commit.put_state_parts(IMAGES, final.to_msgpack())

    def _take_folders(self, final: Shelf[list[Image]]) -> bool:
        """A first build moves each folder whole, unless it has drawn too much or goes on from an interrupted one."""
        here = relative(self.commit.folder, self.commit.root)
        if self.own or any(self._waiting.get(key) != here for key in final):
            return False
        masked = Counter(bool(image.mask_digest) for images in final.values() for image in images)
        return self.commit.take_folders({"images": masked.total(), "masks": masked[True]})

    def _take_files(self, final: Shelf[list[Image]]) -> None:
        for key in self.own:
            if key not in final or key in self._waiting:
                self.commit.ours |= files_of_images(self.own[key])
        leaving = {name for name in self.commit.ours if name.startswith(("images/", "masks/"))}
        for key in final:
            if key not in self.own or key in self._waiting:
                files = files_of_images(final[key])
                leaving.difference_update(files)
                if key in self._waiting:
                    self.commit.take(self._waiting[key], files)
        self.commit.remove(leaving)

    def _keep(self, folder: Path, result: JobResult) -> None:
        self.images[result.key] = result.images
        self._waiting[result.key] = relative(folder, self.commit.root)

    def _require_room(self, jobs: Sequence[RenderJob], growth: float) -> None:
        estimates = [_estimate(job) for job in jobs]
        count, size = (round(sum(estimate[i] for estimate in estimates) * (1 + growth)) for i in (0, 1))
        if count > limits.IMAGES:
            cure = "Use larger tiles, less overlap or fewer copies. Nothing was changed."
            raise PowerdataError(f"This would write {count:,} images; the limit is {limits.IMAGES:,}.\n{cure}")
        free = shutil.disk_usage(self.commit.root).free
        if count and size > free:
            cause = f"{pluralise(count, 'image')} would take about {_amount(size)}, and {_amount(free)} is free."
            raise PowerdataError(f"{self.commit.root}: {cause}\nFree some disk space, or choose another disk with -o.")
        if count and not self._announced:
            notify(f"Writing {'about ' * bool(growth)}{pluralise(count, 'image')}, about {_amount(size)} on disk.")
            self._announced = True


def _stored(root: Path, spool: Spool) -> Shelf[list[Image]]:
    """Return the images of a dataset's jobs, or none if the record of any is damaged."""
    jobs = Shelf(list[Image], spool, load(root, IMAGES, dict[str, Raw]))
    try:
        for _ in jobs.values():
            pass
    except (DecodeError, UnicodeError):
        return jobs.only(())
    return jobs


def _serve(job: RenderJob, images: list[Image]) -> bool:
    """Are a job's earlier images all that it would give now?"""
    has_attributes = any(given.shot.attributes for given in job.inputs)
    return is_current(job, images) and (not has_attributes or has_origins(images))


def _estimate(job: RenderJob) -> tuple[int, float]:
    """Return how many images a job writes, and about how many bytes."""
    count, size = 0, 0.0
    for given in job.inputs:
        photo, options = given.shot.photo, job.augmenting
        own = len(given.training) * (options.copies + options.mosaic) if options else image_count(photo, job.framing)
        width, height = image_size(photo, job.framing)
        # An image takes about as many bytes a pixel as its photo, and more where the photo was squeezed harder.
        density = photo.nbytes / (photo.width * photo.height)
        density = min(1.5 * density, 0.45) if photo.format == "JPEG" else min(1.5 * density, 2.2)
        count += own
        size += own * (width * height * density + 2 * _BLOCK_BYTES)
    return count, size


def _amount(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB" if size >= 1e7 else f"{size / 1e6:.1f} MB"
