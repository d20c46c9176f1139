import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from making import write_shots
from PIL import Image
from pycocotools.coco import COCO

import powerdata
from powerdata.exporting.folder import FILE_NAME, write_folder
from powerdata.exporting.layouts import each_image, image_exporter, lines_of
from powerdata.exporting.registry import EXPORTERS
from powerdata.formats.coco_types import CocoAnnotation
from powerdata.formats.labelme.writing import labelme_bytes
from powerdata.formats.voc import voc_values
from powerdata.formats.yolo import yolo_config, yolo_labels
from powerdata.geometry.raster import mask_of, rings_of, rle_of
from powerdata.shots import Category, Shape
from powerdata.store.line_labels import label_mask, only_lines
from powerdata.store.verdicts import Verdict, write_verdicts
from powerdata.synthetic import write_aerial

FORMATS = ["yolo", "voc", "coco", "labelme", "masks"]
KEYHOLE = shapely.box(10, 10, 40, 40) - shapely.box(20, 20, 30, 30)
TWO_PIECES = shapely.box(50, 10, 90, 12) | shapely.box(100, 20, 150, 22)
VOID = shapely.box(0, 80, 20, 100)


def label(folder, name, *shapes, suffix=".jpg", exif=None, mode="RGB"):
    photo = folder / f"{name}{suffix}"
    photo.parent.mkdir(parents=True, exist_ok=True)
    # Grey, because JPEG decoders differ in how they spread colour.
    pixels = np.random.default_rng(list(name.encode())).integers(0, 256, (100, 160), np.uint8)
    tags = Image.Exif()
    if exif:
        tags[274] = exif
    Image.fromarray(pixels).convert(mode).save(photo, exif=tags)
    size = (100, 160) if exif and exif > 4 else (160, 100)
    drawn = [Shape(text, geometry.wkb, *crowd) for text, geometry, *crowd in shapes]
    (folder / f"{name}.json").write_bytes(labelme_bytes(drawn, photo.name, *size))


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def pixels_of(rings, height=100, width=160):
    return mask_of([rle_of(rings, height, width)], height, width)


def yolo_rows(text, height=100, width=160):
    rows = [row.split() for row in text.splitlines()]
    rings = [(np.array(row[1:], float).reshape(-1, 2) * (width, height)).ravel().tolist() for row in rows]
    return [(int(row[0]), pixels_of([ring], height, width)) for row, ring in zip(rows, rings, strict=True)]


@pytest.fixture(scope="module")
def aerial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("aerial")
    write_aerial(folder / "source", 8, size=(400, 240), frames=1)
    options = {"tile": 256, "ratio": "2:1:1", "folds": 2, "group_by": "shot", "workers": 1}
    powerdata.build(folder / "source", output=folder / "dataset", **options)
    return powerdata.open_dataset(folder / "dataset")


@pytest.fixture
def odd(tmp_path):
    """A dataset of one shot with a hole, an object in two pieces, a region to ignore and a crowd."""
    shapes = [("tower", KEYHOLE), ("cable", TWO_PIECES), ("void", VOID), ("tower", shapely.box(140, 80, 150, 90), True)]
    label(tmp_path / "source", "线路 3/塔_01.5%", *shapes)
    powerdata.convert(tmp_path / "source", output=tmp_path / "dataset", workers=1)
    return tmp_path / "dataset"


def test_yolo_keeps_holes_and_gives_an_object_in_pieces_one_row(odd, cli, tmp_path):
    result = cli("export", odd, "--format", "yolo")
    (labels,) = (tmp_path / "export-yolo/labels/all").iterdir()
    assert [(index, mask.sum()) for index, mask in yolo_rows(labels.read_text())] == [(1, 800), (0, 180)]
    assert "2 such annotations became background" in result.stderr
    assert "val: null" in (tmp_path / "export-yolo/data.yaml").read_text()


