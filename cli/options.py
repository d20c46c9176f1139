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
