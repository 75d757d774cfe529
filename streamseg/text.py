"""Reading of users' text files, and escaping of untrusted text for terminals and spreadsheets."""

import io
import json
from pathlib import Path

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def read_text(path: Path, *, limit: int, errors: str = "strict") -> str:
    """Read a UTF-8, UTF-16 or UTF-32 file, with or without a byte-order mark.

    Args:
        path: the file, which may be a pipe or a device.
        limit: the maximum size, in bytes.
        errors: the handler for decoding errors, as for `open`.

    Returns:
        The text, with every line ending converted to a line feed.

    Raises:
        OSError: the file cannot be read.
        ValueError: the file exceeds `limit`, or cannot be decoded.
    """
    # A pipe or a device reports no size, so the limit applies to the bytes read.
    with path.open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise ValueError(f"the file is larger than the limit of {limit / 1e6:.3g} MB")
    return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), errors).read()


def escape_control_characters(text: object) -> str:
    """Return `str(text)` as one line that is safe on a terminal, using backslash escapes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def escape_spreadsheet_path(path: str) -> str:
    """Escape a path for a CSV cell. One that looks like a formula gets `./`, and stays valid."""
    prefix = "./" if _is_formula(path) else ""
    return prefix + escape_control_characters(path)


def escape_spreadsheet_text(text: str) -> str:
    """Escape text for a CSV cell. Text that looks like a formula gets a leading apostrophe."""
    prefix = "'" if _is_formula(text) else ""
    return prefix + escape_control_characters(text)


def _is_formula(text: str) -> bool:
    return text.lstrip().startswith(_FORMULA_PREFIXES)