def test_voc_keeps_holes_and_marks_void_and_crowds_255(odd, tmp_path):
    powerdata.export(odd, format="voc", output=tmp_path / "voc")
    (name,) = (tmp_path / "voc/ImageSets/Segmentation/all.txt").read_text("utf-8").splitlines()
    with Image.open(tmp_path / f"voc/SegmentationClass/{name}.png") as image:
        values, counts = np.unique(image, return_counts=True)
        assert (image.mode, image.getpalette()[3:9]) == ("P", [128, 0, 0, 0, 128, 0])
    assert dict(zip(values[1:], counts[1:], strict=True)) == {1: 180, 2: 800, 255: 500}
    assert (tmp_path / "voc/class_names.txt").read_text().split() == ["_background_", "cable", "tower"]
    assert (tmp_path / f"voc/JPEGImages/{name}.jpg").is_file()


@pytest.mark.parametrize("layout", ["voc", "masks"])
def test_255_hides_a_cable_just_where_training_ignores_it(tmp_path, layout):
    over = [("void", 10), ("cable", 40), ("tower", 70)]
    crowds = [(name, shapely.box(x, 40, x + 20, 60), True) for name, x in over]
    label(tmp_path / "source", "a", ("cable", shapely.box(0, 48, 160, 52)), *crowds)
    dataset = powerdata.convert(tmp_path / "source", output=tmp_path / "dataset").dataset
    out = powerdata.export(dataset, format=layout, output=tmp_path / "out").output
    again = powerdata.convert(out, output=tmp_path / "again").dataset

    def as_trained(root):
        lines = only_lines(powerdata.open_dataset(root).coco()).annotations
        return label_mask([(each.iscrowd, each.segmentation) for each in lines], (160, 100), (160, 100))

    assert as_trained(dataset)[50, 20:120:30].tolist() == [255, 255, 1, 1]
    assert (as_trained(again)[48:52] == as_trained(dataset)[48:52]).all()


def test_an_export_shares_no_file_with_the_dataset_and_keeps_those_that_stay(odd, tmp_path):
    out = powerdata.export(odd, format="yolo", output=tmp_path / "out").output
    (image,) = out.glob("images/*/*")
    first = image.stat()
    assert first.st_nlink == 1
    powerdata.export(odd, format="yolo", output=out)
    assert (image.stat().st_ino, image.stat().st_mtime_ns) == (first.st_ino, first.st_mtime_ns)
    image.write_bytes(b"retouched")
    assert powerdata.check(odd).ok
    with pytest.raises(powerdata.PowerdataError, match="changed since the last export"):
        powerdata.export(odd, format="yolo", output=out)


def test_coco_keeps_holes_and_is_ascii(odd, tmp_path):
    powerdata.export(odd, format="coco", output=tmp_path / "coco")
    file = tmp_path / "coco/annotations/instances_all.json"
    coco = COCO(file)
    found = [(coco.annToMask(each).sum(), each["iscrowd"]) for each in coco.anns.values()]
    assert found == [(800, 0), (180, 0), (400, 1), (100, 1)]
    assert file.read_bytes().isascii()
    assert (tmp_path / "coco/images" / coco.imgs[1]["file_name"]).is_file()


def test_labelme_keeps_ids_holes_parts_and_crowds(odd, tmp_path):
    powerdata.export(odd, format="labelme", output=tmp_path / "labelme")
    powerdata.convert(tmp_path / "labelme", output=tmp_path / "again", workers=1)
    again = powerdata.open_dataset(tmp_path / "again")
    assert list(again.shots) == ["线路 3/塔_01.5%"]
    assert [(each.area, each.iscrowd) for each in again.coco().annotations] == [(800, 0), (180, 0), (400, 1), (100, 1)]


