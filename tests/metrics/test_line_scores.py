import cv2
import numpy as np
import pytest
from line_scenes import box, wire, write_shot

import powerdata

torch = pytest.importorskip("torch")

from powerdata.loaders.images import line_images, whole_shots
from powerdata.metrics.line_errors import line_label_error
from powerdata.metrics.lines import count_pixels, line_scores
from powerdata.metrics.types import mean_and_deviation
from powerdata.models.lines.inputs import network_input
from powerdata.tasks.lines.predictor import LinePredictor
from powerdata.tasks.lines.task import LineTask
from powerdata.tasks.run_record import RunRecord
from powerdata.transforms.options import Resizing


def rows(*spans, shape=(20, 10)):
    mask = np.zeros(shape, np.uint8)
    for start, stop in spans:
        mask[start:stop] = 1
    return mask


EVERYWHERE = rows((0, 20))


class Dark(torch.nn.Module):
    """Calls every dark pixel a line, and notes the sizes that it is given."""

    def __init__(self):
        super().__init__()
        self.sizes = []

    def __deepcopy__(self, _):
        return self

    def forward(self, photo):
        self.sizes.append(tuple(photo.shape[2:]))
        return -10 * (photo.mean(1, keepdim=True) + 0.7)


def run_of(model="lite", paper=False, **fields):
    return RunRecord(settings=LineTask().settings(model, paper=paper, gpu=False), classes=["cable"], **fields)


def predictor_of(network, framing=None, **fields):
    return LinePredictor(run_of(framing=framing, **fields), network, torch.device("cpu"))


def tiled(tmp_path, **options):
    return powerdata.open_dataset(powerdata.tile(tmp_path / "in", output=tmp_path / "d", workers=1, **options).dataset)


def test_scores_match_values_worked_out_by_hand():
    # 40 true pixels and 50 predicted, of which 20 are right and 20 more lie within 2 px of the truth.
    scores = line_scores([count_pixels(rows((4, 8), (15, 16)), rows((2, 6)), EVERYWHERE)])
    expected = {
        "iou": 20 / 70,
        "f1": 40 / 90,
        "precision": 20 / 50,
        "recall": 20 / 40,
        "mean_iou": (20 / 70 + 130 / 180) / 2,
        "mean_f1": (40 / 90 + 260 / 310) / 2,
        "correctness": 0.8,
        "completeness": 1.0,
        "quality": 0.8,
    }
    assert scores == pytest.approx(expected)


def test_the_truth_scores_one_against_itself():
    assert set(line_scores([count_pixels(rows((2, 6)), rows((2, 6)), EVERYWHERE)]).values()) == {1.0}


def test_nine_blank_tiles_do_not_make_up_for_one_missed_cable():
    scores = line_scores(
        [count_pixels(rows(), rows(), EVERYWHERE)] * 9 + [count_pixels(rows(), rows((2, 6)), EVERYWHERE)]
    )
    assert scores["iou"] == scores["f1"] == scores["precision"] == scores["quality"] == 0


def test_a_list_with_no_line_and_no_prediction_has_no_score():
    assert set(line_scores([count_pixels(rows(), rows(), EVERYWHERE)]).values()) == {None}


def test_folds_give_a_mean_and_a_sample_deviation():
    mean, deviation = mean_and_deviation([{"iou": 0.2, "f1": None}, {"iou": 0.4, "f1": 0.5}, {"iou": 0.6, "f1": None}])
    assert mean == pytest.approx({"iou": 0.4, "f1": 0.5})
    assert deviation == pytest.approx({"iou": 0.2, "f1": None})


def test_overlapping_and_padded_tiles_count_each_pixel_once(tmp_path):
    write_shot(tmp_path / "in" / "a", [], (150, 40), labels=[box(0, 10, 150, 4, "cable")])
    dataset = tiled(tmp_path, size=64, overlap=32)
    assert len(dataset.coco().images) == 4
    [(_, shot)] = whole_shots(dataset, dataset.coco())
    counts = count_pixels(shot.target, shot.target, shot.valid_mask)
    assert (counts.true, counts.pixels) == (600, 6000)
    assert {image.pixels().shape for image in line_images(dataset, dataset.coco())} == {(40, 64, 3)}


@pytest.mark.parametrize(("label", "precision"), [("void", 1.0), ("tower", 0.5)])
def test_a_detection_inside_void_is_no_false_positive(tmp_path, label, precision):
    wires = [wire((0, 20), (160, 20), width=6), wire((0, 90), (160, 90), width=6)]
    write_shot(tmp_path / "in" / "a", wires, labels=[box(0, 17, 160, 7, "cable"), box(0, 80, 160, 20, label)])
    dataset = tiled(tmp_path, size=64)
    scores = predictor_of(Dark()).score(dataset, dataset.coco()).scores
    assert scores["correctness"] == pytest.approx(precision)


