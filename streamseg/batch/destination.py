"""Interprets `--out` and `--format`: which format is written, and where."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from streamseg.annotations.writers import FORMATS, OutputFormat, find_format_by_suffix
from streamseg.errors import OutputError, SettingsError

DEFAULT_FORMAT_NAME = "jsonl"


class Destination(NamedTuple):
    """Where annotations are written. With neither path set, it is standard output.

    Attributes:
        output_format: the format of every file.
        file: one file for all recordings.
        directory: a directory with one file for each recording.
    """

    output_format: OutputFormat
    file: Path | None = None
    directory: Path | None = None


def has_several_inputs(input_paths: Sequence[Path]) -> bool:
    """Return whether `input_paths` is more than a single file or pipe."""
    return len(input_paths) > 1 or input_paths[0].is_dir()


def choose_destination(
    input_paths: Sequence[Path], output: str | None, format_name: str | None, *, resume: bool
) -> Destination:
    """Choose the output format and location for `input_paths`.

    Args:
        input_paths: the files, directories and pipes to be segmented.
        output: the text of `--out`, as `Path` would drop a trailing slash. None or "-" is
            standard output.
        format_name: a key of `FORMATS`; by default the one of the file's suffix, or JSON Lines.
        resume: whether `--resume` is set.

    Raises:
        OutputError: if `output` denotes a directory, but is an existing file.
        SettingsError: if the suffix is unknown, or the other arguments need a directory.
    """
    output_format = FORMATS[format_name or DEFAULT_FORMAT_NAME]
    output_file = None
    if output is not None and output != "-":
        path = Path(output)
        if _denotes_directory(output):
            if path.exists() and not path.is_dir():
                raise OutputError(f"--out {path} is not a directory; choose another path")
            return Destination(output_format, directory=path)
        output_file = path
        if format_name is None:
            output_format = _infer_format(path)
    output_name = output_file or "standard output"
    if has_several_inputs(input_paths) and not output_format.has_stream_field:
        raise SettingsError(
            f"a {output_format.suffix} file stores one recording;"
            f" give a directory as --out, not {output_name}"
        )
    if resume:
        raise SettingsError(f"--resume needs a directory as --out, not {output_name}")
    return Destination(output_format, file=output_file)


def _denotes_directory(output: str) -> bool:
    path = Path(output)
    is_new_without_suffix = not path.suffix and not path.exists()
    return output.endswith(("/", "/.")) or path.is_dir() or is_new_without_suffix


def _infer_format(path: Path) -> OutputFormat:
    output_format = find_format_by_suffix(path)
    if output_format is None:
        suffixes = ", ".join(candidate.suffix for candidate in FORMATS.values())
        raise SettingsError(
            f"--out {path} has no known extension ({suffixes});"
            " give --format, or end a directory with /"
        )
    return output_format
