"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# Whether a path exists is the library's to say: that is a problem in the input, not wrong usage.
PATH = click.Path(path_type=Path, readable=False)


def stacked(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds several options, in the order given."""

    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


paths_argument = click.argument("paths", metavar="[PATH]...", nargs=-1, type=PATH)
dataset_argument = click.argument("dataset", required=False, type=PATH)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
seed_option = click.option("--seed", type=click.IntRange(min=0), help="Seed of the random draws.  [default: 0]")
workers_option = click.option("--workers", type=click.IntRange(min=1), help="Parallel workers.  [default: one a core]")
scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")


def _names_option(name: str, text: str) -> Decorator:
    """An option that takes names with commas, may be repeated, and is None when it is left out."""
    return click.option(name, multiple=True, metavar="A,B", callback=lambda _, __, value: value or None, help=text)


reading_options = stacked(
    click.option("--rename", multiple=True, metavar="OLD=NEW", help="Read a label as another; * matches any text."),
    _names_option("--classes", "Keep only these classes, with ids in this order."),
    _names_option("--line-classes", "The classes drawn in the masks.  [default: by name, else by shape]"),
    _names_option("--ignore-classes", "Classes that mark regions to ignore, besides void."),
    click.option("--line-width", type=float, metavar="PX", help="Width of shapes drawn as lines.  [default: 4]"),
    click.option("--images", type=PATH, metavar="DIR", help="A further folder in which to look for photos."),
    click.option("--encoding", metavar="NAME", help="The encoding of annotations that are not UTF-8, such as gbk."),
    click.option(
        "--unlabelled",
        type=click.Choice(["skip", "empty"]),
        help="Leave out photos with no annotation, or take them as empty.  [default: skip]",
    ),
    click.option(
        "--invert-masks/--no-invert-masks",
        default=None,
        help="Whether the value that fills most of a mask is its background.  [default: refuse such masks]",
    ),
)
