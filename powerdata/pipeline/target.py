"""Works out which dataset a command changes, holds it, and runs the pipeline on it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from powerdata.errors import PowerdataError
from powerdata.files import PathLike, absolute, as_text, relative, require_own_folder, to_json
from powerdata.formats.names import class_key
from powerdata.parallel import Workers
from powerdata.pipeline.adoption import Adoption
from powerdata.pipeline.committing import commit_build
from powerdata.pipeline.edits import ReadingEdit
from powerdata.pipeline.options import Running
from powerdata.pipeline.run import BuildRun
from powerdata.pipeline.selection import source_named
from powerdata.pipeline.summary import Summary
from powerdata.progress import notify, pluralise
from powerdata.sources.classes import Classes
from powerdata.sources.source import Source, merge_shots
from powerdata.store import verdicts
from powerdata.store.dataset import DEFAULT_FOLDER, find_dataset, sources_here, unfinished
from powerdata.store.recipe import Recipe, with_paths
from powerdata.store.releases.lockfile import is_foreign, lock_bytes
from powerdata.store.state import CATALOG, MANIFEST, Catalog, Manifest, is_dataset, load, read_manifest
from powerdata.store.transaction import lock_dataset, write_transaction

RecipeEdit = Callable[[Recipe, Classes, bool], Recipe]
"""Makes a new recipe from the stored one, the classes, and whether sources were named."""


def run_build(paths: Sequence[PathLike], running: Running, reading: ReadingEdit, edit: RecipeEdit) -> Summary:
    """Lock the dataset that `paths` and `running.output` mean, edit its recipe, and bring its files up to date."""
    parent, root, named = _located(paths, running.output)
    with ExitStack() as stack:
        workers = stack.enter_context(Workers(running.workers, running.scheduler))
        if parent != root:
            stack.enter_context(lock_dataset(parent, writing=False))
        stack.enter_context(write_transaction(root))
        manifest = read_manifest(parent)
        if manifest is None and not named:
            raise unfinished(parent)
        manifest = manifest or Manifest()
        stored = [absolute(path, parent) for path in manifest.sources]
        recipe = with_paths(manifest.recipe, lambda path: absolute(path, parent))
        # Wrong usage is told before any work is done.
        edit(recipe, Classes(), False)
        run = BuildRun(root, parent, manifest, recipe, verdicts.read_verdicts(parent), workers)
        stack.callback(run.commit.close)
        if run.verdicts:
            _spare_copies(run)
        known: list[Source | None] = [*run.old.sources] if len(run.old.sources) == len(stored) else [None] * len(stored)
        if run.adoption:
            known = run.adoption.sources(stored)
            _adopt_verdicts(run, run.adoption)
            run.new.variant_of = run.adoption.header.variant_of
        if parent != root:
            _make_variant(run)
        sources = _without(dict(zip(stored, known, strict=True)), running.forget)
        # Adding a source to a dataset, or naming its new place, leaves the recipe alone.
        whole_job = bool(named) and (not stored or set(named) <= set(stored))

        def checked_edit(recipe: Recipe, classes: Classes) -> Recipe:
            _require_classes(recipe, classes, reading)
            return edit(recipe, classes, whole_job)

        edited = reading.for_sources(recipe.reading, named or sources)
        return commit_build(run, run(sources, named, edited, checked_edit, running.reshuffle), running.reshuffle)


def _located(paths: Sequence[PathLike], output: PathLike | None) -> tuple[Path, Path, list[str]]:
    """Return the dataset to start from, the one to write, and the sources that were named."""
    paths = [Path(path).parent if Path(path).name == MANIFEST else path for path in paths]
    parent = find_dataset(*paths)
    named = [path for path in dict.fromkeys(map(absolute, paths)) if Path(path) != parent]
    root = Path(absolute(output)) if output is not None else None
    if not paths and root and (root / MANIFEST).exists():
        parent = root
    if not paths and parent and not (parent / MANIFEST).exists():
        # Running the first command again must resume it, and its source was the current folder.
        with lock_dataset(parent, writing=False), suppress(PowerdataError):
            named = [] if (parent / MANIFEST).exists() or parent == Path.cwd() else [sources_here()]
    elif not paths and parent is None:
        named = [sources_here()]
    root = root or parent or (Path.cwd() if is_dataset(Path.cwd()) else Path(absolute(DEFAULT_FOLDER)))
    require_own_folder(root, is_dataset(root), "a dataset")
    for path in map(Path, named):
        if path.is_relative_to(root):
            raise PowerdataError(f"{path}: this source lies inside the dataset {root}.\nChoose another folder with -o.")
    return parent if parent and (not named or (parent / MANIFEST).exists()) else root, root, named


def _spare_copies(run: BuildRun) -> None:
    """Note in each verdict which copies it is not about, while the shots as last built still show that."""
    shots = merge_shots(run.old.sources, run.old.source_names)
    noted = verdicts.with_copies_spared(run.verdicts, shots)
    if run.parent == run.root and noted != set(run.verdicts):
        with verdicts.editing_verdicts(run.root) as stored:
            noted = verdicts.with_copies_spared(stored, shots)
            stored.clear()
            stored.update(noted)
    run.verdicts = sorted(noted)


def _adopt_verdicts(run: BuildRun, adoption: Adoption) -> None:
    """Take the verdicts of a lock that came from elsewhere. A file with verdicts that it overrules is kept."""
    stored, run.verdicts = run.verdicts, adoption.verdicts(run.verdicts)
    if run.parent == run.root and run.verdicts != stored:
        standing = {(verdict.photo, verdict.kind) for verdict in run.verdicts}
        if lost := sum((verdict.photo, verdict.kind) not in standing for verdict in stored):
            place = run.commit.set_aside(verdicts.FILE_NAME)
            notify(f"The lock lacks {pluralise(lost, 'verdict')} of the last build. The old file goes to {place}.")
        run.commit.put_state(verdicts.FILE_NAME, to_json(verdicts.Verdicts(verdicts=run.verdicts)))


def _make_variant(run: BuildRun) -> None:
    """A variant may be made again, and keeps the verdicts given on it. Any other dataset is never replaced."""
    own, origin = load(run.root, CATALOG, Catalog) or Catalog(), as_text(relative(run.parent, run.root))
    if is_foreign(data := lock_bytes(run.root), own.lock_digest):
        own.variant_of = Adoption(data, run.root, own).header.variant_of
    if (run.root / MANIFEST).exists() and own.variant_of != origin:
        cause = f"it is a dataset, and no variant of {run.parent}."
        raise PowerdataError(f"{run.root}: {cause}\nChoose a new folder with -o.")
    run.new.variant_of, run.new.inherited = origin, run.verdicts
    run.verdicts = sorted({*run.verdicts, *set(verdicts.read_verdicts(run.root)) - set(own.inherited)})
    if run.verdicts or own.inherited:
        run.commit.put_state(verdicts.FILE_NAME, to_json(verdicts.Verdicts(verdicts=run.verdicts)))


def _without(sources: dict[str, Source | None], forget: Sequence[str]) -> dict[str, Source | None]:
    for path in forget:
        del sources[source_named(path, sources)]
    return sources


def _require_classes(recipe: Recipe, classes: Classes, reading: ReadingEdit) -> None:
    """A slip in a class name must not give empty masks or an empty dataset."""
    present = {class_key(name) for name in classes.names.values()}
    lines = recipe.reading.line_classes or () if reading.changes.get("line_classes") else ()
    unknown = [name for name in lines if class_key(name) not in present]
    if reading.changes.get("classes") and present.isdisjoint(map(class_key, recipe.reading.classes)):
        unknown += recipe.reading.classes
    if unknown:
        cure = "`powerdata check` lists the classes. Nothing was changed."
        raise PowerdataError(f'No shape is of the class "{unknown[0]}".\n{cure}')
