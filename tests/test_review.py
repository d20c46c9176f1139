import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from browser import page  # noqa: F401

import powerdata
from powerdata import photos
from powerdata.curate.suspects import Suspect, write_suspects
from powerdata.curate.verdicts import Verdict, read_verdicts, write_verdicts
from powerdata.synthetic import write_aerial
from powerdata.viewers import mongo


@pytest.fixture
def psutil(monkeypatch):
    """Skips where FiftyOne, which brings psutil, or MongoDB is absent."""
    if not find_spec("fiftyone"):
        pytest.skip("FiftyOne is not installed")
    monkeypatch.delenv(mongo.URI_VARIABLE, raising=False)
    try:
        mongo.find_mongod()
    except powerdata.PowerdataError:
        pytest.skip("mongod is not on PATH")
    return pytest.importorskip("psutil")


@pytest.fixture
def dataset(tmp_path):
    first, second, *_ = write_aerial(tmp_path / "source", 6, size=(400, 240), frames=1)
    (tmp_path / "source/twin").mkdir()
    for file in (first, first.with_suffix(".json")):
        shutil.copy(file, tmp_path / "source/twin")
    file = second.with_suffix(".json")
    labels = json.loads(file.read_text())
    labels["shapes"].append({"label": "tower", "points": [[5, 5]], "shape_type": "point"})
    file.write_text(json.dumps(labels))
    powerdata.build(
        tmp_path / "source", output=tmp_path / "线路 dataset", tile=256, copies=0, group_by="shot", workers=1
    )
    return powerdata.open_dataset(tmp_path / "线路 dataset")


class App:
    """Asks the App's server what its page asks."""

    def __init__(self, url):
        self.origin, _, self.name = url.partition("/datasets/")

    def ask(self, path, body=None, method=None, **headers):
        data = body and json.dumps({"dataset": self.name, "view": [], **body}).encode()
        headers["Content-Type"] = "application/json"
        request = urllib.request.Request(self.origin + path, data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return answer.read()

    def graphql(self, query):
        return json.loads(self.ask("/graphql", {"query": query}))["data"]

    def samples(self):
        query = 'query { samples(dataset: "%s", view: [], first: 200, paginationData: false) { %s } }'
        nodes = "... on SampleItemStrConnection { edges { node { ... on ImageSample { sample } } } }"
        return [edge["node"]["sample"] for edge in self.graphql(query % (self.name, nodes))["samples"]["edges"]]

    def of(self, shot):
        return [sample for sample in self.samples() if sample["shot"] == shot]

    def tag(self, sample, name, on=True, **more):
        self.ask("/tag", {"sample_ids": [sample["_id"]], "changes": {name: on}, **more})

    def picture(self, path):
        return photos.decode(self.ask(f"/media?filepath={urllib.parse.quote(path)}"))


def kinds(root):
    return {(verdict.shot, verdict.kind) for verdict in read_verdicts(root)}


def built_shots(root):
    powerdata.build(root, workers=1)
    return {shot for image in powerdata.open_dataset(root).coco().images for shot in image.shots}


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def ended(psutil, processes):
    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(gone, processes))


def test_a_sample_tagged_in_chromium_is_gone_from_the_next_build_even_after_a_kill(psutil, dataset, page, tmp_path):
    (tmp_path / "temp").mkdir()
    command = [sys.executable, "-c", "from powerdata_cli.main import main; main()", "review", dataset.root]
    environment = os.environ | {"TMPDIR": str(tmp_path / "temp")}
    with subprocess.Popen([*command, "--no-browser", "--port", "0"], stderr=subprocess.PIPE, env=environment) as ours:
        try:
            url = next(line for line in ours.stderr if b"http://" in line).split()[-1].decode()
            started = psutil.Process(ours.pid).children(recursive=True)
            listening = [each for process in started for each in process.net_connections() if each.status == "LISTEN"]
            assert [each.laddr.ip for each in listening] == ["127.0.0.1"] * 2
            assert App(url).graphql("query { doNotTrack }") == {"doNotTrack": True}

            page.route(lambda address: not address.startswith(App(url).origin), lambda route: route.abort())
            page.set_default_timeout(90_000)
            page.goto(url)
            page.get_by_role("button", name="Dismiss").click()
            page.locator("[data-cy=looker] canvas").first.hover()
            page.locator("[data-cy=looker]").first.click(position={"x": 19, "y": 19})
            page.locator("[data-cy=action-tag-sample-labels]").click()
            page.locator("[data-cy=tagger-switch-sample]").click()
            page.locator("[data-cy=sample-tag-input]").fill("reject")
            page.keyboard.press("Enter")
            with page.expect_response("**/tag"):
                page.locator("[data-cy=button-Apply]").click()
        finally:
            ours.kill()
    assert kinds(dataset.root) == {(min(dataset.shots), "reject")}
    until(lambda: ended(psutil, started))
    assert not list((tmp_path / "temp").glob("powerdata-*"))
    assert built_shots(dataset.root) == dataset.shots.keys() - {min(dataset.shots)}


