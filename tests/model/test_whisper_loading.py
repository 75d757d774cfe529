import os

import pytest

from streamseg import Segmenter, StreamsegError, preset_settings
from streamseg.demo import CLIP
from streamseg.model.encoder_download import ENCODER_FILE, locate_encoder_file
from streamseg.model.loading import load_model
from tests.support import requirements
from tests.support.processes import run_streamseg

pytestmark = requirements.accurate


@pytest.fixture(scope="module")
def encoder_path():
    encoder_name = load_model(preset_settings("accurate")).manifest.head.encoder_name
    return locate_encoder_file(encoder_name, None)


@pytest.fixture
def offline_environment(tmp_path):
    return {**os.environ, "HF_HUB_CACHE": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}


def create_segmenter(encoder_directory):
    overrides = {"accurate": {"encoder": encoder_directory}}
    return Segmenter(settings=preset_settings("accurate", overrides))


def test_download_is_announced_and_its_failure_names_the_setting(offline_environment):
    result = run_streamseg("segment", CLIP, "--preset=accurate", env=offline_environment)
    notice, error = result.stderr.splitlines()
    assert "downloading openai/whisper-" in notice
    assert "set accurate.encoder" in error


def test_encoder_directory_needs_no_download(tmp_path, encoder_path, offline_environment):
    (tmp_path / "whisper").mkdir()
    (tmp_path / "whisper" / ENCODER_FILE).symlink_to(encoder_path)
    config_path = tmp_path / "config.toml"
    config_path.write_text('preset = "accurate"\naccurate.encoder = "whisper"\n')
    result = run_streamseg("segment", CLIP, "--config", config_path, env=offline_environment)
    assert (result.returncode, result.stderr) == (0, "")
    assert '"tier": "word"' in result.stdout


def test_file_that_is_no_checkpoint_is_refused(tmp_path):
    (tmp_path / ENCODER_FILE).write_text("not weights")
    with pytest.raises(StreamsegError, match="does not contain the encoder"):
        create_segmenter(tmp_path)


def test_encoder_with_another_fingerprint_is_refused(tmp_path, encoder_path):
    from safetensors.torch import load_file, save_file

    weights = {
        name: tensor for name, tensor in load_file(encoder_path).items() if ".encoder." in name
    }
    weights["model.encoder.conv1.weight"] *= 1.01
    save_file(weights, tmp_path / ENCODER_FILE)
    with pytest.raises(StreamsegError, match=r"fingerprint 3191\.\d+, but .* expects 3159\.84"):
        create_segmenter(tmp_path)
