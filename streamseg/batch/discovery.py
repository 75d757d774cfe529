"""Finds the recordings under the input paths, and gives each a unique output name."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from streamseg.annotations.readers import SIDECAR_SUFFIXES
from streamseg.batch.clips import CLIP_NAME_PATTERN
from streamseg.errors import AudioError
from streamseg.sources.pipes import STDIN

#: Lossless audio, lossy audio, then video. Of recordings that differ only in suffix, the one whose
#: suffix is listed first gets the output name without a suffix.
RECORDING_SUFFIXES = (
    *(".wav", ".flac", ".aif", ".aiff", ".aifc", ".sph", ".nist", ".au", ".snd", ".caf", ".w64"),
    *(".rf64", ".bwf", ".wv", ".ape", ".tta"),
    *(".ogg", ".oga", ".opus", ".spx", ".mp3", ".mp2", ".m4a", ".m4b", ".aac", ".ac3", ".eac3"),
    *(".wma", ".mka", ".weba", ".amr", ".awb", ".3ga"),
    *(".webm", ".mp4", ".m4v", ".mkv", ".mov", ".avi", ".3gp", ".3g2", ".mpg", ".mpeg", ".wmv"),
    *(".asf", ".flv", ".ogv", ".ts", ".mts", ".m2ts", ".vob", ".mxf"),
)
_SUFFIX_RANKS = {suffix: rank for rank, suffix in enumerate(RECORDING_SUFFIXES)}
_STDIN_NAME = "stdin"

#: Maps an output name to the resolved path of the recording that already has it, if any.
type OwnerLookup = Callable[[Path], Path | None]

logger = logging.getLogger(__name__)


class InputRecording(NamedTuple):
    """A file or pipe to be processed.

    Attributes:
        path: as given, or below a directory as given.
        name: the relative path from which its outputs are named, unique within one search.
    """

    path: Path
    name: Path

    @property
    def stream_name(self) -> str:
        """The name that identifies the recording in results."""
        return _STDIN_NAME if self.path == STDIN else str(self.path)


def resolve_parent(path: Path) -> Path:
    """Return the canonical form of `path`, in which a link to a file is a distinct file."""
    return path.parent.resolve() / path.name


def expand_stdin_path(path: Path) -> Path:
    """Return `path` in a form that `stat` accepts: "-" becomes /dev/stdin."""
    return Path("/dev/stdin") if path == STDIN else path


def find_recordings(
    paths: Sequence[Path],
    *,
    clip_directory: Path | None = None,
    find_owner: OwnerLookup | None = None,
) -> list[InputRecording]:
    """List the given files, and the audio and video files in the given directories at any depth.

    Args:
        paths: files, directories, and "-" for standard input.
        clip_directory: a directory whose saved clips are not recordings.
        find_owner: looks up the output names of an earlier run, which their recordings retain.

    Returns:
        Each recording once, in the order of `paths` and sorted within a directory.

    Raises:
        AudioError: if a directory contains no recordings.
    """
    recordings: dict[Path, InputRecording] = {}
    for input_path in paths:
        for recording in _expand_path(input_path, clip_directory, add_prefix=len(paths) > 1):
            recordings.setdefault(resolve_parent(recording.path), recording)
    relative_paths = {key: recording.name for key, recording in recordings.items()}
    names = _assign_unique_names(relative_paths, find_owner)
    return [recording._replace(name=names[key]) for key, recording in recordings.items()]


def _expand_path(
    input_path: Path, clip_directory: Path | None, *, add_prefix: bool
) -> list[InputRecording]:
    """Return the recordings of one input, each named by its relative path with the suffix."""
    if not input_path.is_dir():
        name = _STDIN_NAME if input_path == STDIN else input_path.name
        return [InputRecording(input_path, Path(name))]
    prefix = Path(input_path.resolve().name if add_prefix else "")
    return [
        InputRecording(path, prefix / path.relative_to(input_path))
        for path in _search_directory(input_path, clip_directory)
    ]


def _assign_unique_names(
    relative_paths: Mapping[Path, Path], find_owner: OwnerLookup | None
) -> dict[Path, Path]:
    """Map each resolved path to an output name.

    The candidates are the relative path without its suffix, then with it, then the whole resolved
    path. A recording retains the candidate that it already owns, or else gets the first free one.
    """
    candidates = {
        resolved_path: (relative.with_suffix(""), relative, Path(*resolved_path.parts[1:]))
        for resolved_path, relative in relative_paths.items()
    }
    names = {
        resolved_path: name
        for resolved_path, candidate_names in candidates.items()
        for name in candidate_names
        if find_owner and find_owner(name) == resolved_path
    }
    used_names = set(names.values())
    occurrences = Counter(relative_paths.values())
    unambiguous_paths = sorted(
        (path for path, relative in relative_paths.items() if occurrences[relative] == 1),
        key=lambda path: (_SUFFIX_RANKS.get(path.suffix.lower(), len(_SUFFIX_RANKS)), path),
    )
    for candidate_index in (0, 1):
        for resolved_path in unambiguous_paths:
            name = candidates[resolved_path][candidate_index]
            if resolved_path not in names and name not in used_names:
                names[resolved_path] = name
                used_names.add(name)
    return {path: names.get(path, candidates[path][-1]) for path in relative_paths}


def _search_directory(directory: Path, clip_directory: Path | None) -> list[Path]:
    """Return the recordings in `directory`, and log the count of excluded files."""
    clip_root = clip_directory.resolve() if clip_directory else None
    if clip_root and not clip_root.is_relative_to(directory.resolve()):
        clip_root = None
    recording_paths = []
    excluded_counts = Counter[str]()
    for path in _walk_files(directory, visited_directories=set()):
        suffix = path.suffix.lower()
        if clip_root and _is_saved_clip(path, clip_root):
            excluded_counts["saved as clips"] += 1
        elif path.exists() and not path.is_file():
            excluded_counts["not regular"] += 1
        elif suffix in RECORDING_SUFFIXES:
            recording_paths.append(path)
        elif suffix not in SIDECAR_SUFFIXES:
            excluded_counts[suffix or "with no extension"] += 1
    counts_text = ", ".join(f"{count} {kind}" for kind, count in excluded_counts.most_common())
    exclusion_notice = f"files excluded: {counts_text}; to read one, give its path"
    if not recording_paths:
        remedy = exclusion_notice if excluded_counts else "give a directory of audio or video files"
        raise AudioError(f"{directory} contains no recordings; {remedy}")
    if excluded_counts:
        logger.warning("%s: %s", directory, exclusion_notice)
    return recording_paths


def _is_saved_clip(path: Path, clip_root: Path) -> bool:
    has_clip_name = bool(CLIP_NAME_PATTERN.fullmatch(path.name))
    return has_clip_name and clip_root in resolve_parent(path).parents


def _walk_files(directory: Path, visited_directories: set[Path]) -> Iterator[Path]:
    """Yield all but hidden files in sorted order, following links but entering a directory once."""
    resolved_directory = directory.resolve()
    if resolved_directory in visited_directories:
        return
    visited_directories.add(resolved_directory)
    for path in sorted(directory.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _walk_files(path, visited_directories)
        else:
            yield path
