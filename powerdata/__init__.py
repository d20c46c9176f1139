"""The dataset toolchain for power-line inspection. Each command is one function here.

A function's module is imported on first use, so `import powerdata` loads no heavy library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from powerdata.errors import BadInput as BadInput
    from powerdata.errors import PowerdataError as PowerdataError
    from powerdata.errors import UsageError as UsageError

_HOMES = {
    "PowerdataError": "errors",
    "BadInput": "errors",
    "UsageError": "errors",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return sorted(_HOMES)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'powerdata' has no attribute {name!r}")
        from powerdata.errors import extras_explained

        with extras_explained():
            return getattr(import_module(f"powerdata.{_HOMES[name]}"), name)
