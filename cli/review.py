"""Commands that open a dataset in other tools: review and annotate."""

import shlex
from pathlib import Path

import click

import powerdata

from .options import PATH, dataset_argument, json_option, paths_argument
from .printing import show_json, show_table


@click.command()
@dataset_argument
@click.option("--tiles", is_flag=True, help="Show the dataset's images instead of whole shots.")
@click.option("--port", type=click.IntRange(0, 65535), help="Port on 127.0.0.1.  [default: 5151, or a free one]")
@click.option("--browser/--no-browser", default=True, help="Open the App in the web browser.  [default: open]")
@click.option("--merge", type=PATH, help="Add the verdicts of a copy (its folder or verdicts.json); opens no App.")
@json_option
def review(
    dataset: Path | None, tiles: bool, port: int | None, browser: bool, merge: Path | None, as_json: bool
) -> None:
    """Look through a dataset in FiftyOne, and tag shots `reject` or `relabel`.

    Tags are saved as they are given. Ctrl+C ends the review. A folder of photos, labelled or not, is shown too, but
    takes no tag.
    """
    result = powerdata.review(dataset, tiles=tiles, port=port, browser=browser, merge=merge)
    if as_json:
        return show_json(result)
    if result.dataset:
        show_table(["verdict", "shots"], [("reject", len(result.reject)), ("relabel", len(result.relabel))])
    if result.relabel:
        click.echo("Correct the labels with `powerdata annotate`.")
    if result.needs_build:
        click.echo("Take the verdicts into the dataset with `powerdata build`.")
    return None


@click.command()
@paths_argument
@click.option("--classes", metavar="A,B", multiple=True, help="Classes to offer.  [default: its own, else cable]")
@click.option(
    "--prelabel/--no-prelabel",
    default=None,
    help="First pre-label the photos that have no annotation.  [default: in a folder, but not in a dataset]",
)
@click.option("--list", "list_only", is_flag=True, help="List the photos that wait, and open no window.")
@json_option
def annotate(
    paths: tuple[Path, ...], classes: tuple[str, ...], prelabel: bool | None, list_only: bool, as_json: bool
) -> None:
    """Open Labelme on the photos that wait for labels, in a dataset or in a folder.

    A photo waits while it has no annotation, while its `unreviewed` flag is ticked, while one of its strokes has no
    cable under it, while it is marked `relabel`, and while `validate` suggests a correction for it.
    """
    from powerdata.progress import pluralise

    result = powerdata.annotate(*paths, classes=classes, prelabel=prelabel, list_only=list_only)
    if as_json:
        return show_json(result)
    reasons = dict.fromkeys(result.relabel, "relabel") | dict.fromkeys(result.no_cable, "a stroke with no cable")
    reasons |= dict.fromkeys(result.suspect, "a suspect cable")
    reasons |= dict.fromkeys(result.unlabelled, "unlabelled") | dict.fromkeys(result.pre_labelled, "a pre-label")
    if list_only and reasons:
        show_table(["waits as", "photo"], [(reason, photo) for photo, reason in reasons.items()], left=2)
    for file in result.saved:
        click.echo(f"Saved {file}")
    if result.saved:
        command = shlex.join(["powerdata", "build", *map(click.format_filename, paths)])
        click.echo(f"Take the new labels into a dataset with `{command}`.")
    elif reasons and not list_only:
        click.echo("Nothing was saved.")
    done = f"{pluralise(result.done, 'photo')} {'is' if result.done == 1 else 'are'} done"
    waiting = f"{result.waiting:,}" if result.waiting else "none"
    return click.echo(f"{done}, and {waiting} wait{'s' * (result.waiting < 2)}.")


COMMANDS = [review, annotate]
