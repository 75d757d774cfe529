"""Collects the parts of a model in memory as they are trained, and writes its directory."""

import io
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from streamseg.engine.models.ensemble import EnsembleWeights
from streamseg.files import write_atomically
from streamseg.model.loading import Model, compute_checksum
from streamseg.model.manifest import MANIFEST_FILE, Manifest


class ModelBuilder:
    """A model under construction.

    Args:
        template: the source of every parameter that is not updated. Its files are not inherited.

    Attributes:
        manifest: the manifest of what has been added so far.
    """

    def __init__(self, template: Manifest) -> None:
        self.manifest = template.model_copy(update={"files": {}, "ensembles": {}})
        self._file_contents: dict[str, bytes] = {}

    def update_manifest(self, **fields: object) -> None:
        """Replace top-level fields of the manifest. They are validated only on loading."""
        self.manifest = self.manifest.model_copy(update=fields)

    def add_arrays(self, file_name: str, arrays: Mapping[str, np.ndarray]) -> None:
        """Add an archive of `arrays`, and record its checksum in the manifest."""
        archive = io.BytesIO()
        np.savez(archive, allow_pickle=False, **arrays)
        content = archive.getvalue()
        self._file_contents[file_name] = content
        self.update_manifest(files=self.manifest.files | {file_name: compute_checksum(content)})

    def add_ensemble(self, lookahead_key: str, weights: EnsembleWeights) -> None:
        """Add a word ensemble under `lookahead_key`; see `Manifest.ensembles`."""
        file_name = f"voters-{lookahead_key.replace('.', '')}.npz"
        self.add_arrays(file_name, weights.to_arrays())
        self.update_manifest(ensembles=self.manifest.ensembles | {lookahead_key: file_name})

    def build_model(self) -> Model:
        """Return what has been added so far as a loaded model, which the engine can run."""
        with tempfile.TemporaryDirectory() as directory_name:
            directory = Path(directory_name)
            self.write_directory(directory)
            return Model(directory)

    def write_directory(self, directory: Path) -> None:
        """Write the model. The manifest is written last, so a directory that has one is complete.

        Raises:
            OutputError: if a file cannot be written.
        """
        manifest_content = self.manifest.model_dump_json(indent=2).encode() + b"\n"
        for file_name, content in [*self._file_contents.items(), (MANIFEST_FILE, manifest_content)]:
            with write_atomically(directory / file_name, overwrite=True) as temporary_path:
                temporary_path.write_bytes(content)