@given(st.lists(st.lists(st.tuples(st.integers(0, 1600), st.integers(0, 1000)), min_size=3, max_size=6), max_size=5))
def test_a_yolo_row_covers_exactly_the_pixels_of_its_annotation(outlines):
    hulls = [shapely.MultiPoint(np.divide(points, 10)).convex_hull for points in outlines]
    rings = rings_of(shapely.union_all([KEYHOLE, TWO_PIECES, *(hull for hull in hulls if hull.area)]), 2)
    row = yolo_labels([CocoAnnotation(1, 1, 7, 0, 0, (0, 0, 0, 0), rings)], {7: 0}, 160, 100)
    ((_, mask),) = yolo_rows(row.decode())
    assert np.array_equal(mask, pixels_of(rings))


@given(st.lists(st.text(min_size=1) | st.sampled_from(["no", "1", 'a: "b" #', "绝缘子🔌", "\\n"]), min_size=1))
def test_class_names_stay_text_in_yaml(names):
    yaml = pytest.importorskip("yaml")
    assert yaml.safe_load(yolo_config({}, names).decode("ascii"))["names"] == dict(enumerate(names))


def test_voc_refuses_more_classes_than_a_mask_holds():
    with pytest.raises(powerdata.PowerdataError, match="254 classes"):
        voc_values([Category(number, str(number)) for number in range(1, 256)])


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_supervision_reads_every_object_of_the_yolo_and_coco_exports(aerial, tmp_path, split):
    supervision = pytest.importorskip("supervision")
    yolo, coco = (
        powerdata.export(aerial.root, format=name, output=tmp_path / name).output for name in ("yolo", "coco")
    )
    truth, names = aerial.coco(split), {category.id: category.name for category in aerial.classes}
    load, exact = supervision.DetectionDataset, {"force_masks": True, "mask_rasterizer": "pycocotools"}
    from_yolo = load.from_yolo(f"{yolo}/images/{split}", f"{yolo}/labels/{split}", f"{yolo}/data.yaml", True)
    from_coco = load.from_coco(f"{coco}/images", f"{coco}/annotations/instances_{split}.json", **exact)
    for read in (from_yolo, from_coco):
        found = {os.path.basename(path): detections for path, detections in read.annotations.items()}
        assert len(found) == len(truth.images) and truth.annotations
        for image, annotations in zip(truth.images, truth.by_image().values(), strict=True):
            detections = found[image.file_name]
            assert [read.classes[i] for i in detections.class_id] == [names[each.category_id] for each in annotations]
            for index, annotation in enumerate(annotations):
                ours = pixels_of(annotation.segmentation, image.height, image.width).astype(bool)
                theirs = np.asarray(detections.mask[index])
                # For YOLO, supervision rounds vertices to whole pixels and draws the outline too.
                near = cv2.dilate(theirs.astype(np.uint8), np.ones((3, 3), np.uint8))
                # That moves what lies in the last half pixel off the image.
                near[-1], near[:, -1] = 1, 1
                assert np.array_equal(theirs, ours) if read is from_coco else near[ours].all()


def test_the_lists_of_every_export_are_the_datasets(aerial, tmp_path):
    yolo, voc, coco, labelme = (powerdata.export(aerial, format=f, output=tmp_path / f).output for f in FORMATS[:4])
    for name in aerial.subsets[1:]:
        images = aerial.coco(name).images
        files = sorted(image.file_name for image in images)
        if "fold" in name:
            listed = [yolo / line for line in (yolo / f"{name}.txt").read_text().splitlines()]
            assert f"{name}.txt" in (yolo / f"{name[:5]}.yaml").read_text()
        else:
            listed = list((yolo / "images" / name).iterdir())
        assert files and sorted(path.name for path in listed if path.is_file()) == files
        assert sorted(f"{s}.jpg" for s in (voc / f"ImageSets/Segmentation/{name}.txt").read_text().split()) == files
        assert sorted(i["file_name"] for i in COCO(coco / f"annotations/instances_{name}.json").imgs.values()) == files
        assert set((labelme / f"{name}.txt").read_text().split()) == {shot for i in images for shot in i.shots}


