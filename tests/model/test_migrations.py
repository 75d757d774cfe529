"""Model directories as earlier releases wrote them."""

import json
import shutil

import numpy as np
import pytest

from streamseg.errors import ModelError
from streamseg.evaluation.metrics import count_boundaries
from streamseg.model.loading import Model
from tests.model.support import edit_manifest, segment_demo
from tests.support.paths import REPOSITORY_ROOT

FORMAT_1_DIRECTORY = REPOSITORY_ROOT / "tests/data/format-1"
FORMAT_2_DIRECTORY = REPOSITORY_ROOT / "tests/data/format-2"
FEWER_PHONES_THAN_RELEASE = pytest.mark.xfail(
    raises=AssertionError, strict=True, reason="the baseline finds fewer phones than 0.1.0 did"
)


@pytest.fixture
def format_2_directory(tmp_path):
    """The format 2 manifest of a streaming model, with the weights that it lists."""
    directory = shutil.copytree(FORMAT_1_DIRECTORY / "default", tmp_path / "model")
    shutil.copy(FORMAT_2_DIRECTORY / "streaming.json", directory / "manifest.json")
    return directory


@pytest.mark.parametrize(
    ("preset", "tier", "min_f1"),
    [
        ("default", "word", 0.9),
        ("default", "phone", 0.9),
        ("low-latency", "word", 0.9),
        ("low-latency", "phone", 0.9),
        ("paper", "word", 0.9),
        ("paper", "phone", 0.85),
        pytest.param("paper", "phone", 0.9, marks=FEWER_PHONES_THAN_RELEASE),
    ],
)
def test_format_1_model_gives_the_boundaries_of_its_release(preset, tier, min_f1):
    directory = FORMAT_1_DIRECTORY / ("paper" if preset == "paper" else "default")
    expected = json.loads((FORMAT_1_DIRECTORY / "demo-times.json").read_text())[preset][tier]
    times = segment_demo(directory, preset).times(tier)
    assert count_boundaries(times, np.array(expected), 0.011).f1 > min_f1


@pytest.mark.parametrize(("kind", "preset"), [("streaming", "default"), ("baseline", "paper")])
def test_format_2_model_gives_exactly_the_boundaries_of_its_release(tmp_path, kind, preset):
    directory = shutil.copytree(FORMAT_1_DIRECTORY / preset, tmp_path / "model")
    shutil.copy(FORMAT_2_DIRECTORY / f"{kind}.json", directory / "manifest.json")
    expected = json.loads((FORMAT_2_DIRECTORY / "demo-boundaries.json").read_text())[kind]
    boundaries = segment_demo(directory, preset).boundaries
    assert [[b.tier, b.edge, b.sample, b.label] for b in boundaries] == expected


@pytest.mark.parametrize(
    ("kind", "identity"),
    [
        ("streaming", "default-9e5dd019"),
        ("baseline", "paper-8a5ea0b2"),
        ("whisper", "accurate-8f5d8f39"),
    ],
)
def test_format_2_model_keeps_its_kind_and_its_former_identity(tmp_path, kind, identity):
    if kind != "whisper":
        preset = "default" if kind == "streaming" else "paper"
        shutil.copytree(FORMAT_1_DIRECTORY / preset, tmp_path, dirs_exist_ok=True)
    shutil.copy(FORMAT_2_DIRECTORY / f"{kind}.json", tmp_path / "manifest.json")
    model = Model(tmp_path)
    assert (model.manifest.kind, model.format_2_identity) == (kind, identity)


def test_migration_leaves_the_stored_manifest_unchanged(format_2_directory):
    Model(format_2_directory)
    expected = (FORMAT_2_DIRECTORY / "streaming.json").read_bytes()
    assert (format_2_directory / "manifest.json").read_bytes() == expected


def test_unknown_key_in_format_2_is_refused(format_2_directory):
    with edit_manifest(format_2_directory) as fields:
        fields["decoder"]["no_such_key"] = 1
    with pytest.raises(ModelError, match=r"decoder\.no_such_key"):
        Model(format_2_directory)


def test_model_with_a_new_constant_has_no_format_2_identity(model_directory):
    with edit_manifest(model_directory) as fields:
        fields["decoder"]["snap_radius_frames"] = 1.0
    assert Model(model_directory).format_2_identity is None
