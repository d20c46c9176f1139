"""The pipeline that every shaping command runs: read, curate, split, plan, render, commit."""

from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import structs

from powerdata.curate import scenes
from powerdata.curate.verdicts import Verdict, in_force
from powerdata.errors import BadInput, Finding, PowerdataError
from powerdata.files import as_text, relative, to_json
from powerdata.formats.cache import Cache, Remembered
from powerdata.formats.classes import Classes, class_table
from powerdata.formats.options import Reading
from powerdata.formats.sources import Source, merged
from powerdata.pipeline import state
from powerdata.pipeline.augmenting import augmented_names
from powerdata.pipeline.commit import Commit
from powerdata.pipeline.intake import take_in
from powerdata.pipeline.jobs import Input, Job
from powerdata.pipeline.lists import Listing, list_names, shots_table
from powerdata.pipeline.names import file_stems
from powerdata.pipeline.outputs import Outputs
from powerdata.pipeline.recipe import Recipe, with_paths
from powerdata.pipeline.schedule import augmenting_jobs, plain_job
from powerdata.pipeline.split import Place, deal, listed
from powerdata.pipeline.state import Catalog, Manifest, Status, Written
from powerdata.pipeline.summary import Summary, changes_between, counts_of
from powerdata.pipeline.workers import Workers
from powerdata.progress import counted, notify
from powerdata.shots import digest_of

_STATUS: dict[str, Status] = {"reject": "rejected", "relabel": "relabel", "clean": "cleaned"}


