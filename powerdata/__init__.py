"""The dataset toolchain for power-line inspection. Each command is one function here.

A function's module is imported on first use, so `import powerdata` loads no heavy library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from powerdata.errors import BadInput as BadInput
    from powerdata.errors import PowerdataError as PowerdataError
    from powerdata.errors import UsageError as UsageError
    from powerdata.formats.video import frames as frames
    from powerdata.monitor.service import serve as serve
    from powerdata.pipeline.check import check as check
    from powerdata.pipeline.cleaning import clean as clean
    from powerdata.pipeline.commands import augment as augment
    from powerdata.pipeline.commands import build as build
    from powerdata.pipeline.commands import convert as convert
    from powerdata.pipeline.commands import resize as resize
    from powerdata.pipeline.commands import split as split
    from powerdata.pipeline.commands import tile as tile
    from powerdata.pipeline.dataset import open_dataset as open_dataset
    from powerdata.pipeline.demo import demo as demo
    from powerdata.pipeline.export import export as export
    from powerdata.training.evaluate import evaluate as evaluate
    from powerdata.training.predict import predict as predict
    from powerdata.training.train import train as train
    from powerdata.training.validate import validate as validate
    from powerdata.viewers.annotate import annotate as annotate
    from powerdata.viewers.report import report as report
    from powerdata.viewers.review import review as review
    from powerdata.viewers.stats import stats as stats

_HOMES = {
    "PowerdataError": "errors",
    "BadInput": "errors",
    "UsageError": "errors",
    "demo": "pipeline.demo",
    "build": "pipeline.commands",
    "convert": "pipeline.commands",
    "tile": "pipeline.commands",
    "resize": "pipeline.commands",
    "augment": "pipeline.commands",
    "split": "pipeline.commands",
    "check": "pipeline.check",
    "open_dataset": "pipeline.dataset",
    "frames": "formats.video",
    "clean": "pipeline.cleaning",
    "stats": "viewers.stats",
    "report": "viewers.report",
    "review": "viewers.review",
    "annotate": "viewers.annotate",
    "export": "pipeline.export",
    "train": "training.train",
    "evaluate": "training.evaluate",
    "predict": "training.predict",
    "validate": "training.validate",
    "serve": "monitor.service",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return sorted(_HOMES)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'powerdata' has no attribute {name!r}")
        from powerdata.errors import PowerdataError, extras_explained

        try:
            with extras_explained():
                return getattr(import_module(f"powerdata.{_HOMES[name]}"), name)
        except PowerdataError as error:
            cure = str(error)

        # `help` and `hasattr` ask for every name, so a missing extra is told only when its function is called.
        def unavailable(*arguments: object, **options: object) -> None:
            raise PowerdataError(cure)

        unavailable.__name__, unavailable.__qualname__, unavailable.__doc__ = name, name, cure
        return unavailable
