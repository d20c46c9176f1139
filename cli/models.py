"""The commands of the reference models: train, eval and predict."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import powerdata
from powerdata.models.registry import DEFAULT_MODELS, model_names

from .options import PATH, LazyCommand, dataset_argument, json_option, number_or_word, paths_argument
from .printing import show_json, show_table
from .scoring import COUNTS, score, score_cells

if TYPE_CHECKING:
    from powerdata.inference.evaluate import RunScores
    from powerdata.metrics.types import Scores

device_option = click.option(
    "--device", metavar="NAME", help="cpu, cuda, cuda:N or mps.  [default: cuda if there is one]"
)
model_option = click.option(
    "--model",
    metavar="NAME",
    help=f"Lines: {', '.join(model_names('lines'))}. Instances: {', '.join(model_names('instances'))}.  "
    f"[default: {DEFAULT_MODELS['lines']} with a line class, else {DEFAULT_MODELS['instances']}]",
)


@click.command(cls=LazyCommand, table="tasks.run_record:TRAIN")
@dataset_argument
@click.option("-o", "--output", metavar="RUN", type=PATH, help="The run folder.  [default: runs/MODEL]")
@model_option
@click.option("--fold", metavar="N|all", type=number_or_word, help="Train on one fold's list, or on each in turn.")
@click.option(
    "--processes", type=click.IntRange(min=1), default=1, help="Train in this many: one a GPU, or on the CPU."
)
@click.option("--workers", type=click.IntRange(min=0), help="Loader processes.  [default: 0 on the CPU, else up to 8]")
@device_option
@json_option
def train(dataset: Path | None, as_json: bool, **options: Any) -> None:
    """Train a reference model. The same command resumes a run that was interrupted."""
    result = powerdata.train(dataset, **options)
    if as_json:
        return show_json(result)
    names = score_columns(result.model, result.mean)
    rows = [[run.run, run.steps, f"{run.seconds:.0f}", *score_cells(names, run.validation)] for run in result.runs]
    if len(rows) > 1:
        rows.append(["mean", "", "", *score_cells(names, result.mean, result.deviation)])
    show_table(["run", "steps", "seconds", *(f"val {name}" if name == names[0] else name for name in names)], rows)
    stamps = {name: value for run in result.runs for name, value in run.fingerprints.items()}
    if stamps:
        click.echo("Fingerprints: " + ", ".join(f"{name} {value}" for name, value in stamps.items()))
    step = f"eval {result.run}" if result.held_out else f"predict {result.run} PHOTOS"
    return click.echo(f"Next: powerdata {step}")


@click.command("eval")
@click.argument("paths", metavar="RUN... [DATASET]", nargs=-1, required=True, type=PATH)
@click.option("--split", metavar="NAME", help="The list to score; all for a whole other dataset.  [default: test]")
@click.option("--worst", type=click.IntRange(min=0), default=8, show_default=True, help="Shots to draw, worst first.")
@device_option
@json_option
def evaluate(paths: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Score runs on shots that they have not seen. Several runs give one table."""
    result = powerdata.evaluate(*paths, **options)
    if as_json:
        return show_json(result.flat())
    rows = [row for run in result.runs for row in (*(run.folds if len(result.runs) == 1 else ()), run)]
    names = list(dict.fromkeys(name for row in rows for name in score_columns(row.model, row.scores)))
    header = ["run", "model", "list", "fingerprint", "shots", *names, *COUNTS, "parameters", "ms"]
    starters = {(run.split, run.list_fingerprint): run for run in result.runs if run.starter}
    cells = [*(_row(row, names) for row in rows), *(_starter_row(run, names) for run in starters.values())]
    show_table(header, cells, left=4)
    for run in result.runs:
        _show_classes(run)
    for row in rows:
        if row.worst:
            click.echo(f"\nThe worst shots, labels left and prediction right, are in {row.worst[0].picture.parent}:")
            click.echo("\n".join(f"  {each.picture.name}  {each.shot}" for each in row.worst))
    return None


@click.command()
@click.argument("run", type=PATH)
@paths_argument
@click.option("-o", "--output", metavar="DIR", type=PATH, help="Where the results go.  [default: ./predictions]")
@click.option("--onnx", metavar="FILE", type=PATH, help="Export a line model to ONNX; PATH may then be left out.")
@device_option
@json_option
def predict(run: Path, paths: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Write masks or COCO results, overlays and Labelme pre-labels for photos of any size."""
    from powerdata.progress import pluralise

    result = powerdata.predict(run, *paths, **options)
    if as_json:
        return show_json(result)
    if result.output:
        click.echo(
            f"Found {pluralise(result.objects, 'object')} in {pluralise(result.photos, 'photo')}: {result.output}"
        )
        click.echo("The files in labels/ are model-labelled. Each counts once you untick `unreviewed` in Labelme.")
    if result.labels_kept:
        click.echo(
            f"Kept {pluralise(result.labels_kept, 'label file')} from before. Delete one to have it written anew."
        )
    if result.onnx:
        click.echo(f"Exported {result.onnx}")
    return None


def score_columns(model: str, scores: Scores) -> list[str]:
    from powerdata.tasks.base import task_of

    return [name for name in task_of(model).columns if name in scores]


def _row(run: RunScores, names: Sequence[str]) -> list[object]:
    cells = [*score_cells(names, run.scores, run.deviation), run.matched, run.missing, run.extra]
    return [
        run.run,
        run.model,
        run.split,
        run.list_fingerprint[:8],
        run.shots,
        *cells,
        run.parameters,
        run.milliseconds,
    ]


def _starter_row(run: RunScores, names: Sequence[str]) -> list[object]:
    cells = [*score_cells(names, run.starter), *[""] * (len(COUNTS) + 2)]
    return ["(no labels)", "starter", run.split, run.list_fingerprint[:8], run.shots, *cells]


def _show_classes(run: RunScores) -> None:
    if run.per_class:
        names = list(run.scores)
        columns = [
            score_cells(names, run.scores, run.deviation),
            *(score_cells(names, each) for each in run.per_class.values()),
        ]
        click.echo()
        show_table([str(run.run), "all", *run.per_class], list(zip(names, *columns, strict=True)))


COMMANDS = [train, evaluate, score, predict]
