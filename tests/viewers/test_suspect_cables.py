"""The report and the review, in Chromium, on a dataset with doubtful cables."""

import base64

import numpy as np
import pytest
from browser import chromium, page  # noqa: F401
from line_scenes import write_shot
from reviewing import Reviewer, psutil, reviewing, until  # noqa: F401
from spoilt_cables import CABLES, ROWS, SIZE, judged

import powerdata
from powerdata import photos
from powerdata.viewers.overlay import SUSPECT


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Of two shots, the second lacks the label of a cable near its top."""
    source = tmp_path_factory.mktemp("doubted") / "source"
    write_shot(source / "a", CABLES[:2], (1600, 1200), seed=1)
    write_shot(source / "b", CABLES[:2], (1600, 1200), CABLES[:1])
    return judged(source)


def test_the_report_frames_the_cable_and_shows_it_close_up(dataset, page):
    page.goto(powerdata.report(dataset.root).report.as_uri())
    assert page.locator("#suspects figcaption b").all_inner_texts() == ["b"]
    assert "has no label" in page.inner_text("#suspects figcaption")
    picture = photos.decode(base64.b64decode(page.get_attribute("#suspects img", "src").partition(",")[2])).astype(int)
    above, below = (np.abs(part - SUSPECT).max(axis=2) < 80 for part in (picture[:-240], picture[-240:]))
    assert above.any(axis=0).mean() > 0.7
    # The cable runs through the middle of the close-up, three times as wide as in the photo, between the frame's sides.
    assert below[:120, 320].any() and below[120:, 320].any() and picture[-126:-114, 320].max() < 70


def test_the_review_opens_on_the_cable(psutil, dataset, page):
    with reviewing(dataset.root, "--no-browser") as app:
        [line] = app.of("b")[0]["suspect_cables"]["polylines"]
        assert (line["label"], line["rank"]) == ("missing", 1) and not app.of("a")[0].get("suspect_cables")
        ends = sorted((np.array(line["points"][0]) * (1600, 1200))[[0, -1]].tolist())
        assert np.allclose(ends, [(0, ROWS["missing"]), (SIZE[0], ROWS["missing"] + 20)], atol=40)

        reviewer = Reviewer(page, app)
        assert reviewer.samples.count() == 1
        reviewer.samples.first.click()
        # The App tells of what lies at the point that it zoomed in on.
        page.get_by_text(line["reason"]).wait_for()
        assert not page.problems
