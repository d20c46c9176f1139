"""Results on standard output. Users' text is printed as it is, never read as markup."""

from collections.abc import Iterable, Sequence
from typing import Any

import click


def show_json(result: Any) -> None:
    from powerdata.files import to_json

    click.echo(to_json(result).decode(), nl=False)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Print a plain table whose first `left` columns are aligned left and the rest right."""
    from rich.cells import cell_len

    lines = [list(header), *([f"{cell:,}" if type(cell) is int else str(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [cell + gap if i < left else gap + cell for i, (cell, gap) in enumerate(zip(line, gaps, strict=True))]
        click.secho("  ".join(cells).rstrip(), bold=number == 0)