def test_tags_on_tiles_apply_to_shots_spare_other_verdicts_and_survive_a_crash_of_the_app(psutil, dataset):
    bad, wrong, blurred, restored, elsewhere, *_ = dataset.shots.values()
    write_verdicts(dataset.root, [Verdict(restored.photo.digest, "reject", restored.id)])
    assert restored.id not in built_shots(dataset.root)
    started = []

    def work(url):
        app = App(url)
        (whole,) = app.of(restored.id)
        assert (whole["tags"], whole["status"]) == (["reject"], "rejected")
        others = [
            Verdict(blurred.photo.digest, "clean", blurred.id),
            Verdict(elsewhere.photo.digest, "reject", elsewhere.id),
        ]
        write_verdicts(dataset.root, read_verdicts(dataset.root) + others)
        app.tag(whole, "reject", False)
        assert app.of(elsewhere.id)[0]["tags"] == ["reject"]

        app.tag(app.of(bad.id)[0], "relabel")
        app.tag(app.of(bad.id)[1], "relabel", False)
        app.tag(app.of(bad.id)[0], "reject")
        assert [(tile["tags"], tile["verdict"]) for tile in app.of(bad.id)] == [(["reject"], ["reject"])] * 2
        app.tag(app.of(wrong.id)[0], "reject", target_labels=True, label_fields=["polygons"])
        app.tag(next(sample for sample in app.samples() if " + " in sample["shot"]), "reject")
        assert app.picture(app.of(bad.id)[0]["mask"]["mask_path"]).shape == (256, 256, 3)

        (server,) = [each for each in psutil.Process().children() if "review_server" in " ".join(each.cmdline())]
        started.extend(server.children(recursive=True))
        server.kill()

    with pytest.raises(powerdata.PowerdataError, match="App stopped"):
        powerdata.review(dataset.root, tiles=True, port=0, browser=False, while_open=work)
    expected = {(bad.id, "reject"), (wrong.id, "relabel"), (blurred.id, "clean"), (elsewhere.id, "reject")}
    assert kinds(dataset.root) == expected
    until(lambda: started and ended(psutil, started))
    assert built_shots(dataset.root) == dataset.shots.keys() - {shot for shot, _ in expected}


def test_a_copy_without_sources_is_reviewed_on_a_named_server_and_carried_back(psutil, dataset, tmp_path, monkeypatch):
    import pymongo

    first, second, gone, *_ = dataset.shots.values()
    copy = shutil.copytree(dataset.root, tmp_path / "far/away/copy")
    write_verdicts(copy, [Verdict(gone.photo.digest, "reject", gone.id)])
    powerdata.build(copy, workers=1)
    write_suspects(copy, [Suspect.of(second, 1, "missing", (100, 60, 200, 120))])

    def work(url):
        app = App(url)
        views = app.graphql(f'query {{ savedViews(datasetName: "{app.name}") {{ name }} }}')["savedViews"]
        assert {"train", "val", "test", "duplicates", "suspects"} <= {view["name"] for view in views}
        shown = {sample["shot"]: sample for sample in app.samples()}
        assert shown.keys() == dataset.shots.keys()
        sample, place = shown[second.id], dataset.places[second.id]
        assert (sample["split"], sample["group"], sample.get("fold") or 0) == (place.split, place.group, place.fold)
        assert [line["label"] for line in sample["polygons"]["polylines"]] == [shape.label for shape in second.shapes]
        assert (sample["suspect_rank"], sample["suspect_region"]["bounding_box"]) == (1, [0.25, 0.25, 0.5, 0.5])
        assert {name for name in shown if shown[name].get("duplicate_of")} == {first.id, f"twin/{first.id}"}
        assert "no-area: 1 shape without area, such as a point, skipped." in sample["findings"]
        assert not shown[gone.id]["findings"]
        assert np.abs(app.picture(sample["filepath"]).astype(int) - dataset.pixels(second)).mean() < 3
        assert app.picture(sample["mask"]["mask_path"]).any()
        assert app.picture(shown[gone.id]["thumbnail"]).shape == (240, 400, 3)
        with pytest.raises(urllib.error.HTTPError, match="400"):
            app.ask("/fiftyone", Host="example.test")
        with pytest.raises(urllib.error.HTTPError, match="403"):
            app.ask(f"/dataset/{app.name}/sample/{sample['_id']}", {"polygons": None}, "PATCH")
        app.tag(sample, "relabel")
        # Deleting a sample in the App must not count as taking its tag away.
        (collection,) = [name for name in database.list_collection_names() if name.startswith("samples.")]
        assert database[collection].delete_one({"shot": gone.id}).deleted_count

    with mongo.database() as uri, pymongo.MongoClient(uri) as client:
        monkeypatch.setenv(mongo.URI_VARIABLE, uri)
        database = client.fiftyone
        result = powerdata.review(copy, port=0, browser=False, while_open=work)
        assert database.datasets.count_documents({}) == 0
    assert (result.reject, result.relabel, result.needs_build) == ([gone.id], [second.id], True)
    assert not (tmp_path / "far/away/source").exists()

    write_verdicts(dataset.root, [Verdict(first.photo.digest, "reject", first.id)])
    merged = powerdata.review(dataset.root, merge=copy)
    assert (merged.reject, merged.relabel) == ([first.id, gone.id], [second.id])


def test_a_port_in_use_is_named(psutil, dataset, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} cannot be used" in cli("review", dataset.root, "--port", port, code=1).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins for mongod are shell scripts")
def test_mongodb_is_the_named_one_else_the_bundled_one_else_the_one_on_path(tmp_path, monkeypatch):
    info = tmp_path / "site/fiftyone_db-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: fiftyone-db\nVersion: 1\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv(mongo.URI_VARIABLE, raising=False)
    with pytest.raises(powerdata.PowerdataError, match="conda-forge mongodb"):
        mongo.find_mongod()
    for program in (tmp_path / "bin/mongod", tmp_path / "site/fiftyone/db/bin/mongod"):
        program.parent.mkdir(parents=True)
        program.write_text("#!/bin/sh\necho this processor lacks AVX\n")
        program.chmod(0o755)
        assert Path(mongo.find_mongod()) == program
    with pytest.raises(powerdata.PowerdataError, match=r"did not start\.\s+this processor lacks AVX"), mongo.database():
        pass
    monkeypatch.setenv(mongo.URI_VARIABLE, "mongodb://127.0.0.1:1")
    assert mongo.find_mongod() is None
