"""What a build keeps on the disk comes back as it went in."""

import io
from random import Random

import msgspec
import pytest
from making import tree, write_shots

import powerdata
from powerdata import limits
from powerdata.pipeline import buffers
from powerdata.shots import Photo
from powerdata.store import state
from powerdata.store.spool import Shelf, Spool
from powerdata.transforms.options import Augmenting, Tiling
from powerdata.transforms.sample import image_count


@pytest.mark.parametrize("seed", range(5))
def test_a_shelf_is_a_dict(seed):
    random = Random(seed)
    expected = {"stored": b"one", "é": b""}
    packed = msgspec.msgpack.decode(state.to_msgpack(expected), type=dict[str, msgspec.Raw])
    shelf = Shelf(bytes, Spool(io.BytesIO()), packed)
    for _ in range(200):
        key = random.choice(["stored", *"abcdefgh"])
        assert shelf.get(key) == expected.get(key)
        if random.random() < 0.2:
            assert shelf.pop(key, None) == expected.pop(key, None)
        else:
            shelf[key] = expected[key] = random.randbytes(random.randrange(300))
    assert dict(shelf) == expected == msgspec.msgpack.decode(b"".join(shelf.to_msgpack()))
    assert dict(shelf.only(["é", "absent"])) == {"é": b""}


def test_lists_are_the_same_in_blocks_of_any_size(tmp_path, monkeypatch):
    source = write_shots(tmp_path / "source", 8)
    whole = powerdata.build(source, output=tmp_path / "whole", tile=128, folds=2).dataset
    monkeypatch.setattr("powerdata.store.spool._BLOCK_BYTES", 7)
    parts = powerdata.build(source, output=tmp_path / "parts", tile=128, folds=2)
    assert tree(parts.dataset) == tree(whole)
    assert parts.changes.files_written == len(tree(whole, ("images/", "masks/", "annotations/", "shots.csv")))
    assert not buffers._spare


def test_damage_inside_one_record_of_images_counts_as_absence(tmp_path):
    dataset = powerdata.build(write_shots(tmp_path / "source", 3), output=tmp_path / "dataset", tile=128).dataset
    before = tree(dataset)
    jobs = msgspec.msgpack.decode((dataset / state.IMAGES).read_bytes())
    jobs[max(jobs)][-1][1] = "no width"
    (dataset / state.IMAGES).write_bytes(state.to_msgpack(jobs))
    powerdata.build(dataset)
    assert tree(dataset) == before


def test_the_limit_admits_a_hundred_thousand_4k_shots():
    options, tiles = Augmenting(), image_count(Photo("", 4096, 2160, "JPEG"), Tiling())
    assert 100_000 * tiles * (1 + options.copies + options.mosaic) <= limits.IMAGES
