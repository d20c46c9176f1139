"""A second set of labels in any format that is read, pre-labels among them. The photos need not be there."""

import os
from collections.abc import Iterator, Sequence
from functools import cache, partial

import shapely
from msgspec.structs import replace

from powerdata import archives
from powerdata.errors import Unreadable
from powerdata.formats.base import ImageAnnotation
from powerdata.formats.loading import read_bytes
from powerdata.formats.paths import split_name
from powerdata.formats.registry import FORMATS, PhotoFinder, annotation_suffixes, read_annotation_file
from powerdata.geometry.graph import grouped
from powerdata.geometry.raster import rings_of
from powerdata.parallel import Workers
from powerdata.progress import notify, pluralise
from powerdata.scoring.labels.base import Found, Labels, Objects, fitting
from powerdata.scoring.views import View
from powerdata.shots import Category, Shape, Shot, digest, fields_keeping
from powerdata.sources.cache import ReadCache, RememberingCache
from powerdata.sources.classes import Classes
from powerdata.sources.options import PLAIN_WIDTH
from powerdata.sources.pairing import fit_to_photo
from powerdata.sources.source import Source
from powerdata.sources.strokes import classify_and_fit
from powerdata.sources.sync import SourceSet
from powerdata.store.dataset import Dataset


def read_source(labels: Labels, files: Sequence[str], workers: Workers) -> None:
    """Read the annotation files as a build of the dataset would, and fit their strokes to its photos."""
    dataset, cache_of_files = labels.views.dataset, RememberingCache(workers.map, [labels.root])
    reading = dataset.recipe.reading
    paths = [file for file in files if split_name(file)[1] in annotation_suffixes() - {".txt"}]
    read = partial(read_annotation_file, encoding=reading.encoding, line_width=reading.drawn_width)
    entries = []
    for file, content in cache_of_files.annotations(paths, read).items():
        if content.problem:
            labels.report(file, Unreadable(*content.problem))
        entries += [(file, entry) for entry in content.entries]
    labels.choose(_offers(labels, entries))
    class_of = cache(labels.class_of)
    for view, item in labels.items.items():
        if isinstance(item, Objects):
            found = [each._replace(label=name) for each in item.found if (name := class_of(each.label))]
            labels.items[view] = item._replace(found=found)
    _classify(labels, {view: shot for view, shot in labels.items.items() if isinstance(shot, Shot)}, cache_of_files)


def read_dataset(labels: Labels, other: Dataset) -> Labels:
    """Take the shots of another dataset, which are known by their photos or else by their names."""
    by_photo, class_of, offers = _by_photo(labels), cache(labels.class_of), []
    for shot in other:
        same, file = by_photo.get(shot.photo.digest, []), os.path.join(labels.root, shot.id)
        try:
            if named := _view_of(labels, same, [shot.id], file):
                shapes = (Shape(name, s.wkb) for s in shot.shapes if not s.crowd and (name := class_of(s.label)))
                offers.append((named[0], (bool(same), named[1]), file, Shot(shot.id, shot.photo, tuple(shapes))))
        except Unreadable as error:
            labels.report(file, error)
    labels.choose(offers)
    labels.require_readable()
    return labels


def _by_photo(labels: Labels) -> dict[str, list[View]]:
    """Return the shots in use by the digests that their photos have or had."""
    whole = labels.views.whole
    return grouped((photo, whole[s.id]) for s in labels.views.dataset for photo in (*s.formerly, s.photo.digest))


