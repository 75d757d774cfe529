"""Editing and using copies of model directories."""

import json
from contextlib import contextmanager

import numpy as np

from streamseg import preset_settings, segment
from streamseg.demo import CLIP
from streamseg.model.loading import compute_checksum


def segment_demo(model_directory, preset="default"):
    return segment(CLIP, settings=preset_settings(preset, {"model": model_directory}))


@contextmanager
def edit_manifest(model_directory):
    path = model_directory / "manifest.json"
    fields = json.loads(path.read_text())
    yield fields
    path.write_text(json.dumps(fields))


def replace_arrays(model_directory, file_name, **arrays):
    path = model_directory / file_name
    np.savez(path, **{**np.load(path), **arrays})
    with edit_manifest(model_directory) as fields:
        fields["files"][file_name] = compute_checksum(path.read_bytes())
