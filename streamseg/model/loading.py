"""Loads and verifies a model directory. Its weights are plain arrays; nothing is unpickled."""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from pydantic_core import to_json

from streamseg.errors import ModelError, suggest_valid_name
from streamseg.model.manifest import FORMAT_VERSION, MANIFEST_CLASSES, MANIFEST_FILE, Manifest
from streamseg.model.migrations import MIGRATIONS, revert_to_format_2
from streamseg.settings import Preset, Settings, validate_model

BUNDLED_DIRECTORY = Path(__file__).parent / "weights"
#: Both are far above any model that could run in real time.
MAX_MANIFEST_BYTES = 1 << 20
MAX_ARCHIVE_BYTES = 1 << 27

#: What malformed JSON or arrays raise when they are used.
_MALFORMED_DATA_ERRORS = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
)


class Model:
    """A model directory, read into memory, with every file checked against its checksum.

    Attributes:
        directory: where it was read from.
        manifest: in the present format, whatever format is stored.
        identity: its name, and enough of a digest of the manifest to tell two models apart.

    Raises:
        ModelError: if a file is absent, too large, or damaged.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        try:
            self.manifest = _read_manifest(directory / MANIFEST_FILE)
            self._contents = {
                name: _read_file(directory / name, MAX_ARCHIVE_BYTES)
                for name in self.manifest.files
            }
        except OSError as error:
            raise ModelError(
                f"{error.filename}: {error.strerror}; give a directory that `streamseg train` wrote"
            ) from None
        for name, expected_checksum in self.manifest.files.items():
            checksum = compute_checksum(self._contents[name])
            if checksum != expected_checksum:
                raise ModelError(
                    f"{directory / name} has checksum {checksum[:12]}, but the manifest states"
                    f" {expected_checksum[:12]!r}; restore it"
                )
        self.identity = self._compute_identity(self.manifest)

    @cached_property
    def format_2_identity(self) -> str | None:
        """The identity in `--resume` records of format 2; None if it cannot express this model."""
        fields = revert_to_format_2(self.manifest.model_dump())
        return None if fields is None else self._compute_identity(fields)

    @contextmanager
    def open_arrays(self, file_name: str) -> Iterator[Mapping[str, np.ndarray]]:
        """Yield the arrays in one of the model's files, by name.

        Raises:
            ModelError: if the file is not a valid archive, or if the `with` block raises what
                malformed arrays do, such as KeyError or ValueError.
        """
        try:
            archive = np.load(io.BytesIO(self._contents[file_name]), allow_pickle=False)
            byte_count = sum(member.file_size for member in archive.zip.infolist())
            if byte_count > MAX_ARCHIVE_BYTES:
                raise ValueError(
                    f"it unpacks to {byte_count} bytes, expected at most"
                    f" {MAX_ARCHIVE_BYTES >> 20} MiB"
                )
            yield archive
        except (*_MALFORMED_DATA_ERRORS, zipfile.BadZipFile) as error:
            raise ModelError(
                f"{self.directory / file_name} cannot be used: {error}; train the model again"
            ) from None

    def _compute_identity(self, manifest: object) -> str:
        return f"{self.manifest.name}-{compute_checksum(to_json(manifest))[:8]}"


def compute_checksum(content: bytes) -> str:
    """Return the SHA-256 of `content` in hexadecimal, as a manifest states it."""
    return hashlib.sha256(content).hexdigest()


def get_model_directory(settings: Settings) -> Path:
    """Return `settings.model`, or else the bundled directory for `settings.preset`."""
    return settings.model or BUNDLED_DIRECTORY / _get_model_preset(settings)


def load_model(settings: Settings) -> Model:
    """Return the model that `settings` select. It is cached until one of its files changes.

    Raises:
        ModelError: if the model cannot be read, or is of a kind that the preset does not use.
    """
    directory = get_model_directory(settings).absolute()
    statuses = [path.stat() for path in sorted(directory.glob("*.*")) if path.is_file()]
    file_versions = tuple((status.st_ino, status.st_ctime_ns) for status in statuses)
    model = _load_cached_model(directory, file_versions)
    manifest = model.manifest
    if manifest.preset != _get_model_preset(settings):
        raise ModelError(
            f"{directory} contains a model of kind {manifest.kind!r}, which preset"
            f" {settings.preset!r} cannot use; give --preset {manifest.preset}"
        )
    return model


def _get_model_preset(settings: Settings) -> Preset:
    return "default" if settings.preset == "low-latency" else settings.preset


@lru_cache(maxsize=8)
def _load_cached_model(directory: Path, _file_versions: object) -> Model:
    return Model(directory)


def _read_manifest(path: Path) -> Manifest:
    context = ""
    try:
        fields = json.loads(_read_file(path, MAX_MANIFEST_BYTES))
        while fields["format"] in MIGRATIONS:
            context = f"after migration to format {FORMAT_VERSION}, "
            fields = MIGRATIONS[fields["format"]](fields)
        if fields["format"] != FORMAT_VERSION:
            raise ModelError(
                f"{path.parent} has model format {fields['format']!r}, expected at most"
                f" {FORMAT_VERSION}; upgrade streamseg"
            )
        kind = fields["kind"]
        if kind not in MANIFEST_CLASSES:
            raise ValueError(f"unknown kind {kind!r}; {suggest_valid_name(kind, MANIFEST_CLASSES)}")
        return validate_model(MANIFEST_CLASSES[kind], fields)
    except _MALFORMED_DATA_ERRORS as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ModelError(
            f"{path} is damaged or incompatible ({context}{cause}); restore it"
        ) from None


def _read_file(path: Path, max_bytes: int) -> bytes:
    byte_count = path.stat().st_size
    if not path.is_file():
        raise ModelError(f"{path} is not a regular file; restore it")
    if byte_count > max_bytes:
        raise ModelError(f"{path} has {byte_count} bytes, expected at most {max_bytes >> 20} MiB")
    return path.read_bytes()
