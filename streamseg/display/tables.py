"""Print plain-text tables, which look the same in a terminal, a pipe and a log."""

from collections.abc import Iterable

from streamseg.text import escape_control_characters

COLUMN_SEPARATOR = "  "


def print_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Print `header` and `rows` to stdout in left-aligned columns, escaping control characters."""
    table = [[escape_control_characters(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        padded_cells = map(str.ljust, row, widths, strict=True)
        print(COLUMN_SEPARATOR.join(padded_cells).rstrip())