class Run:
    """One command's work on the locked dataset `root`, starting from the state of `parent`, which is often itself."""

    def __init__(self, root: Path, parent: Path, recipe: Recipe, verdicts: list[Verdict], workers: Workers) -> None:
        self.root, self.parent, self.verdicts, self.workers = root, parent, verdicts, workers
        self.recipe = self.old_recipe = recipe
        self.old = state.load(parent, state.CATALOG, Catalog) or Catalog()
        self.new = structs.replace(self.old)
        self.cache = Cache(workers.map, state.load(parent, state.READ_CACHE, Remembered))
        self.commit = Commit(root)
        self.outputs = Outputs(self.commit, parent, workers)
        self._features: dict[str, bytes] | None = None

    def __call__(
        self,
        sources: Mapping[str, Source | None],
        named: list[str],
        reading: Reading,
        edit: Callable[[Recipe, Classes], Recipe],
        reshuffle: bool,
    ) -> Summary:
        """`edit` makes the new recipe from the old. It waits for the classes, because defaults depend on them."""
        while True:
            self._read(sources, named, reading)
            self.recipe = edit(structs.replace(self.old_recipe, reading=reading), self.new.classes)
            self._curate()
            if self._describe():
                break
        self._split(reshuffle)
        keys = self._render()
        return self._commit(keys)

    @property
    def places(self) -> dict[str, Place]:
        return self.new.deal.places if self.new.deal else {}

    def _read(self, sources: Mapping[str, Source | None], named: list[str], reading: Reading) -> None:
        new = self.new
        self.intake = take_in(sources, named, reading, self.cache, new.damaged)
        findings = self.intake.findings(reading)
        if errors := [finding for finding in findings if finding.severity == "error"]:
            raise BadInput(errors)
        new.sources, new.source_names = self.intake.sources, self.intake.names
        # Line classes that were named once must not pass for a choice made by shape.
        chosen = self.old.classes.table if self.old_recipe.reading.line_classes is None else ()
        new.classes, new.findings = class_table(self.intake.shots, self.intake.categories, reading, chosen)
        new.findings += findings
        self.shots = {shot.id: new.classes.applied(shot) for shot in self.intake.shots}

    def _curate(self) -> None:
        """Decide which shots are in, and plan their unaugmented images."""
        status: dict[str, Status] = dict.fromkeys(self.shots, "ok")
        if self.recipe.splitting and self.recipe.splitting.lists:
            given, findings = listed(list(self.shots.values()), self.recipe.splitting.lists.entries)
            status |= dict.fromkeys(self.shots.keys() - given.keys(), "unlisted")
            self.new.findings += findings
        for shot, verdicts in in_force(self.verdicts, list(self.shots.values())).items():
            status[shot] = _STATUS[max(verdict.kind for verdict in verdicts)]
        self.new.status, stems, lines = status, file_stems(self.shots), self.new.classes.lines
        self.plain = {
            name: plain_job(Input(shot, stems[name], self.intake.file_of(shot)), self.recipe, lines)
            for name, shot in self.shots.items()
            if status[name] == "ok"
        }
        if not self.plain:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in Counter(status.values()).items())
            raise PowerdataError(
                f"No shot would be left in the dataset ({reasons or 'no source'}). Nothing was changed."
            )

    def _describe(self) -> bool:
        """Render the shots whose photos are new, which also describes them for grouping. False if one is damaged."""
        self.photos = sorted({self.shots[name].photo.digest for name in self.plain})
        if self.old.compared == self._comparison():
            return True
        features = self.features()
        new = [job for job in self.plain.values() if job.inputs[0].shot.photo.digest not in features]
        splitting, options = self.recipe.splitting, self.recipe.augmenting
        growth = (
            splitting.ratio[0] / sum(splitting.ratio) * (options.copies + options.mosaic)
            if splitting and options
            else 0
        )
        self._require_sources(new)
        results = self.outputs.render(new, "Writing images", growth)
        for job, result in zip(new, results, strict=True):
            photo = job.inputs[0].shot.photo.digest
            if result.problem:
                self.new.damaged = self.new.damaged | {photo: result.problem}
            else:
                features[photo] = result.features or b""
        return not any(result.problem for result in results)

    def features(self) -> dict[str, bytes]:
        if self._features is None:
            stored = state.load(self.parent, state.FEATURES, tuple[int, dict[str, bytes]])
            self._features = stored[1] if stored and stored[0] == scenes.VERSION else {}
        return self._features

    def _comparison(self) -> str:
        return digest_of(scenes.VERSION, self.photos, self.recipe.splitting is not None)

    def _split(self, reshuffle: bool) -> None:
        new, splitting = self.new, self.recipe.splitting
        if new.compared != self._comparison():
            new.compared = self._comparison()
            features = {photo: self.features()[photo] for photo in self.photos}
            new.overlaps = scenes.find_overlaps(features, self.workers.map) if splitting else []
        if splitting:
            new.deal = deal(
                [self.shots[name] for name in self.plain], splitting, new.overlaps, self.old.deal, reshuffle
            )
            new.findings += new.deal.findings
            for name, place in new.deal.places.items():
                if place.split is None:
                    new.status[name] = "held out"
                    del self.plain[name]

    def _render(self) -> list[str]:
        """Get every image, and return the keys of the jobs."""
        outputs = self.outputs
        missing = outputs.missing(list(self.plain.values()))
        self._require_sources(missing)
        options = self.recipe.augmenting
        training = sum(self.places[job.inputs[0].shot.id].split == "train" for job in missing) if options else 0
        growth = training / len(missing) * (options.copies + options.mosaic) if options and missing else 0
        for job, result in zip(missing, outputs.render(missing, "Writing images", growth), strict=True):
            if result.problem:
                raise PowerdataError(str(Finding(as_text(job.inputs[0].file), *result.problem)))

        jobs = list(augmenting_jobs(self.plain, outputs.images, self.places, self.recipe))
        missing = outputs.missing(jobs)
        stranded = [job for job in missing if not all(given.file for given in job.inputs)]
        keys = {job.key: job.key for job in (*self.plain.values(), *jobs)} | self._filtered(stranded)
        outputs.render([job for job in missing if keys[job.key] == job.key], "Augmenting")
        return list(keys.values())

    def _filtered(self, jobs: list[Job]) -> dict[str, str]:
        """Stand in for jobs whose sources are gone with those of their earlier images that are still right."""
        old, options = self.old_recipe.augmenting, self.recipe.augmenting
        if not jobs or not options:
            return {}
        fewer = old and structs.replace(
            old, copies=min(old.copies, options.copies), mosaic=min(old.mosaic, options.mosaic)
        )
        if fewer != options:
            self._require_sources(jobs)
        earlier = {image.name: image for images in self.outputs.earlier.values() for image in images}
        sound = {
            s for s, job in self.plain.items() if job.key in self.outputs.earlier and self.places[s].split == "train"
        }
        keys, wanted, kept = {}, 0, 0
        for job in jobs:
            names = [
                n
                for given in job.inputs
                for image in given.training
                for own in augmented_names(image, options)
                for n in own
            ]
            images = [earlier[name] for name in names if name in earlier and sound.issuperset(earlier[name].shots)]
            keys[job.key] = key = digest_of(job.key, [image.digest for image in images])
            self.outputs.adopt(key, images)
            if key not in self.outputs.images:
                self._require_sources([job])
            wanted, kept = wanted + len(names), kept + len(images)
        notify(f"Without the sources nothing is redrawn: {kept:,} of {wanted:,} augmented images are kept.")
        return keys

    def _require_sources(self, jobs: list[Job]) -> None:
        lacking = [given.shot for job in jobs for given in job.inputs if not given.file]
        if lacking:
            paths = ", ".join(sorted({as_text(self.intake.paths[shot.source]) for shot in lacking}))
            raise PowerdataError(
                f"{paths}: this source is missing, and the photos of {counted(len(lacking), 'shot')} in it are needed, "
                f"such as {lacking[0].id}.\nPut it back, or name its new place: powerdata build SOURCE -o DATASET. "
                "Nothing was changed."
            )

    def _commit(self, keys: list[str]) -> Summary:
        new, commit, classes = self.new, self.commit, self.new.classes.table
        new.findings = sorted(set(new.findings))
        own = self.old if self.parent == self.root else state.load(self.root, state.CATALOG, Catalog) or Catalog()
        self.outputs.stage(keys)
        listing = Listing((self.outputs.images[key] for key in keys), classes, self.places, self.recipe)
        members = {name: listing.members(name) for name in list_names(self.recipe)}
        contents = digest_of(sorted(keys), classes)
        fingerprint = digest_of(contents, [members.get(name) for name in ("train", "val", "test")])[:16]

        commit.ours |= {name: written.digest for name, written in own.files.items()}
        table = shots_table(map(self._row, self.shots))
        files = {f"annotations/{name}.json": (digest_of(contents, m), listing.coco(m)) for name, m in members.items()}
        new.files = {}
        for name, (inputs, parts) in (files | {"shots.csv": (digest_of(table), iter([table]))}).items():
            stands = name in commit.present and name in own.files and own.files[name].inputs == inputs
            new.files[name] = own.files[name] if stands else Written(inputs, commit.put(name, parts))
        commit.remove(own.files.keys() - new.files.keys())

        if self._features is not None or self.parent != self.root:
            known = {shot.photo.digest for shot in self.shots.values()}
            features = {photo: value for photo, value in self.features().items() if photo in known}
            commit.put_state(state.FEATURES, state.packed((scenes.VERSION, features)))
        commit.put_state(state.READ_CACHE, state.packed(self.cache.now))
        commit.put_state(state.CATALOG, state.packed(new))
        rule = new.deal.rule if new.deal else ""
        recipe = with_paths(self.recipe, lambda path: relative(path, self.root))
        sources = [relative(path, self.root) for path in self.intake.paths]
        commit.put_state(
            state.MANIFEST, to_json(Manifest(state.FORMAT_VERSION, sources, recipe, classes, rule, fingerprint))
        )
        commit.finish()

        for path in sorted(self.intake.gone):
            notify(f"{as_text(path)}: this source is missing, so its shots stay as they were last read.")
        lists = {name: counts_of([listing.images[i] for i in m], classes) for name, m in members.items()}
        before = {s.id: s for s in merged(own.sources, own.source_names) if own.status.get(s.id) == "ok"}
        after = {name: self.shots[name] for name in self.plain}
        left_out = Counter[str](status for status in new.status.values() if status != "ok")
        left_out["unlabelled"] = sum(len(source.unlabelled) for source in new.sources)
        left_out["unreadable"] = sum(f.severity == "error" for source in new.sources for f in source.findings)
        repairs = sum((Counter(source.tally) for source in new.sources), Counter[str]())
        everything = lists["all"]
        return Summary(
            everything.shots,
            everything.images,
            everything.annotations,
            self.root,
            fingerprint,
            list(classes),
            rule,
            lists,
            changes_between(before, after, len(commit.written), len(commit.removed)),
            dict(+left_out),
            dict(repairs),
            new.findings,
        )

    def _row(self, name: str) -> list[object]:
        shot, place = self.shots[name], self.places.get(name)
        file = self.intake.path_of(shot.source, shot.photo_path or shot.annotation_path)
        where = [place.group, place.split or "", place.fold or ""] if place else ["", "", ""]
        return [name, as_text(relative(file, self.root)), *where, self.new.status[name]]
