"""Gets the images of jobs the cheapest way: as they stand, from an interrupted run or a parent, or by rendering."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from powerdata import limits
from powerdata.errors import PowerdataError
from powerdata.files import relative
from powerdata.parallel import Workers
from powerdata.pipeline.jobs import (
    JobResult,
    RenderJob,
    copy_images,
    has_origins,
    is_current,
    resumable_results,
    run_job,
)
from powerdata.progress import notify, pluralise
from powerdata.store.state import IMAGES, KEPT, Image, Images, Kept, files_of_images, load, to_msgpack
from powerdata.store.transaction import WORK, Commit
from powerdata.transforms.sample import image_count, image_size

_BLOCK_BYTES = 4096


class RenderCache:
    """The images of one build by job key, gathered into `commit` from the dataset `parent` or from the workers."""

    def __init__(self, commit: Commit, parent: Path, workers: Workers) -> None:
        self.commit, self.parent, self.workers = commit, parent, workers
        self.own: Images = load(commit.root, IMAGES, Images) or {}
        listed = self.own if parent == commit.root else load(parent, IMAGES, Images) or {}
        self.own_kept = load(commit.root, KEPT, Kept) or Kept()
        kept = self.own_kept if parent == commit.root else load(parent, KEPT, Kept) or Kept()
        self.earlier: Images = kept.jobs | listed
        self.unchanged = {*listed, *kept.shots}
        """Holds the key of a shot's unaugmented job if the earlier images show that shot as it is now."""
        self.images: Images = {}
        self.damaged = 0
        """How many jobs keep a damaged or changed image, because it cannot be drawn again."""
        self._in_place = {i.name: i for images in listed.values() for i in images} if parent == commit.root else {}
        self._waiting: dict[str, str] = {}
        self._announced = False

    def missing(self, jobs: Sequence[RenderJob]) -> list[RenderJob]:
        """Take the images that exist already, and return the jobs that must be rendered."""
        for job in jobs:
            images = self.earlier.get(job.key)
            if job.key not in self.images and images is not None and (_serve(job, images) or not job.has_sources):
                self.adopt(job, images)
        return [job for job in jobs if job.key not in self.images]

    def adopt(self, job: RenderJob, images: list[Image]) -> bool:
        """Take images of the earlier dataset as those of a job, if they are whole."""
        commit = self.commit
        in_place = all(self._in_place.get(image.name) == image for image in images)
        if in_place and all(map(self._is_intact, images)):
            self.images[job.key] = images
        elif (copies := copy_images(self.parent, str(commit.folder), images, job.lines)) is not None:
            self._keep(commit.folder, JobResult(job.key, copies))
        elif in_place and not job.has_sources and commit.present.issuperset(files_of_images(images)):
            self.damaged += 1
            self.images[job.key] = images
        return job.key in self.images

    def _is_intact(self, image: Image) -> bool:
        files = zip(image.files().items(), image.nbytes, strict=True)
        return bool(image.nbytes) and all(self.commit.is_intact(name, found, size) for (name, found), size in files)

    def render(self, jobs: Sequence[RenderJob], description: str, growth: float = 0) -> list[JobResult]:
        """Run the jobs. `growth` is how many augmented images are expected to follow for each of theirs."""
        results, wanted = {}, {job.key: job for job in jobs}
        for folder, result in resumable_results(self.commit.root / WORK, wanted) if jobs else ():
            results[result.key] = self._keep(folder, result)
        if results:
            notify(f"Resuming: {pluralise(sum(len(r.images) for r in results.values()), 'image')} are done already.")
        rest = [job for job in jobs if job.key not in results]
        self._require_room(rest, growth)
        for result in self.workers.map(partial(run_job, str(self.commit.folder)), rest, description):
            results[result.key] = self._keep(self.commit.folder, result)
        return [results[job.key] for job in jobs]

    def stage(self, keys: Sequence[str]) -> None:
        """Have the commit leave exactly the images of these jobs."""
        final = {key: self.images[key] for key in keys}
        if final.keys() == self.own.keys() and not self._waiting:
            return
        for key, images in self.own.items():
            if key not in final or key in self._waiting:
                self.commit.ours |= files_of_images(images)
        wanted: set[str] = set()
        for key, images in final.items():
            if key not in self.own or key in self._waiting:
                files = files_of_images(images)
                wanted.update(files)
                if key in self._waiting:
                    self.commit.take(self._waiting[key], files)
        self.commit.remove(
            name for name in self.commit.ours if name.startswith(("images/", "masks/")) and name not in wanted
        )
        self.commit.put_state(IMAGES, to_msgpack(final))

    def _keep(self, folder: Path, result: JobResult) -> JobResult:
        if not result.problem:
            self.images[result.key] = result.images
            self._waiting[result.key] = relative(folder, self.commit.root)
        return result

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
