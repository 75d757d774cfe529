"""Markdown tables of benchmark results."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

type Row = list[object]


def print_table(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Print a Markdown table, flushing each row as soon as `rows` yields it.

    A float cell is a fraction, and is printed as a percentage with one decimal. Pass any other
    real number as a formatted string.
    """
    column_names = list(header)
    print(f"\n### {title}\n")
    _print_row(column_names)
    _print_row(["---"] * len(column_names))
    for row in rows:
        _print_row(row)


def print_columns(title: str, row_header: str, columns: Mapping[str, Mapping[str, object]]) -> None:
    """Print a table from `columns[column_name][row_name]`, leaving missing cells empty."""
    row_names = dict.fromkeys(name for column in columns.values() for name in column)
    rows = ([name, *(column.get(name, "") for column in columns.values())] for name in row_names)
    print_table(title, [row_header, *columns], rows)


def format_percentiles_ms(seconds: ArrayLike, percentiles: Iterable[float]) -> str:
    """Format percentiles of `seconds` as whole milliseconds, as in "425 / 519"."""
    values = np.percentile(np.asarray(seconds), list(percentiles))
    return " / ".join(f"{1000 * value:.0f}" for value in values)


def _print_row(cells: Iterable[object]) -> None:
    texts = (f"{100 * cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
