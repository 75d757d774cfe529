"""Decides whether a stored result can be reused. `segment` and `evaluate` both resume with it.

A result depends on two things: the content of its input files, identified by their checksums, and
everything else, described by a *fingerprint*. A `ResumeRecord` stores a result with both, as one
line of JSON. The result is reusable if the record's *key*, a hash of the two, equals the key of the
work to be done. Only the location of the records differs between commands: an output directory
has one file for each (`output_directory`), and a journal one line for each (`evaluation.journal`).
"""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from streamseg.model.loading import load_model
from streamseg.settings import Settings

#: SHA-256 digests by name. None stands for a pipe or a missing file.
type Checksums = Mapping[str, str | None]
#: JSON-compatible data, in which a path may stand for a string.
type Fingerprint = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class ResumeRecord[Result]:
    """A result, with what it was computed from. The field names are stored keys.

    Attributes:
        recording: the recording's path.
        input_checksums: of the recording and any other input files, taken before processing so
            that a file that changes meanwhile is processed again.
        fingerprint: from `build_fingerprint`.
        result: JSON-compatible data.
    """

    recording: str
    input_checksums: Checksums
    fingerprint: Fingerprint
    result: Result

    @property
    def key(self) -> str | None:
        """The key of the work that this record is the result of; see `compute_resume_key`."""
        return compute_resume_key(self.fingerprint, self.input_checksums)

    def encode(self) -> str:
        """Return the record as a line of JSON, whose fields are the constructor's arguments."""
        return _encode_canonical_json(asdict(self)) + "\n"


def compute_file_checksum(path: Path) -> str | None:
    """Return the SHA-256 digest of a regular file, or None for any other path.

    Size and modification time are no substitute: both can stay the same when the content changes.
    """
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def build_fingerprint(settings: Settings, options: Mapping[str, object]) -> Fingerprint:
    """Describe everything apart from the input files that determines a result.

    Args:
        settings: the engine's settings. The model is described by its identity, not its path.
        options: the command's own options, under names that are stored keys.
    """
    return {
        "version": version("streamseg"),
        "model": load_model(settings).identity,
        "settings": settings.model_dump(exclude={"model"}),
        "options": options,
    }


def compute_resume_key(fingerprint: Fingerprint, input_checksums: Checksums) -> str | None:
    """Return a digest that identifies a unit of work, or None if an input has no checksum."""
    if not all(input_checksums.values()):
        return None
    description = _encode_canonical_json([fingerprint, input_checksums])
    return hashlib.sha256(description.encode()).hexdigest()


def _encode_canonical_json(value: object) -> str:
    """Encode equal data as equal ASCII text, including file names that are not valid UTF-8."""
    return json.dumps(value, sort_keys=True, default=os.fspath)
