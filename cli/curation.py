"""Commands that take frames from videos, clean a dataset and describe it."""

from pathlib import Path

import click

import powerdata

from .options import PATH, json_option
from .printing import show_json, show_table


@click.command()
@click.argument("videos", metavar="VIDEO...", nargs=-1, required=True, type=PATH)
@click.option("--every", metavar="SECONDS", default=1.0, show_default=True, help="Time between frames.")
@click.option("-o", "--output", type=PATH, help="Folder for the frames.  [default: frames]")
@json_option
def frames(videos: tuple[Path, ...], every: float, output: Path | None, as_json: bool) -> None:
    """Write frames of videos as photos to label."""
    result = powerdata.frames(*videos, every=every, output=output)
    if as_json:
        show_json(result)
        return
    rows = [(clip.name, f"{clip.seconds:.1f}", len(clip.files), clip.existing) for clip in result.clips]
    show_table(("clip", "seconds", "frames", "already there"), rows)
    click.echo(f"\nThe frames are in {result.folder}. Label them with Labelme or EISeg, then run `powerdata build`.")


COMMANDS = [frames]
