"""The commands that shape a dataset."""

import atexit
import gc
from functools import partial
from typing import Any

import click

import powerdata

from .options import LazyCommand, json_option, paths_argument
from .summary import show_summary


class BuildCommand(LazyCommand):
    """Spares a build most searches for reference cycles. It makes few, and they take a fifth of a rebuild."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        return super().parse_args(ctx, args)


@click.command(cls=BuildCommand, table="pipeline.options:BUILD")
@paths_argument
@json_option
def build(paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Tile, split and augment; or update a dataset.

    On sources (folders or annotation files) this does the whole job. On a dataset, or with no PATH, it takes in what
    changed in the sources. Options that are left out keep their stored values.
    """
    show_summary(powerdata.build(*paths, **options), as_json)


@click.command(cls=BuildCommand, table="pipeline.options:CONVERT")
@paths_argument
@json_option
def convert(paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Write COCO and line masks from labelled photos."""
    show_summary(powerdata.convert(*paths, **options), as_json)


@click.command(cls=BuildCommand, table="pipeline.options:TILE")
@paths_argument
@json_option
def tile(paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Cut shots into square tiles."""
    show_summary(powerdata.tile(*paths, **options), as_json)


@click.command(cls=BuildCommand, table="pipeline.options:RESIZE")
@paths_argument
@json_option
def resize(paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Make one image of each shot, in place of tiles."""
    show_summary(powerdata.resize(*paths, **options), as_json)


@click.command(cls=BuildCommand, table="pipeline.options:AUGMENT")
@paths_argument
@json_option
def augment(paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Add rotated copies and Mosaics to the training set."""
    show_summary(powerdata.augment(*paths, **options), as_json)


@click.command(cls=BuildCommand, table="pipeline.options:SPLIT")
@paths_argument
@json_option
def split(paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Assign shots to train, val, test and folds."""
    show_summary(powerdata.split(*paths, **options), as_json)


COMMANDS = [build, convert, tile, resize, augment, split]