def _offers(
    labels: Labels, entries: list[tuple[str, ImageAnnotation]]
) -> Iterator[tuple[View, tuple[bool, int, int], str, Shot | Objects]]:
    """Yield each entry with its image. Where the same photo lies with the labels, their names do not matter."""
    finder, by_photo = PhotoFinder(None), _by_photo(labels)
    for file, entry in entries:
        format = FORMATS[entry.format]
        beside = [] if labels.views.is_tile(entry.image_path) else finder.photos_of(file, entry)
        if format.empty_needs_photo and not entry.shapes and not beside:
            continue
        names = [split_name(file)[0]] * (format.id_from == "annotation" or not entry.image_path)
        names += [os.path.join(os.path.dirname(file), entry.photo_path())] * bool(entry.image_path)
        try:
            digests = [entry.embedded.digest] if entry.embedded else []
            digests += [digest(read_bytes(path)) for path in beside]
            same = [view for each in digests for view in by_photo.get(each, ())]
            if named := _view_of(labels, same, names, file):
                yield named[0], (bool(same), named[1], -format.precedence), file, _item(labels, named[0], entry)
        except Unreadable as error:
            labels.report(file, error)


def _view_of(labels: Labels, same: list[View], names: list[str], file: str) -> tuple[View, int] | None:
    """Return one of the views that show the `same` photo or, without any, that of the first name that fits."""
    if len(set(same)) == 1:
        return same[0], 0
    named = labels.view_of(next((name for name in names if labels.views.find_photo(name)), names[0]), file)
    return named if not same or (named and named[0] in same) else (same[0], 0)


def _item(labels: Labels, view: View, entry: ImageAnnotation) -> Shot | Objects:
    """Return the labels of a whole photo as a shot, and those of a tile or a resized photo as they are drawn."""
    if entry.problem:
        raise Unreadable(*entry.problem)
    photo = labels.views.dataset.shots[view.shot].photo
    sizes = (None, (photo.width, photo.height), *[(photo.height, photo.width)] * (photo.orientation > 4))
    if not view.window and entry.size in sizes:
        entry, _ = fit_to_photo(entry, photo)
        return Shot(view.shot, photo, entry.shapes, boxes=entry.boxes, strokes=entry.strokes, erasers=entry.erasers)
    shapes = [shape for shape in entry.shapes if not shape.crowd]
    found = [Found(shape.label, rings_of(shapely.from_wkb(shape.wkb))) for shape in shapes]
    return fitting(Objects(found, entry.size), view)


def _classify(labels: Labels, shots: dict[View, Shot], cache_of_files: ReadCache) -> None:
    """Give the shots the dataset's classes, and fit their strokes where the dataset does so."""
    dataset = labels.views.dataset
    written = {shape.label for shot in shots.values() for shape in shot.shapes}
    names = {label: name for label in written if (name := labels.class_of(label))}
    classes = Classes(tuple(Category(each.id, each.name, each.line) for each in dataset.classes), names)
    if dataset.recipe.reading.line_width == "auto":
        stroked = {view: _with_photo(dataset, shot) for view, shot in shots.items() if classes.line_strokes(shot)}
        source = Source(shots=[shot for shot in stroked.values() if shot])
        reading = replace(dataset.recipe.reading, rename=tuple(names.items()), line_classes=classes.lines, classes=())
        classify_and_fit(SourceSet([labels.root], [source], [""], set()), reading, cache_of_files)
        shots |= {labels.views.whole[shot.id]: shot for shot in source.shots}
        if lost := len(stroked) - len(source.shots):
            notify(f"The strokes of {pluralise(lost, 'shot')} stay {PLAIN_WIDTH:g} px wide, as their photos are gone.")
    for view, shot in shots.items():
        shot = classes.applied(shot)
        kept = {index: shape for index, shape in enumerate(shot.shapes) if not shape.crowd}
        labels.items[view] = replace(shot, **fields_keeping(shot, kept))


def _with_photo(dataset: Dataset, shot: Shot) -> Shot | None:
    """Return a shot with the absolute path of the file that holds the dataset's photo, if that is there."""
    own = dataset.shots[shot.id]
    path = os.fsencode(dataset.photo_holder(own))
    if not archives.is_file(os.fsdecode(path)):
        return None
    return replace(shot, photo_path=path) if own.photo_path else replace(shot, annotation_path=path)
