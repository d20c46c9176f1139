"""Commands on plain sources fit each stroke once."""

import json

import pytest
from raw_flight import contents, write_strokes

import powerdata
from powerdata.sources import strokes
from powerdata.store.source_dataset import open_sources


@pytest.fixture
def fitted(tmp_path, monkeypatch):
    """The ids of the shots that are fitted, in turn."""
    names, fit = [], strokes._fit_shot
    monkeypatch.setattr(strokes, "_fit_shot", lambda encoding, item: names.append(item[0].id) or fit(encoding, item))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_strokes(tmp_path / "source", "a")
    return names


def test_only_a_changed_stroke_is_fitted_again_and_a_build_trusts_no_cache(fitted, tmp_path):
    source = tmp_path / "source"
    before, first = contents(source), open_sources(source).shots
    assert "no-cable" in [finding.code for finding in powerdata.check(source).findings]
    assert (open_sources(source).shots, fitted, contents(source)) == (first, ["a"], before)
    labels = json.loads((source / "a.json").read_text())
    labels["shapes"][0]["points"][0][0] += 50
    (source / "a.json").write_text(json.dumps(labels))
    assert open_sources(source).shots["a"].shapes != first["a"].shapes
    powerdata.convert(source, output=tmp_path / "dataset")
    assert fitted == ["a"] * 3


def test_a_damaged_or_blocked_cache_costs_only_time(fitted, tmp_path, monkeypatch):
    first = open_sources(tmp_path / "source").shots
    (file,) = tmp_path.glob("cache/powerdata/fits/*")
    file.write_bytes(file.read_bytes()[:-9])
    assert open_sources(tmp_path / "source").shots == first
    monkeypatch.setenv("XDG_CACHE_HOME", str(file))
    assert open_sources(tmp_path / "source").shots == first
    assert fitted == ["a"] * 3
