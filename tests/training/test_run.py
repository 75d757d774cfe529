"""Whole training runs, from the command line and from Python."""

import json
import re

import pytest

from streamseg import Segmenter, preset_settings, segment
from streamseg.demo import CLIP
from streamseg.errors import OutputError, SettingsError
from streamseg.evaluation.metrics import count_boundaries
from streamseg.model.loading import load_model
from streamseg.training.config import TrainingConfig
from streamseg.training.run import train_model
from tests.support import requirements
from tests.support.paths import REPOSITORY_ROOT
from tests.support.processes import assert_refused, run_streamseg

FORMAT_1_DIRECTORY = REPOSITORY_ROOT / "tests" / "data" / "format-1" / "default"
PAPER_OPTIONS = ("--preset=paper", "--minutes=1")


def run_training(recording_path, output_directory, **options):
    return list(train_model(TrainingConfig([recording_path], [], [], **options), output_directory))


def compute_f1(model_directory, preset, tier, expected):
    result = segment(CLIP, settings=preset_settings(preset, {"model": model_directory}))
    return count_boundaries(result.times(tier), expected.times(tier), 0.05).f1


class TestPaperPreset:
    @pytest.fixture(scope="class")
    @classmethod
    def model_directory(cls, labelled_recording_path, tmp_path_factory):
        directory = tmp_path_factory.mktemp("paper") / "model"
        corpus_directory = labelled_recording_path.parent
        result = run_streamseg("train", corpus_directory, *PAPER_OPTIONS, "--out", directory)
        assert result.returncode == 0, result.stderr
        return directory

    def test_the_model_finds_word_boundaries(self, model_directory, demo_segmentation):
        assert compute_f1(model_directory, "paper", "word", demo_segmentation) > 0.5

    def test_the_same_seed_gives_the_same_model(
        self, model_directory, labelled_recording_path, tmp_path
    ):
        run_training(labelled_recording_path, tmp_path, preset="paper", ensemble_minutes=1)
        # The manifest holds the checksum of every other file.
        expected = (model_directory / "manifest.json").read_text()
        assert (tmp_path / "manifest.json").read_text() == expected

    def test_an_existing_model_is_not_overwritten(self, model_directory, labelled_recording_path):
        arguments = (labelled_recording_path, *PAPER_OPTIONS, "--out", model_directory)
        assert_refused(run_streamseg("train", *arguments), model_directory, "contains a model")

    def test_unlabelled_audio_is_rejected(self, tmp_path):
        result = run_streamseg("train", CLIP, "--preset=paper", "--out", tmp_path)
        assert_refused(result, CLIP, "has no labels")


@requirements.accurate
class TestFineTuningOnUnlabelledAudio:
    @pytest.fixture(scope="class")
    @classmethod
    def output_directory(cls, tmp_path_factory):
        return tmp_path_factory.mktemp("fine-tuned")

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def progress_log(cls, output_directory):
        options = ("--from=default", "--episodes=1", "--minutes=2", "--out", output_directory)
        result = run_streamseg("train", CLIP, *options)
        assert result.returncode == 0, result.stderr
        return result.stderr

    def test_labelling_is_reported(self, progress_log):
        assert "`accurate` labels them" in progress_log

    def test_the_last_batch_is_reported(self, progress_log):
        assert "episode 1 of 1" in progress_log

    def test_only_the_model_files_remain(self, output_directory):
        manifest = json.loads((output_directory / "manifest.json").read_text())
        file_names = {path.name for path in output_directory.iterdir()}
        assert file_names == {"manifest.json", *manifest["files"]}

    def test_the_network_is_updated(self, output_directory):
        bundled_weights = (load_model(preset_settings()).directory / "network.npz").read_bytes()
        assert (output_directory / "network.npz").read_bytes() != bundled_weights

    @pytest.mark.parametrize(("preset", "tier"), [("default", "word"), ("low-latency", "phone")])
    def test_the_model_agrees_with_its_base(
        self, output_directory, demo_segmentation, preset, tier
    ):
        assert compute_f1(output_directory, preset, tier, demo_segmentation) > 0.8


@requirements.torch
def test_fine_tuning_a_format_1_model_writes_format_3(labelled_recording_path, tmp_path):
    base = str(FORMAT_1_DIRECTORY)
    run_training(
        labelled_recording_path, tmp_path, base_model=base, batch_count=0, ensemble_minutes=3
    )
    assert json.loads((tmp_path / "manifest.json").read_text())["format"] == 3
    assert load_model(preset_settings("default", {"model": tmp_path})).manifest.has_syllables


@requirements.accurate
def test_a_head_can_be_trained_on_another_encoder(labelled_recording_path, tmp_path):
    options = {
        "preset": "accurate",
        "encoder_name": "openai/whisper-tiny",
        "batch_count": 1,
        "ensemble_minutes": 1,
    }
    run_training(labelled_recording_path, tmp_path, **options)
    segmenter = Segmenter(settings=preset_settings("accurate", {"model": tmp_path}))
    assert segmenter.model.manifest.head.encoder_layers == [1, 2, 3, 4]


@requirements.torch
def test_the_checkpoint_of_a_different_run_is_rejected(labelled_recording_path, tmp_path):
    (tmp_path / "checkpoint-0123456789ab.pt").touch()
    with pytest.raises(OutputError, match="checkpoint-0123456789ab"):
        run_training(labelled_recording_path, tmp_path)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"preset": "paper", "base_model": "default"}, "--from 'default'"),
        ({"anchor_weight": 0.7}, "--anchor 0.7"),
        ({"encoder_name": "openai/whisper-tiny"}, "--whisper 'openai/whisper-tiny'"),
    ],
)
def test_a_conflicting_option_is_named_with_its_value(tmp_path, options, expected):
    with pytest.raises(SettingsError, match=re.escape(expected)):
        run_training(CLIP, tmp_path, **options)
