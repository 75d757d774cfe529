import os
import pickle

import numpy as np
import pytest

from streamseg import preset_settings
from streamseg.errors import ModelError
from streamseg.model.loading import BUNDLED_DIRECTORY, Model, load_model
from streamseg.model.manifest import BaselineManifest, StreamingManifest, WhisperManifest
from tests.model.support import edit_manifest, replace_arrays, segment_demo


def test_copy_of_the_bundled_model_gives_the_same_result(model_directory, demo_segmentation):
    assert segment_demo(model_directory) == demo_segmentation


@pytest.mark.parametrize(
    ("names", "max_bytes"), [(["default", "paper"], 8e6), (["default", "paper", "accurate"], 15e6)]
)
def test_bundled_weights_are_small(names, max_bytes):
    paths = [path for name in names for path in (BUNDLED_DIRECTORY / name).iterdir()]
    assert sum(path.stat().st_size for path in paths) < max_bytes


@pytest.mark.parametrize(
    ("preset", "manifest_class"),
    [
        ("default", StreamingManifest),
        ("low-latency", StreamingManifest),
        ("accurate", WhisperManifest),
        ("paper", BaselineManifest),
    ],
)
def test_kind_selects_the_manifest_class(preset, manifest_class):
    assert type(load_model(preset_settings(preset)).manifest) is manifest_class


def test_model_of_another_kind_is_refused():
    with pytest.raises(ModelError, match=r"kind 'baseline'.*--preset paper"):
        segment_demo(BUNDLED_DIRECTORY / "paper")


def test_model_is_cached_until_a_file_changes(model_directory):
    settings = preset_settings("default", {"model": model_directory})
    model = load_model(settings)
    assert load_model(settings) is model
    with edit_manifest(model_directory) as fields:
        fields["name"] = "edited"
    assert load_model(settings).identity.startswith("edited-")


@pytest.mark.parametrize(
    ("file_name", "corrupt_file", "cause"),
    [
        ("network.npz", lambda path: path.write_bytes(b"x"), "network.npz has checksum 2d711642"),
        ("network.npz", lambda path: os.truncate(path, 3 << 30), "at most 128 MiB"),
        ("projection.npz", lambda path: path.unlink(), "projection.npz: No such file"),
        ("manifest.json", lambda path: path.write_text("{"), "manifest.json is damaged"),
        ("manifest.json", lambda path: path.write_text("{}"), "'format' is missing"),
    ],
)
def test_corrupt_file_is_refused(model_directory, file_name, corrupt_file, cause):
    corrupt_file(model_directory / file_name)
    with pytest.raises(ModelError, match=cause):
        Model(model_directory)


@pytest.mark.parametrize(
    ("section", "key", "value", "cause"),
    [
        (None, "format", 9, "format 9"),
        (None, "kind", "streming", "did you mean 'streaming'"),
        (None, "kind", "whisper", "unknown setting 'network'"),
        ("features", "mel_band_count", 40, "features.mel_band_count cannot be 40"),
        ("files", "../a.npz", "", r"cannot be '\.\./a.npz'"),
        ("network", "phone_lags", [3, 4], r"phone_lags=\[3, 4\]"),
        ("decoder", "probe_offset_frames", 9, "decoder.probe_offset_frames cannot be 9"),
    ],
)
def test_invalid_manifest_value_is_named(model_directory, section, key, value, cause):
    with edit_manifest(model_directory) as fields:
        (fields[section] if section else fields)[key] = value
    with pytest.raises(ModelError, match=cause):
        Model(model_directory)


class TouchWhenUnpickled:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_arrays_are_never_unpickled(model_directory, tmp_path):
    control_path = tmp_path / "control"
    pickle.loads(pickle.dumps(TouchWhenUnpickled(control_path)))
    assert control_path.exists()
    payload = np.array([TouchWhenUnpickled(tmp_path / "unpickled")])
    replace_arrays(model_directory, "projection.npz", axes=payload)
    with pytest.raises(ModelError):
        segment_demo(model_directory)
    assert not (tmp_path / "unpickled").exists()
