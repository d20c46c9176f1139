"""A photo of many cables with one mistake of each kind in its labels, and what the starter makes of it."""

from line_scenes import wire, write_shot

import powerdata
from powerdata.geometry.raster import draw_mask, rings_of
from powerdata.scoring.doubts.judge import judge_lines
from powerdata.store.suspects import Suspect, write_suspects

SIZE = (640, 480)
ROWS = {"right": 30, "missing": 90, "shifted": 150, "short": 210, "wide": 270, "narrow": 330, "spurious": 400}
"""Where each cable starts. It ends 20 px lower."""


def cable(row, width=5, until=1.0):
    return wire((0, row), (SIZE[0] * until, row + 20 * until), width=width)


CABLES = [cable(row, 9 if kind == "narrow" else 5) for kind, row in ROWS.items() if kind != "spurious"]
LABELS = [
    cable(ROWS["right"]),
    cable(ROWS["shifted"] + 7.5) | {"flags": {"damaged": True}, "description": "broken strand", "span": "S3"},
    cable(ROWS["short"], until=0.5),
    cable(ROWS["wide"], 18),
    cable(ROWS["narrow"], 2),
    cable(ROWS["spurious"]),
]


def write_spoilt(path):
    write_shot(path, CABLES, SIZE, LABELS)


def doubts_of(dataset, shot):
    """Judge a shot as `validate` does where its model has learnt nothing."""
    size = shot.photo.width, shot.photo.height
    pairs = list(zip(shot.shapes, shot.geometries(), strict=True))
    target = draw_mask([rings_of(each) for shape, each in pairs if shape.label in dataset.line_classes], size)
    ignored = draw_mask([rings_of(each) for shape, each in pairs if shape.crowd], size)
    return judge_lines(dataset, shot, dataset.pixels(shot), target, 1 - ignored).doubts


def judged(source, **options):
    """Build a dataset beside its source, store a ranking of it, and return it."""
    root = powerdata.convert(source, output=source.parent / "dataset", workers=1, **options).dataset
    dataset = powerdata.open_dataset(root)
    doubts = {shot.id: doubts_of(dataset, shot) for shot in dataset}
    suspects = [Suspect.by_worst(shot, doubts[shot.id]) for shot in dataset]
    write_suspects(dataset.root, suspects, [doubt for own in doubts.values() for doubt in own])
    return dataset
