"""The `powerdata` command, and the one place where errors become exit codes."""

import errno
import io
import os
import sys
import warnings
from typing import Any

import click

from . import building, checking, curation, demo, labelling, models, picking, releases, review, serve, validating


class Powerdata(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        from powerdata.errors import PowerdataError, UsageError, extras_explained

        as_json = "--json" in ctx.args
        try:
            with extras_explained():
                return super().invoke(ctx)
        except UsageError as error:
            raise click.UsageError(error.message()) from None
        except BrokenPipeError:
            raise
        except (PowerdataError, OSError) as error:
            message = _explained(error) if isinstance(error, OSError) else error.message()
            if as_json:
                from .printing import show_json

                show_json({"error": message, "findings": getattr(error, "findings", [])})
            click.echo(message, err=True)
            ctx.exit(1)


def _explained(error: OSError) -> str:
    where = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{where}the disk is full.\nFree some space and run the command again."
    return f"{where}{error.strerror or error}."


@click.group(cls=Powerdata, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="powerdata")
def main() -> None:
    """Build, curate and validate datasets for power-line inspection.

    Start with `powerdata demo`, or with `powerdata build FOLDER` on a folder of labelled photos.
    """
    import logging

    # Nothing here multiplies large matrices with numpy, and starting its threads costs every command time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # These libraries remark on every odd file. What matters is reported by us, with the file's name.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("PYTHONWARNINGS", "ignore:::PIL.TiffImagePlugin,ignore:::PIL.JpegImagePlugin")
    warnings.filterwarnings("ignore", module=r"PIL\.")
    # OpenMP threads spin for milliseconds after each operation, which stalls training many times over as soon as
    # another process wants a core. The runtimes read these settings once, so they come before torch is imported.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    os.environ.setdefault("KMP_BLOCKTIME", "0")
    # An operation that PyTorch lacks on an Apple GPU then runs on the CPU.
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")

    class Notices(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            click.echo(record.getMessage(), file=sys.stderr)

    log = logging.getLogger("powerdata")
    log.handlers, log.propagate = [Notices()], False
    log.setLevel(logging.INFO)


for module in (demo, building, checking, releases, curation, picking, labelling, review, models, validating, serve):
    for command in module.COMMANDS:
        main.add_command(command)
