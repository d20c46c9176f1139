"""The last step of a build: its images get their ids, and all its files are put in place."""

from functools import cache
from itertools import chain

from powerdata.files import as_text, relative, spare_of, to_json
from powerdata.pipeline.lists import CocoLists
from powerdata.pipeline.missing_sources import (
    augmented_image_names,
    keep_unlisted_images,
)
from powerdata.pipeline.reproduction import unreproduced
from powerdata.pipeline.run import BuildRun
from powerdata.pipeline.summary import Summary, summarise
from powerdata.progress import notify
from powerdata.shots import digest, digest_of
from powerdata.similarity.features import VERSION
from powerdata.store import state
from powerdata.store.image_ids import assign_ids, ids_after_edit, ids_after_renaming
from powerdata.store.left_out import exclusion_reasons
from powerdata.store.recipe import with_paths
from powerdata.store.releases.lockfile import FILE_NAME as LOCK_FILE
from powerdata.store.releases.lockfile import encode_lock
from powerdata.store.releases.snapshot import lock_of
from powerdata.store.state import Catalog, Manifest, Written
from powerdata.store.subsets import Subsets, shots_table, subset_names
from powerdata.store.verdicts import mend_verdicts, with_copies_spared


def commit_build(run: BuildRun, keys: list[str], reshuffle: bool) -> Summary:
    """Put the images of the jobs with these keys, the lists and the state in place in one step."""
    new, commit = run.new, run.commit
    new.findings = sorted(set(new.findings))
    own = run.old if run.parent == run.root else state.load(run.root, state.CATALOG, Catalog) or Catalog()
    keep_unlisted_images(run.renders, keys, run.base_jobs)
    run.renders.stage(keys)
    subsets = Subsets(run.renders.images.only(keys), new.classes.table, new.assignments, run.recipe)
    undrawn = (name for job in run.missing_source_jobs for name in augmented_image_names(job))
    new.image_ids = assign_ids(subsets.images, _standing_ids(run), undrawn)
    why = exclusion_reasons(new.status, run.verdicts_in_force, new.findings)
    table = shots_table([*_row(run, name), why.get(name, "")] for name in run.shots)
    files = CocoLists(subsets, new.image_ids, run.shots, commit.spool).files()
    files["shots.csv"] = digest(table), iter([table])
    commit.ours |= {name: written.digest for name, written in own.files.items()}
    new.files = {}
    for name, (inputs, parts) in files.items():
        old = own.files.get(name)
        if old and old.inputs == inputs and commit.is_intact(name, old.digest, old.nbytes):
            new.files[name] = old
        else:
            new.files[name] = Written(inputs, *commit.put(name, parts))
    commit.remove(own.files.keys() - new.files.keys())
    _store(run, subsets.fingerprint, reshuffle)
    commit.finish()
    mend_verdicts(run.root)
    for path in sorted(run.source_set.gone):
        notify(
            f"{as_text(path)}: this source or its photos are missing, so its shots stay as they were last read. "
            "Name it to take it as it now is, or drop it with --forget."
        )
    if run.renders.damaged:
        notify(
            "Some images are damaged or were changed, and cannot be drawn again without the sources. "
            "`powerdata check` names them. Restore them from a backup, or reject their shots."
        )
    return summarise(commit, subsets, own, new, run.shots.values(), run.recipe, run.source_set.paths)


def _standing_ids(run: BuildRun) -> dict[str, int]:
    """Return the image ids of earlier builds that still hold, under today's names."""
    if run.adoption:
        return run.adoption.image_ids(run.shots, run.old_recipe, run.recipe)
    # Release 0.1.0 stored no ids, and numbered its images in their order.
    ids = run.old.image_ids or assign_ids(state.sorted_images(run.renders.earlier), {})
    ids = ids_after_edit(ids, run.old_recipe, run.recipe)
    return ids_after_renaming(ids, run.old_shots, list(run.shots.values()), run.recipe)


def _store(run: BuildRun, fingerprint: str, reshuffle: bool) -> None:
    """Have the commit write the state, the lock and powerdata.json."""
    new, put = run.new, run.commit.put_state
    if "features" in vars(run) or run.parent != run.root:
        features = run.features.only(shot.photo.digest for shot in run.shots.values())
        # The file is a pair of the version and the dict, which takes the place of this None.
        head = state.to_msgpack((VERSION, None))[:-1]
        run.commit.put_state_parts(state.FEATURES, chain([head], features.to_msgpack()))
    put(state.READ_CACHE, state.to_msgpack(run.read_cache.now))
    recipe = with_paths(run.recipe, lambda path: relative(path, run.root))
    new.verdicts = sorted(with_copies_spared(run.verdicts, list(run.shots.values()))) if run.verdicts else []
    new.recipe_digest = digest_of(recipe)
    lock = cache(lambda: lock_of(new, run.shots, recipe))
    # The lock and the fingerprints follow from the catalog.
    if run.adoption or not run.old_lock or run.parent != run.root or new != run.old:
        data = encode_lock(lock())
        new.fingerprints, new.lock_digest = lock().fingerprints(), digest(data)
        run.commit.put_text(LOCK_FILE, data)
    manifest = Manifest(
        format_version=state.format_version_of(recipe),
        sources=[relative(path, run.root) for path in run.source_set.paths],
        recipe=recipe,
        classes=new.classes.table,
        grouping=new.split_state.rule if new.split_state else "",
        fingerprint=fingerprint,
        fingerprints={name: new.fingerprints[name] for name in subset_names(recipe)},
    )
    # Where the state is that of powerdata.json, the build only takes in changes, and the summary tells of those.
    is_known = run.old.sources and not run.adoption and run.stored.fingerprints == run.old.fingerprints
    if not is_known and run.parent == run.root and not reshuffle:
        new.findings = sorted(new.findings + unreproduced(run.stored, manifest, run.old_lock, lock()))
    put(state.CATALOG, state.to_msgpack(new), spare=True)
    put(spare_of(state.MANIFEST), to_json(manifest))
    run.commit.put_text(state.MANIFEST, to_json(manifest))


def _row(run: BuildRun, name: str) -> list[object]:
    """Return a shot's cells in shots.csv, but for the reason."""
    shot, assignment = run.shots[name], run.new.assignments.get(name)
    file = run.source_set.path_of(shot.source, shot.photo_path or shot.annotation_path)
    where = [assignment.group, assignment.split or "", assignment.fold or ""] if assignment else ["", "", ""]
    return [name, as_text(relative(file, run.root)), *where, run.new.status[name]]
