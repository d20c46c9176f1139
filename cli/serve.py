"""The command that runs the safety monitor."""

from pathlib import Path

import click

import powerdata

from .options import PATH, json_option
from .printing import show_json


@click.command()
@click.argument("run", type=PATH)
@click.option("--settings", type=PATH, help="A TOML file of classes, devices, video hosts and the webhook.")
@click.option("-o", "--output", type=PATH, help="The folder for alarm records and pictures.  [default: alarms]")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs POWERDATA_TOKEN.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one.")
@click.option("--device", help="Where the model runs: cpu, cuda or cuda:N.  [default: a GPU if there is one]")
@json_option
def serve(
    run: Path, settings: Path | None, output: Path | None, host: str, port: int, device: str | None, as_json: bool
) -> None:
    """Watch images, videos and streams for missing helmets, safety belts and barriers.

    RUN is a model that `powerdata train` made from work-site photos. Ctrl+C stops the monitor.
    """
    with powerdata.serve(run, settings=settings, output=output, host=host, port=port, device=device) as service:
        if as_json:
            show_json({"url": service.url, "folder": service.folder})
        else:
            click.echo(f"The monitor is at {service.url}, and its alarms go to {service.folder}. Ctrl+C stops it.")
        service.wait()


COMMANDS = [serve]
