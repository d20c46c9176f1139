"""What can be done for a dataset whose sources are gone."""

from collections import ChainMap
from collections.abc import Mapping, Sequence

from msgspec import structs

from powerdata.errors import PowerdataError
from powerdata.files import as_text
from powerdata.pipeline.jobs import RenderJob
from powerdata.pipeline.render_cache import RenderCache
from powerdata.progress import notify, pluralise
from powerdata.shots import digest_of
from powerdata.store.state import KEPT, KEPT_FOLDER, Kept, to_msgpack
from powerdata.store.transaction import names_in
from powerdata.transforms.augment import augmented_names
from powerdata.transforms.options import Augmenting


def require_sources(jobs: Sequence[RenderJob], sources: Sequence[str]) -> None:
    """Raise if a job needs a photo whose source is missing. `sources` are the paths of the dataset's sources."""
    lacking = [given.shot for job in jobs for given in job.inputs if not given.file]
    if lacking:
        paths = ", ".join(sorted({as_text(sources[shot.source]) for shot in lacking}))
        raise PowerdataError(
            f"{paths}: this source is missing or holds none of its shots, "
            f"and the photos of {pluralise(len(lacking), 'shot')} in it are needed, "
            f"such as {lacking[0].id}.\nPut it back, or name its new place: powerdata build SOURCE -o DATASET. "
            "Nothing was changed."
        )


def augmented_image_names(job: RenderJob) -> list[str]:
    """Return the names of the images that an augmenting job writes."""
    assert job.augmenting
    images = [image for given in job.inputs for image in given.training]
    return [name for image in images for own in augmented_names(image, job.augmenting) for name in own]


def reuse_cached_images(
    jobs: Sequence[RenderJob], before: Augmenting | None, training: Mapping[str, RenderJob], renders: RenderCache
) -> dict[str, str]:
    """Replace augmenting jobs that cannot run by those of their earlier images that are still right.

    `training` has the unaugmented job of each training shot. The result maps a job's key to its stand-in's, and
    leaves out the jobs for which nothing can stand in, because they ask for images of another kind.
    """
    options = jobs[0].augmenting if jobs else None
    if not options or not before:
        return {}
    fewer = {"copies": min(before.copies, options.copies), "mosaic": min(before.mosaic, options.mosaic)}
    if structs.replace(before, **fewer) != options:
        return {}
    unchanged = {shot for shot, job in training.items() if job.key in renders.unchanged}
    earlier = {i.name: i for images in renders.earlier.values() for i in images if unchanged.issuperset(i.shots)}
    keys, wanted, kept = {}, 0, 0
    for job in jobs:
        names = augmented_image_names(job)
        images = [earlier[name] for name in names if name in earlier]
        # Another key than the job's own, so that the job runs once the sources are back.
        key = digest_of(job.key, [image.digest for image in images])
        if renders.adopt(structs.replace(job, key=key), images):
            keys[job.key] = key
        wanted, kept = wanted + len(names), kept + len(images)
    if len(keys) == len(jobs):
        notify(f"Without the sources nothing is redrawn: {kept:,} of {wanted:,} augmented images are kept.")
    return keys


def keep_unlisted_images(renders: RenderCache, keys: Sequence[str], base_jobs: Mapping[str, RenderJob]) -> None:
    """Have the commit keep the images that leave the lists and cannot be drawn again, until they can or return.

    `keys` are the jobs that stay, and `base_jobs` has the unaugmented job of every shot, left-out ones too.
    """
    commit = renders.commit
    before, files = renders.own_kept, names_in(commit.root, KEPT_FOLDER)
    known = {*renders.own, *before.shots}
    unchanged = {shot for shot, job in base_jobs.items() if job.key in known}
    sourceless = {shot for shot in unchanged if not base_jobs[shot].has_sources}
    if not (sourceless or before.jobs or files):
        return
    jobs = {}
    for key, images in ChainMap(renders.own, before.jobs).items():
        if key not in renders.images:
            wanted = [i for i in images if unchanged.issuperset(i.shots) and not sourceless.isdisjoint(i.shots)]
            # A job is taken back whole. Part of one can still stand in, under a key that no job has.
            jobs[key if wanted == images else digest_of(key)] = wanted
    jobs = {key: images for key, images in jobs.items() if images}
    staying = {image.kept_path for key in keys for image in renders.images[key]}
    leaving = {image.kept_path: image for images in jobs.values() for image in images if image.kept_path not in staying}
    for path in sorted(leaving.keys() - files):
        commit.move(f"images/{leaving[path].name}", path, leaving[path].digest)
    commit.discard(files - leaving.keys())
    shots = {base_jobs[shot].key for images in jobs.values() for image in images for shot in image.shots}
    commit.put_state(KEPT, to_msgpack(Kept(jobs, sorted(shots))))
