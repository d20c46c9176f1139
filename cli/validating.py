"""The `validate` command."""

from pathlib import Path
from typing import Any

import click

import powerdata

from .models import device_option, model_option, score_columns
from .options import PATH, LazyCommand, json_option, paths_argument
from .printing import show_json, show_table
from .scoring import score_cells


@click.command(cls=LazyCommand, table="tasks.run_record:VALIDATE")
@paths_argument
@click.option("-o", "--output", metavar="DATASET", type=PATH, help="Where sources are built.  [default: ./dataset]")
@click.option("--top", type=click.IntRange(min=0), default=20, show_default=True, help="Suspects to print.")
@model_option
@device_option
@json_option
def validate(paths: tuple[Path, ...], top: int, as_json: bool, **options: Any) -> None:
    """Check a dataset, see whether a model can learn it, and rank the labels that look wrong.

    Without --minutes, --epochs or --steps this takes 5 minutes.
    """
    from powerdata.store.suspects import has_offer, shortlist

    result = powerdata.validate(*paths, **options)
    if as_json:
        return show_json(result.flat())
    names = score_columns(result.model, result.scores)
    click.echo(f"{result.model} on the {len(result.suspects):,} shots, each half scored by a model of the other half:")
    own = [result.model, result.steps, *score_cells(names, result.scores, result.deviation)]
    starter = [["starter, no labels", "", *score_cells(names, result.starter)]] if result.starter else []
    show_table(["model", "steps", *names], [own, *starter])
    if objects := result.objects[:top]:
        click.echo("\nLook at these labels first. `powerdata report` and `powerdata review` show them.")
        rows = [[each.shot, each.kind, _course(each.points), f"{each.score:.2f}", each.reason] for each in objects]
        show_table(["shot", "kind", "from x,y to x,y", "score", "why"], rows, left=5)
        listed = {each.shot for each in objects}
        if others := [each.shot for each in shortlist(result.suspects, top) if each.shot not in listed]:
            click.echo(f"Then look at {', '.join(others)}.")
        if more := len(result.objects) - len(objects):
            click.echo(f"--top or --json lists the other {more:,}.")
        if any(map(has_offer, objects)):
            click.echo("`powerdata annotate` offers the corrections, for you to accept or delete.")
    elif suspects := shortlist(result.suspects, top):
        click.echo("\nLook at these labels first. `powerdata report` and `powerdata review` show them.")
        rows = [[each.shot, each.kind, _place(each.where), f"{each.score:.2f}", each.reason] for each in suspects]
        show_table(["shot", "label", "where", "score", "why"], rows, left=5)
    elif top and not result.unjudged:
        click.echo("\nNo shot's labels disagree much with the model.")
    if result.unjudged:
        click.echo(f"\nThe model learnt too little, so it cannot judge {result.unjudged:,} of the shots.")
        if result.objects:
            click.echo("What is listed for those comes from the photo and the starter alone.")
        click.echo("Give it more time with --minutes, or label more shots.")
    return None


def _course(points: list[tuple[float, float]]) -> str:
    return " to ".join(f"{x:.0f},{y:.0f}" for x, y in (points[0], points[-1]))


def _place(box: tuple[int, int, int, int] | None) -> str:
    return f"{box[2]}x{box[3]} at {box[0]},{box[1]}" if box else ""


COMMANDS = [validate]
