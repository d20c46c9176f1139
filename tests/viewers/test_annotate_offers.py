"""The corrections of `validate` in the real Labelme."""

import json

import numpy as np
from labelling import windows  # noqa: F401
from line_scenes import photo_of, wire, write_shot
from making import raster
from spoilt_cables import CABLES, LABELS, ROWS, SIZE, cable, doubts_of, judged

import powerdata
from powerdata.photos import encode, encode_mask
from powerdata.store.suspects import read_doubts, read_suspects
from powerdata.viewers.labelme.offers import SUFFIXES


def offered(dataset, name):
    """Return the number in Labelme's list of each of a shot's offers, by kind."""
    [shot] = [shot for shot in dataset if shot.id.endswith(name)]
    return {doubt.kind: len(shot.shapes) + n for n, doubt in enumerate(read_doubts(dataset.root, [shot]))}


def annotate(dataset, monkeypatch, **steps):
    monkeypatch.setenv("LABELME_USER_DOES", json.dumps({f"{name}.png": own for name, own in steps.items()}))
    result = powerdata.annotate(dataset.root)
    powerdata.build(dataset.root, workers=1)
    return result, powerdata.open_dataset(dataset.root)


def mask(shapes):
    return raster([np.ravel(shape["points"]).tolist() for shape in shapes], SIZE)


def iou(shot, shapes):
    made, true = raster([np.ravel(g.exterior.coords).tolist() for g in shot.geometries()], SIZE), mask(shapes)
    return (made & true).sum() / (made | true).sum()


def test_an_offer_counts_only_when_accepted_and_a_deleted_one_stays_away(windows, tmp_path, monkeypatch):
    names = ("accepted", "deleted", "drawn", "edited", "passed")
    for seed, name in enumerate(names):
        write_shot(tmp_path / "source" / name, CABLES, SIZE, LABELS, seed=seed)
    dataset = judged(tmp_path / "source")
    before = {name: (tmp_path / f"source/{name}.json").read_bytes() for name in names}
    assert len(powerdata.annotate(dataset.root, list_only=True).suspect) == 5
    monkeypatch.setattr("powerdata.store.suspects.doubt_shortlist", list)
    own = cable(ROWS["missing"])["points"]

    result, after = annotate(
        dataset,
        monkeypatch,
        accepted=[
            ["edit", n, "cable" if kind == "short" else None] for kind, n in offered(dataset, "accepted").items()
        ],
        deleted=[["delete", n] for n in sorted(offered(dataset, "deleted").values(), reverse=True)],
        drawn=[["draw", "polygon", own], ["edit", offered(dataset, "drawn")["missing"]]],
        edited=[["drag", 0, 0, [1, 33]], ["drag", offered(dataset, "edited")["missing"], 0, [1, 90]]],
        passed=[["untick"]],
    )

    [window] = windows()
    assert sorted(window["shown"]["passed.png"][len(LABELS) :]) == sorted(f"cable{end}" for end in SUFFIXES.values())
    assert window["colours"]["cable (add?)"] != window["colours"]["cable"]
    assert sorted(file.stem for file in result.saved) == ["accepted", "drawn", "edited"]
    assert [len(after[name].shapes) for name in names] == [len(CABLES), 6, 7, 6, 6]
    assert [category.name for category in after.classes] == ["cable"]
    for name in names:
        saved = (tmp_path / f"source/{name}.json").read_bytes()
        assert (saved == before[name]) == (name in ("deleted", "passed"))
        assert b"suggested" not in saved and b"powerdataOffer" not in saved and b"powerdataReplaced" not in saved

    mended = after["accepted"]
    assert (
        iou(mended, CABLES) > 0.7 and not doubts_of(after, mended) and len(mended.by_model) == len(mended.fitted) == 5
    )
    said = [mended.attributes_of(position) for position in range(len(CABLES))]
    assert list(filter(None, said)) == [{"damaged": True, "description": "broken strand"}]
    shapes = json.loads((tmp_path / "source/accepted.json").read_bytes())["shapes"]
    assert [(shape["shape_type"], shape["span"]) for shape in shapes if "span" in shape] == [("linestrip", "S3")]

    assert (result.done, result.waiting) == (4, 1)
    assert {each.shot: each.kind != "none" for each in read_suspects(after.root, after)} == {
        "deleted": False,
        "passed": True,
    }
    again = judged(tmp_path / "source")
    assert {doubt.shot for doubt in read_doubts(again.root, again)} == {"drawn", "edited", "passed"}


def test_a_cable_is_mended_in_a_mask_where_it_crosses_another(windows, tmp_path, monkeypatch):
    steep, level = wire((200, 0), (420, 480), width=7), cable(200, 7)
    for name, seed in (("crossed", 0), ("kept", 1)):
        for folder, data in (
            ("images", encode(photo_of([steep, level], SIZE, seed), ".png")),
            ("masks", encode_mask(mask([steep, cable(212, 7)]).astype(np.uint8))),
        ):
            (tmp_path / "source" / folder).mkdir(parents=True, exist_ok=True)
            (tmp_path / "source" / folder / f"{name}.png").write_bytes(data)
    dataset = judged(tmp_path / "source", line_width=4)
    assert offered(dataset, "crossed") == {"shifted": 1}

    result, after = annotate(dataset, monkeypatch, crossed=[["edit", 1]], kept=[["delete", 1]])

    assert [file.name for file in result.saved] == ["crossed.json"] and not result.waiting
    mended = after["images/crossed"]
    assert len(mended.shapes) == 2 and not mended.strokes and iou(mended, [steep, level]) > 0.85
