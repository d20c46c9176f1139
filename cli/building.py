"""The commands that shape a dataset."""

from typing import Any

import click

import powerdata

from .options import (
    PATH,
    json_option,
    paths_argument,
    reading_options,
    scheduler_option,
    seed_option,
    stacked,
    workers_option,
)
from .summary import show_summary

SIZE = click.IntRange(min=32)
COUNT = click.IntRange(min=0)
SHARE = click.FloatRange(0, 1)

dataset_arguments = stacked(
    paths_argument,
    click.option(
        "-o", "--output", type=PATH, metavar="DATASET", help="Where to build.  [default: ./dataset, or in place]"
    ),
)
common_options = stacked(
    reading_options,
    click.option("--skip-bad/--no-skip-bad", default=None, help="Go on without the files that cannot be read."),
    click.option("--forget", type=PATH, multiple=True, metavar="SOURCE", help="Take a source out of the dataset."),
    workers_option,
    scheduler_option,
    json_option,
)
tile_options = stacked(
    click.option("--overlap", type=COUNT, metavar="PX", help="Pixels that neighbouring tiles share.  [default: 0]"),
    click.option("--keep-empty", type=SHARE, help="Share of empty tiles kept in training lists.  [default: 1]"),
)
fit_option = click.option(
    "--fit", type=click.Choice(["stretch", "keep"]), help="Stretch to a square, or keep the shape.  [default: stretch]"
)
augment_options = stacked(
    click.option("--copies", type=COUNT, metavar="N", help="Rotated copies of each training image.  [default: 1]"),
    click.option("--mosaic", type=COUNT, metavar="N", help="Mosaics for each training image.  [default: 1]"),
    click.option(
        "--rotate",
        type=click.FloatRange(0, 180),
        metavar="DEGREES",
        help="Greatest turn either way.  [default: 180; 10 without a line class]",
    ),
    click.option(
        "--brightness", type=SHARE, help="Strength of brightness, contrast and colour changes.  [default: 0.2]"
    ),
    click.option("--noise/--no-noise", default=None, help="Add Gaussian or salt-and-pepper noise."),
    click.option("--blur/--no-blur", default=None, help="Add motion or Gaussian blur."),
    click.option("--warp/--no-warp", default=None, help="Shear the copies and tilt them in perspective."),
    click.option(
        "--min-visible", type=SHARE, help="Share of an object that a Mosaic must show to label it.  [default: 0]"
    ),
)
split_options = stacked(
    click.option("--ratio", metavar="A:B:C", help="Shares of train, val and test.  [default: 8:1:1]"),
    click.option("--folds", type=COUNT, metavar="K", help="Also write K folds of train + val; 0 for none."),
    click.option(
        "--group-by",
        metavar="RULE",
        help="What stays together: auto, shot, name, folder, flight or a regular expression.  [default: auto]",
    ),
    click.option("--lists", type=PATH, metavar="DIR", help="Take the split from train.txt, val.txt and test.txt."),
    click.option("--reshuffle", is_flag=True, default=None, help="Deal all shots afresh. This moves the test set."),
)


@click.command()
@dataset_arguments
@click.option("--tile", type=SIZE, metavar="N", help="Cut into tiles of this side.  [default: 512]")
@click.option("--resize", type=SIZE, metavar="N", help="One image of this side for each shot, in place of tiles.")
@stacked(tile_options, fit_option, augment_options, split_options, seed_option, common_options)
def build(paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Tile, split and augment; or update a dataset.

    On sources (folders or annotation files) this does the whole job. On a dataset, or with no PATH, it takes in what
    changed in the sources. Options that are left out keep their stored values.
    """
    show_summary(powerdata.build(*paths, **options), as_json)


@click.command()
@dataset_arguments
@common_options
def convert(paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Write COCO and line masks from labelled photos."""
    show_summary(powerdata.convert(*paths, **options), as_json)


@click.command()
@dataset_arguments
@click.option("--size", type=SIZE, metavar="N", help="Side of a tile in pixels.  [default: 512]")
@stacked(tile_options, common_options)
def tile(paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Cut shots into square tiles."""
    show_summary(powerdata.tile(*paths, **options), as_json)


@click.command()
@dataset_arguments
@click.option("--size", type=SIZE, metavar="N", help="Side of the image in pixels.  [default: 512]")
@stacked(fit_option, common_options)
def resize(paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Make one image of each shot, in place of tiles."""
    show_summary(powerdata.resize(*paths, **options), as_json)


@click.command()
@dataset_arguments
@stacked(augment_options, seed_option, common_options)
def augment(paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Add rotated copies and Mosaics to the training set."""
    show_summary(powerdata.augment(*paths, **options), as_json)


@click.command()
@dataset_arguments
@stacked(split_options, seed_option, common_options)
def split(paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Deal shots into train, val, test and folds."""
    show_summary(powerdata.split(*paths, **options), as_json)


COMMANDS = [build, convert, tile, resize, augment, split]