def test_the_line_pixels_of_a_voc_mask_are_the_datasets_mask(aerial, tmp_path):
    powerdata.export(aerial.root, format="voc", output=tmp_path)
    for image in aerial.coco().images:
        with Image.open(aerial.mask_path(image)) as ours:
            theirs = Image.open(tmp_path / "SegmentationClass" / aerial.mask_path(image).name)
            assert np.array_equal(np.asarray(theirs) == 1, np.asarray(ours) > 0)


def test_a_labelme_export_builds_the_same_masks_again(aerial, tmp_path):
    powerdata.export(aerial.root, format="labelme", output=tmp_path / "labelme")
    options = {"tile": 256, "ratio": "2:1:1", "folds": 2, "group_by": "shot", "workers": 1}
    powerdata.build(tmp_path / "labelme", output=tmp_path / "again", **options)
    assert contents(tmp_path / "again/masks") == contents(aerial.root / "masks") != {}


LOAD_IN_LABELME = """
import io, json, sys
import PIL.Image
from labelme._label_file import LabelFile
for name in sys.argv[1:]:
    file = LabelFile(name)
    PIL.Image.open(io.BytesIO(file.image_data)).convert("RGB").save(name + ".shown.png")
    print(json.dumps([[shape["label"], shape["group_id"]] for shape in file.shapes]))
"""


@pytest.mark.skipif(not find_spec("labelme"), reason="Labelme is not installed")
def test_labelmes_own_loader_shows_each_photo_as_we_read_it(tmp_path):
    if int(version("labelme").partition(".")[0]) > 6:
        pytest.skip("Labelme 7 has no Python API")
    shapes = [("绝缘子", KEYHOLE), ("cable", shapely.box(5, 5, 20, 7) | shapely.box(50, 5, 90, 7))]
    for orientation in range(1, 9):
        label(tmp_path / "source", f"exif{orientation}", *shapes, exif=orientation)
    label(tmp_path / "source", "deep", *shapes, suffix=".png", mode="I;16")
    label(tmp_path / "source", "turned", *shapes, suffix=".tif", exif=6)
    powerdata.convert(tmp_path / "source", output=tmp_path / "dataset", workers=1)
    powerdata.export(tmp_path / "dataset", format="labelme", output=tmp_path / "out")
    dataset = powerdata.open_dataset(tmp_path / "dataset")
    files = [tmp_path / "out" / f"{name}.json" for name in dataset.shots]
    loaded = subprocess.run([sys.executable, "-c", LOAD_IN_LABELME, *files], capture_output=True, check=True).stdout
    assert list(map(json.loads, loaded.splitlines())) == [[["绝缘子", None], ["cable", 2], ["cable", 2]]] * 10
    for file, shot in zip(files, dataset.shots.values(), strict=True):
        difference = np.asarray(Image.open(f"{file}.shown.png"), int) - dataset.pixels(shot)
        assert np.abs(difference).mean() < 3


@pytest.mark.parametrize("layout", FORMATS)
def test_a_copy_without_its_sources_exports_the_same_labels(aerial, tmp_path, layout):
    copy = shutil.copytree(aerial.root, tmp_path / "far/away/copy")
    here = contents(powerdata.export(aerial.root, format=layout, output=tmp_path / "here").output)
    there = contents(powerdata.export(copy, format=layout, output=tmp_path / "there").output)
    assert here.keys() == there.keys() and ".powerdata-output" in there
    pieced = (".jpg", FILE_NAME) if layout == "labelme" else ()
    assert all(here[name] == there[name] for name in here if not name.endswith(pieced))