def test_void_and_padding_weigh_nothing_in_a_batch(tmp_path):
    write_shot(tmp_path / "in" / "a", [], (100, 50), labels=[box(0, 10, 100, 4, "cable"), box(0, 0, 30, 50, "void")])
    dataset = tiled(tmp_path, size=512)
    examples = LineTask().examples(dataset, dataset.coco(), run_of("gunets", paper=True))
    _, target, valid_mask = examples.batch([0], np.random.default_rng(0))
    assert (target.sum(), valid_mask.sum()) == (70 * 4, 70 * 50)


@pytest.mark.parametrize(("size", "width"), [((160, 120), 9), ((3000, 120), 18)])
def test_crops_keep_the_mask_on_the_line_however_they_are_turned_and_shrunk(tmp_path, size, width):
    write_shot(tmp_path / "in" / "a", [wire((0, 20), (size[0], 100), width=width)], size)
    dataset = tiled(tmp_path, size=128)
    examples = LineTask().examples(dataset, dataset.coco(), run_of(shrink=2))
    for pixels, target, valid_mask in zip(*examples.batch([0, 1] * 10, np.random.default_rng(0)), strict=True):
        grey, line = pixels.float().mean(2).sub(128).div(64)[valid_mask[0] > 0], target[valid_mask > 0] > 0
        dark = grey < (grey.min() + grey.median()) / 2
        assert (dark & line).sum() / (dark | line).sum() > 0.8
        assert 9 / 1.7 - 1.5 < 2 * cv2.distanceTransform(target[0].numpy(), cv2.DIST_L2, 5).max() < 9 * 1.7 + 3


@pytest.mark.parametrize("shape", [(1, 1), (37, 101), (1153, 33), (70, 2999), (1200, 2000)])
def test_windows_add_up_to_the_whole_photo_at_its_own_size(shape):
    pixels = np.random.default_rng(0).integers(0, 255, (*shape, 3), np.uint8)
    network = Dark()
    probabilities = predictor_of(network).line_map(pixels).seen
    assert max(map(max, network.sizes)) <= 1152
    assert np.allclose(probabilities, torch.sigmoid(network(network_input(pixels[None])))[0, 0], atol=1e-5)


def test_a_cable_across_windows_is_one_piece_though_each_window_is_blind_at_its_edge():
    class BlindAtTheEdge(Dark):
        def forward(self, photo):
            return torch.nn.functional.pad(super().forward(photo)[..., 16:-16], (16, 16), value=-20)

    pixels = np.full((60, 3000, 3), 200, np.uint8)
    pixels[30:33, 50:2950] = 0
    [cable] = predictor_of(BlindAtTheEdge()).detect(pixels)
    assert (cable.label, cable.geometry.bounds, cable.geometry.area) == ("cable", (50, 30, 2950, 33), 8700)


@pytest.mark.parametrize(("fit", "seen"), [("stretch", (128, 128)), ("keep", (64, 128))])
def test_a_photo_is_predicted_at_the_scale_of_the_training(fit, seen):
    pixels = np.full((512, 1024, 3), 200, np.uint8)
    pixels[256:288] = 0
    network = Dark()
    [cable] = predictor_of(network, Resizing(128, fit)).detect(pixels)
    assert network.sizes == [seen]
    assert cable.geometry.bounds == pytest.approx((0, 256, 1024, 288), abs=1)


def judged(seen, labelled):
    seen, labelled = (rows(*spans, shape=(300, 400)) for spans in (seen, labelled))
    return line_label_error(seen.astype(np.float32), labelled, np.ones_like(labelled), (800, 600))


@pytest.mark.parametrize(
    ("seen", "labelled", "kind", "where"),
    [
        ([(50, 55)], [(50, 55)], "none", None),
        ([], [], "none", None),
        ([(50, 55)], [], "missing", (0, 100, 800, 10)),
        ([(50, 55), (200, 205)], [(50, 55)], "missing", (0, 400, 800, 10)),
        ([(50, 55)], [(65, 70)], "shifted", (0, 130, 800, 10)),
        ([(50, 55), (130, 135), (200, 205)], [(50, 55), (130, 135), (215, 220)], "shifted", (0, 430, 800, 10)),
        ([(50, 55)], [(50, 55), (200, 205)], "spurious", (0, 400, 800, 10)),
    ],
)
def test_a_disagreement_says_how_and_where_in_the_photos_own_pixels(seen, labelled, kind, where):
    found = judged(seen, labelled)
    assert (found.kind, found.where) == (kind, where)


def test_a_wrong_label_outranks_a_cable_that_the_model_cannot_see():
    hard = judged([], [(50, 55)])
    assert hard.score < judged([(50, 55)], []).score
    assert hard.score < judged([(50, 55)], [(53, 58)]).score
    assert "30 px" in judged([(50, 55)], [(65, 70)]).detail
