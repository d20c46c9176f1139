"""Decides which jobs make a dataset. A job's key covers all that its images depend on."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import structs

from powerdata.pipeline.jobs import Input, Job
from powerdata.pipeline.recipe import Recipe, Tiling
from powerdata.pipeline.split import Place
from powerdata.pipeline.state import Image
from powerdata.shots import digest_of

_PARTNERS = 4


def plain_job(given: Input, recipe: Recipe, lines: tuple[str, ...]) -> Job:
    framing = structs.replace(recipe.framing, keep_empty=1.0) if isinstance(recipe.framing, Tiling) else recipe.framing
    shot = given.shot
    own_lines = sorted({shape.label for shape in shot.shapes}.intersection(lines))
    # Stored keys begin with this 1. A job's version is stored with its images, which may outlive their sources.
    key = digest_of(1, shot.id, given.stem, shot.photo.digest, shot.shapes, framing, bool(lines), own_lines)
    return Job(key, (given,), framing, lines, recipe.reading.encoding)


def training_images(images: Sequence[Image], recipe: Recipe) -> list[Image]:
    """Return those of a shot's unaugmented images that a training list takes. Each shot keeps one at least."""
    share = recipe.framing.keep_empty if isinstance(recipe.framing, Tiling) else 1
    if share == 1:
        return list(images)
    kept = [image for image in images if image.labels or _draw(image.name) < share]
    return kept or [min(images, key=lambda image: _draw(image.name))]


def augmenting_jobs(
    plain: Mapping[str, Job], images: Mapping[str, list[Image]], places: Mapping[str, Place], recipe: Recipe
) -> Iterator[Job]:
    """Yield the jobs that augment the training shots, given the unaugmented job of each."""
    options = recipe.augmenting
    if not options or not options.copies + options.mosaic:
        return
    folds: dict[int, list[str]] = {}
    for shot in plain:
        folds.setdefault(places[shot].fold, []).append(shot)
    for _, shots in sorted(folds.items()):
        for team in _teams(shots, options.seed) if options.mosaic else ([shot] for shot in shots):
            jobs = [plain[shot] for shot in team]
            names = [tuple(image.name for image in training_images(images[job.key], recipe)) for job in jobs]
            inputs = tuple(structs.replace(job.inputs[0], training=own) for job, own in zip(jobs, names, strict=True))
            key = digest_of([job.key for job in jobs], names, options)
            yield structs.replace(jobs[0], key=key, inputs=inputs, augmenting=options)


def _teams(shots: list[str], seed: int) -> list[list[str]]:
    """Deal shots into teams of four to seven that share Mosaics.

    A team is halved by its shots' own hashes, so one more or one fewer shot changes only the teams next to it.
    """
    ordered = sorted(shots, key=lambda shot: _draw("order", seed, shot))
    weights = [_draw("cut", seed, shot) for shot in ordered]
    teams, spans = [], [(0, len(ordered))]
    while spans:
        start, end = spans.pop()
        if end - start < 2 * _PARTNERS:
            teams.append(ordered[start:end])
        else:
            cut = min(range(start + _PARTNERS, end - _PARTNERS + 1), key=weights.__getitem__)
            spans += [(cut, end), (start, cut)]
    return teams


def _draw(*values: object) -> float:
    return int(digest_of(*values)[:13], 16) / 16**13