@pytest.mark.parametrize("layout", FORMATS)
def test_an_export_over_an_earlier_one_leaves_nothing_stale(aerial, tmp_path, layout):
    copy = shutil.copytree(aerial.root, tmp_path / "far/away/copy")
    powerdata.export(aerial.root, format="yolo", output=tmp_path / "out")
    powerdata.export(aerial.root, format=layout, output=tmp_path / "out")
    (tmp_path / "out/notes.md").write_text("mine")
    powerdata.split(copy, folds=0, workers=1)
    write_verdicts(copy, [Verdict(shot.photo.digest, "reject", shot.id) for shot in list(aerial.shots.values())[:2]])
    powerdata.export(copy, format=layout, output=tmp_path / "out")
    powerdata.export(copy, format=layout, output=tmp_path / "fresh")
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh") | {"notes.md": b"mine"}
    assert set(os.listdir(tmp_path / "out")) == {*os.listdir(tmp_path / "fresh"), "notes.md"}


def test_verdicts_hold_before_the_next_build_and_only_labelme_gets_a_shot_to_relabel(aerial, tmp_path):
    copy = shutil.copytree(aerial.root, tmp_path / "copy")
    bad, wrong, *_ = aerial.shots.values()
    verdicts = [
        Verdict(bad.photo.digest, "reject", bad.id),
        Verdict(wrong.photo.digest, "relabel", wrong.id, wrong.labels_digest),
    ]
    write_verdicts(copy, verdicts)
    for layout in FORMATS:
        names = " ".join(contents(powerdata.export(copy, format=layout, output=tmp_path / layout).output))
        assert (bad.id in names, wrong.id in names) == (False, layout == "labelme")


def test_a_shot_that_a_build_left_out_for_relabelling_keeps_its_split_and_fold(cli, tmp_path):
    write_shots(tmp_path / "source", 10)
    cli("split", "source", "--folds", 2, "--workers", 1)
    before = powerdata.open_dataset(tmp_path / "dataset")
    cli("export", "--format", "labelme", "-o", "before")
    marked = {place.split: before.shots[name] for name, place in before.assignments.items() if place.split != "val"}
    write_verdicts(before.root, [Verdict(s.photo.digest, "relabel", s.id, s.labels_digest) for s in marked.values()])
    cli("build", "--workers", 1)
    assert "no place" not in cli("export", "--format", "labelme", "-o", "after").stderr
    assert contents(tmp_path / "after") == contents(tmp_path / "before")
    cli("split", "after", "--lists", "after", "-o", "again", "--workers", 1)
    again = powerdata.open_dataset(tmp_path / "again")
    assert {split: again.assignments[shot.id].split for split, shot in marked.items()} == {
        "train": "train",
        "test": "test",
    }

    cli("split", "--reshuffle", "--workers", 1)
    assert "2 shots with no place" in cli("export", "--format", "labelme").stderr


def test_a_folder_that_a_file_manager_has_looked_at_counts_as_empty(tmp_path):
    (tmp_path / ".DS_Store").write_bytes(b"view")
    write_folder(tmp_path, [("a", b"1")])
    assert contents(tmp_path).items() >= {".DS_Store": b"view", "a": b"1"}.items()


def test_a_folder_that_is_not_an_export_is_refused(odd, cli, tmp_path):
    before = contents(tmp_path)
    for folder in (tmp_path / "source", odd, odd / "shots.csv"):
        assert "not an earlier export" in cli("export", odd, "--format", "coco", "-o", folder, code=1).stderr
    assert contents(tmp_path) == before


def test_labels_corrected_in_an_export_are_not_overwritten(odd, cli, tmp_path):
    assert json.loads(cli("export", "--format", "labelme", "--json").stdout)["images"] == 1
    (file,) = (tmp_path / "export-labelme").glob("*/*.json")
    file.write_text(file.read_text().replace("tower", "pole"))
    before = contents(tmp_path / "export-labelme")
    for layout in ("labelme", "yolo"):
        assert file.name in cli("export", "--format", layout, "-o", "export-labelme", code=1).stderr
    assert contents(tmp_path / "export-labelme") == before


