import subprocess
import sys

import numpy as np
import pytest

from streamseg import StreamsegError, preset_settings, segment
from streamseg.demo import CLIP
from streamseg.engine.models.int8_dense import quantize_layer
from streamseg.engine.models.streaming import convert_layer_to_arrays, get_layer_shapes
from streamseg.errors import ModelError
from streamseg.model.loading import Model
from tests.model.support import edit_manifest, replace_arrays, segment_demo


@pytest.mark.parametrize(
    ("file_name", "arrays", "cause"),
    [
        ("network.npz", {"norm": np.zeros(3)}, r"norm has shape \(3,\), expected \(2, 256\)"),
        ("projection.npz", {"axes": np.zeros((2, 2))}, r"axes has shape \(2, 2\)"),
        ("voters-025.npz", {"roots": np.int32([10**6])}, "roots contains 1000000"),
        ("voters-025.npz", {"roots": np.zeros(3)}, "roots is float64"),
        (
            "voters-025.npz",
            {"nodes": np.int32([[0, 0, 0]]), "values": np.zeros(1), "roots": np.int32([0])},
            r"nodes\[0\]=\[0, 0, 0\]",
        ),
    ],
)
def test_inconsistent_arrays_are_refused(model_directory, file_name, arrays, cause):
    replace_arrays(model_directory, file_name, **arrays)
    with pytest.raises(ModelError, match=cause):
        segment_demo(model_directory)


def test_weights_of_another_architecture_are_refused(model_directory):
    with edit_manifest(model_directory) as fields:
        fields["network"]["hidden_size"] = 128
    with pytest.raises(ModelError, match=r"has shape \(1024, 256\), expected \(512, 256\)"):
        segment_demo(model_directory)


def test_lookahead_with_no_ensemble_is_refused():
    settings = preset_settings("default", {"word": {"lookahead": 0.2}})
    with pytest.raises(StreamsegError, match=r"word\.lookahead=0\.2; did you mean '0\.25'"):
        segment(CLIP, settings=settings)


def test_word_threshold_comes_from_the_manifest(model_directory, demo_segmentation):
    with edit_manifest(model_directory) as fields:
        fields["thresholds"]["word"] = 0.95
    result = segment_demo(model_directory)
    assert len(result.times("word")) < len(demo_segmentation.times("word"))
    assert result.times("phone").tolist() == demo_segmentation.times("phone").tolist()


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [
        ("network", "readout_taps", [12, 10, 8, 6, 4, 3, 2, 1, 0]),
        ("decoder", "snap_radius_frames", 0.0),
        ("decoder", "phone_rate_offset", 50.0),
        ("ward", "context_frames", 4),
        ("phone_labels", "end_probability_sum", 100.0),
        ("phone_labels", "aliases", {"s": "z"}),
    ],
)
def test_constant_comes_from_the_manifest(model_directory, demo_segmentation, section, key, value):
    with edit_manifest(model_directory) as fields:
        fields[section][key] = value
    assert segment_demo(model_directory) != demo_segmentation


def test_networks_of_different_sizes_run_in_one_process(model_directory, demo_segmentation):
    with edit_manifest(model_directory) as fields:
        fields["network"].update(
            channel_count=10, hidden_size=22, summary_size=6, convolution_taps=[[0, 3]]
        )
    arrays = {"norm": np.ones((2, 20), np.float32)}
    for name, shape in get_layer_shapes(Model(model_directory).manifest.network).items():
        layer = quantize_layer(np.zeros(shape, np.float32), np.full(shape[0], 9, np.float32))
        arrays |= convert_layer_to_arrays(layer, name)
    replace_arrays(model_directory, "network.npz", **arrays)
    # Every probability is 1, so speech lasts to the final frame.
    speech_times = segment_demo(model_directory).times("speech")
    assert speech_times[1:] == pytest.approx([demo_segmentation.duration])
    assert segment(CLIP) == demo_segmentation


def test_accurate_preset_without_pytorch_names_the_extra():
    program = """
import sys, streamseg
sys.modules["torch"] = None
try:
    streamseg.Segmenter(preset="accurate")
except streamseg.StreamsegError as error:
    print(error)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output == "preset 'accurate' needs torch; install streamseg[accurate]\n"
