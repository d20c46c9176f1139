"""What can be done for a dataset whose sources are gone."""

from collections.abc import Mapping, Sequence

from msgspec import structs

from powerdata.errors import PowerdataError
from powerdata.files import as_text
from powerdata.pipeline.augmenting import augmented_names
from powerdata.pipeline.jobs import Job
from powerdata.pipeline.outputs import Outputs
from powerdata.pipeline.recipe import Augmenting
from powerdata.progress import counted, notify
from powerdata.shots import digest_of


def require_sources(jobs: Sequence[Job], sources: Sequence[str]) -> None:
    lacking = [given.shot for job in jobs for given in job.inputs if not given.file]
    if lacking:
        paths = ", ".join(sorted({as_text(sources[shot.source]) for shot in lacking}))
        raise PowerdataError(
            f"{paths}: this source is missing or holds none of its shots, "
            f"and the photos of {counted(len(lacking), 'shot')} in it are needed, "
            f"such as {lacking[0].id}.\nPut it back, or name its new place: powerdata build SOURCE -o DATASET. "
            "Nothing was changed."
        )


def stand_ins(
    jobs: Sequence[Job], before: Augmenting | None, training: Mapping[str, Job], outputs: Outputs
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
    earlier = {image.name: image for images in outputs.earlier.values() for image in images}
    unchanged = {shot for shot, job in training.items() if job.key in outputs.earlier}
    keys, wanted, kept = {}, 0, 0
    for job in jobs:
        plain = [image for given in job.inputs for image in given.training]
        names = [name for image in plain for own in augmented_names(image, options) for name in own]
        images = [earlier[name] for name in names if name in earlier and unchanged.issuperset(earlier[name].shots)]
        # Another key than the job's own, so that the job runs once the sources are back.
        key = digest_of(job.key, [image.digest for image in images])
        if outputs.adopt(key, images):
            keys[job.key] = key
        wanted, kept = wanted + len(names), kept + len(images)
    if len(keys) == len(jobs):
        notify(f"Without the sources nothing is redrawn: {kept:,} of {wanted:,} augmented images are kept.")
    return keys