def test_a_failed_export_leaves_the_earlier_one_and_creates_nothing(odd, cli, tmp_path):
    cli("export", "--format", "voc")
    before = contents(tmp_path / "export-voc")
    next((odd / "images").iterdir()).unlink()
    for folder in ("export-voc", "new/folder"):
        assert "powerdata build" in cli("export", "--format", "coco", "-o", folder, code=1).stderr
    assert contents(tmp_path / "export-voc") == before and not (tmp_path / "new").exists()


def test_an_export_cut_short_is_replaced_by_the_next(tmp_path, monkeypatch):
    write_folder(tmp_path, [("a", b"1"), ("b", b"1")])
    replace = os.replace

    def until_b(source, target):
        if os.path.basename(target) == "b":
            raise KeyboardInterrupt
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", until_b)
        write_folder(tmp_path, [("a", b"2"), ("b", b"2")])
    write_folder(tmp_path, [("c", b"3")])
    assert sorted(os.listdir(tmp_path)) == [FILE_NAME, ".powerdata-output", "c"]


def test_a_newer_export_and_an_unknown_format_are_refused(odd, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / FILE_NAME).write_text('{"format_version": 2}')
    with pytest.raises(powerdata.PowerdataError, match="Upgrade"):
        powerdata.export(odd, format="voc", output=tmp_path / "out")
    with pytest.raises(powerdata.UsageError, match="yolo, voc"):
        powerdata.export(odd, format="tfrecord")


@image_exporter
def export_areas(dataset, subsets):
    for image, annotations in each_image(subsets):
        yield f"{image.shots[0]}.txt", lines_of(str(annotation.area) for annotation in annotations)


def test_a_new_exporter_is_a_function_and_a_row(odd, tmp_path, monkeypatch):
    monkeypatch.setitem(EXPORTERS, "areas", f"{__name__}:export_areas")
    result = powerdata.export(odd, format="areas", output=tmp_path / "out")
    assert (result.format, result.images, result.lists) == ("areas", 1, {"all": 1})
    (file,) = tmp_path.glob("out/*/*.txt")
    assert file.read_text().split() == ["800", "180", "400", "100"]
    with pytest.raises(powerdata.UsageError, match="Choose yolo, voc, masks, labelme, coco or areas"):
        powerdata.export(odd, format="area")


@pytest.mark.parametrize("layout", ["yolo", "voc", "coco", "masks"])
def test_an_export_is_stamped_with_the_fingerprints_of_what_it_holds(aerial, cli, tmp_path, layout):
    def stamps():
        printed = cli("export", copy, "--format", layout, "-o", "out").stdout
        stored = json.loads((tmp_path / "out" / FILE_NAME).read_text())["fingerprints"]
        rows = (tmp_path / "out/fingerprints.csv").read_text().split()
        assert dict(row.split(",") for row in rows[1:]) == stored and stored["test"] in printed
        assert (
            layout != "coco"
            or COCO("out/annotations/instances_val.json").dataset["info"]["fingerprint"] == stored["val"]
        )
        return stored

    copy = shutil.copytree(aerial.root, tmp_path / "copy")
    before = stamps()
    assert before == {name: aerial.fingerprints[name] for name in aerial.subsets[1:]}
    shot = aerial.shots[aerial.coco("test").images[0].shots[0]]
    write_verdicts(copy, [Verdict(shot.photo.digest, "reject", shot.id)])
    assert [name for name, value in stamps().items() if value != before[name]] == ["test"]


def test_an_export_without_fingerprints_is_replaced(odd, tmp_path):
    write_folder(tmp_path / "out", [("old", b"1")])
    record = json.loads((tmp_path / "out" / FILE_NAME).read_text())
    del record["fingerprints"]
    (tmp_path / "out" / FILE_NAME).write_text(json.dumps(record))
    assert list(powerdata.export(odd, format="coco", output=tmp_path / "out").fingerprints) == ["all"]
    assert not (tmp_path / "out/old").exists()
