"""What `Segmenter` guarantees, for every live preset."""

import itertools
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample_poly

from streamseg import Segmentation, Segmenter, StreamsegError, preset_settings, segment
from streamseg.annotations.intervals import Interval, merge_intervals
from streamseg.evaluation.metrics import count_boundaries
from streamseg.events import DEFAULT_TIERS
from tests.support.processes import get_boundary_keys

SAMPLE_RATE = 16_000
PRESETS = ["default", "low-latency", "paper"]

all_presets = pytest.mark.parametrize("preset", PRESETS)


def find_phone_times(samples, preset):
    return segment(samples, SAMPLE_RATE, preset=preset).times("phone")


def count_tier_boundaries(samples, preset, tier, **overrides):
    settings = preset_settings(preset, {tier: overrides})
    return len(segment(samples, SAMPLE_RATE, settings=settings).times(tier))


def convert_to_bytes(samples):
    return (samples * 32768).astype("<i2").tobytes()


def generate_spliced_audio(speech, rng):
    """Return random excerpts of `speech`, with silence, noise and jumps in level."""
    excerpts = []
    for _ in range(8):
        start = rng.integers(len(speech))
        excerpt = speech[start : start + rng.integers(30_000)]
        gain = 10 ** rng.uniform(-1.5, 0) if rng.random() < 0.8 else 0
        excerpts.append(gain * excerpt + rng.normal(0, 10 ** rng.uniform(-5, -2), len(excerpt)))
    return np.concatenate(excerpts)


class SplicedRun:
    """Spliced audio, fed in blocks with random speech settings."""

    def __init__(self, speech, preset, seed):
        rng = np.random.default_rng(seed)
        audio = generate_spliced_audio(speech, rng)
        self.max_length = float(rng.choice([2, 30]))
        overrides = {"max_length": self.max_length, "hangover": float(rng.choice([0.05, 0.2, 0.9]))}
        segmenter = Segmenter(settings=preset_settings(preset, {"speech": overrides}))
        boundaries = []
        #: For each boundary: the watermark before its call, its sample, and the position after.
        self.emissions = []
        for start in range(0, len(audio) + 700, 700):
            watermarks = segmenter.watermarks
            block = audio[start : start + 700]
            for boundary in segmenter.feed(block) if len(block) else segmenter.finish():
                boundaries.append(boundary)
                watermark = watermarks[boundary.tier]
                self.emissions.append((watermark, boundary.sample, segmenter.position))
        self.result = Segmentation(boundaries, SAMPLE_RATE, len(audio) / SAMPLE_RATE)


@pytest.fixture(scope="module", params=PRESETS)
def spliced_runs(request, demo_samples):
    runs = [SplicedRun(demo_samples, request.param, seed) for seed in range(40)]
    assert sum(len(run.result.boundaries) for run in runs) > 1000
    return runs


def test_boundaries_lie_between_the_watermark_and_the_position(spliced_runs):
    for run in spliced_runs:
        assert all(watermark <= sample <= end for watermark, sample, end in run.emissions)


def test_scores_are_probabilities(spliced_runs):
    for run in spliced_runs:
        assert all(0 <= boundary.score <= 1 for boundary in run.result.boundaries)


def test_no_utterance_exceeds_max_length(spliced_runs):
    for run in spliced_runs:
        assert (np.diff(run.result.intervals("speech")) <= run.max_length + 1e-3).all()


def test_times_increase_within_each_tier(spliced_runs):
    for run, tier in itertools.product(spliced_runs, DEFAULT_TIERS):
        assert (np.diff(run.result.times(tier)) > 0).all()


def test_edges_are_paired(spliced_runs):
    for run, tier in itertools.product(spliced_runs, DEFAULT_TIERS):
        edges = [boundary.edge for boundary in run.result.boundaries if boundary.tier == tier]
        assert re.fullmatch("(start(both)*end)*", "".join(edges))


def test_units_lie_inside_speech(spliced_runs):
    for run, tier in itertools.product(spliced_runs, ["word", "phone"]):
        speech = merge_intervals(itertools.starmap(Interval, run.result.intervals("speech")))
        for start, end in run.result.intervals(tier):
            assert any(utterance.start <= start and end <= utterance.end for utterance in speech)


@given(
    preset=st.sampled_from(PRESETS),
    sample_rate=st.sampled_from([8000, 16_000, 44_100]),
    block_lengths=st.lists(st.integers(0, 9000), min_size=1, max_size=12).filter(
        lambda lengths: sum(lengths) > 999
    ),
)
def test_block_lengths_do_not_affect_the_boundaries(
    demo_samples, preset, sample_rate, block_lengths
):
    audio = resample_poly(demo_samples, sample_rate // 100, SAMPLE_RATE // 100)
    expected = segment(audio, sample_rate, preset=preset).boundaries
    segmenter = Segmenter(sample_rate, preset)
    lengths = itertools.cycle(block_lengths)
    boundaries = []
    while segmenter.position < len(audio):
        boundaries += segmenter.feed(audio[segmenter.position :][: next(lengths)])
    boundaries += segmenter.finish()
    assert len(expected) > 50
    assert get_boundary_keys(boundaries) == get_boundary_keys(expected)
    expected_scores = [boundary.score for boundary in expected]
    assert [boundary.score for boundary in boundaries] == pytest.approx(expected_scores, abs=1e-4)


@given(
    block_bytes=st.integers(300, 5001), bytes_type=st.sampled_from([bytes, bytearray, memoryview])
)
def test_bytes_can_be_split_anywhere(demo_samples, demo_segmentation, block_bytes, bytes_type):
    pcm = convert_to_bytes(demo_samples)
    segmenter = Segmenter()
    boundaries = []
    for start in range(0, len(pcm), block_bytes):
        boundaries += segmenter.feed(bytes_type(pcm[start : start + block_bytes]))
    boundaries += segmenter.finish()
    assert get_boundary_keys(boundaries) == get_boundary_keys(demo_segmentation.boundaries)


def test_int16_gives_the_boundaries_of_floats(demo_samples, demo_segmentation):
    result = segment((demo_samples * 32768).astype(np.int16), SAMPLE_RATE)
    assert result.boundaries == demo_segmentation.boundaries


@all_presets
@pytest.mark.parametrize("tier", DEFAULT_TIERS)
def test_tier_does_not_depend_on_which_others_are_computed(demo_samples, preset, tier):
    all_boundaries = segment(demo_samples, SAMPLE_RATE, preset=preset).boundaries
    expected = [boundary for boundary in all_boundaries if boundary.tier == tier]
    assert segment(demo_samples, SAMPLE_RATE, preset=preset, tiers=[tier]).boundaries == expected


@all_presets
def test_no_kernel_is_compiled_or_loaded_after_construction(preset):
    program = f"""
import soundfile, streamseg, streamseg.demo
from numba.core import event
samples = soundfile.read(streamseg.demo.CLIP, dtype="float32")[0]
samples.flags.writeable = False
stereo = samples[:, None].repeat(2, axis=1)
segmenters = [streamseg.Segmenter(rate, {preset!r}) for rate in (16_000, 22_050)]
with event.install_recorder("numba:compiler_lock") as recorder:
    for segmenter in segmenters:
        assert segmenter.feed(samples) + segmenter.feed(stereo) + segmenter.finish()
print(len(recorder.buffer))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "0\n"


def test_word_edges_share_the_times_of_nearby_phone_boundaries(demo_segmentation):
    offsets = demo_segmentation.times("word")[:, None] - demo_segmentation.times("phone")
    distances = np.abs(offsets).min(axis=1)
    assert not ((distances > 0) & (distances < 0.019)).any()
    assert (distances == 0).mean() > 0.7


@all_presets
def test_demo_has_plausible_unit_counts(demo_samples, preset):
    result = segment(demo_samples, SAMPLE_RATE, preset=preset)
    # The second sentence has a comma, whose pause exceeds the hangover of `low-latency`.
    assert len(result.intervals("speech")) == (3 if preset == "low-latency" else 2)
    assert 12 <= len(result.intervals("word")) <= 28
    assert 50 <= len(result.intervals("phone")) <= 100


@all_presets
@pytest.mark.parametrize("sample_count", [0, 1, 80, 5 * SAMPLE_RATE])
def test_silence_has_no_boundaries(preset, sample_count):
    assert segment(np.zeros(sample_count), SAMPLE_RATE, preset=preset).boundaries == []


@all_presets
@pytest.mark.parametrize("noise_type", ["white", "brown", "hum"])
def test_stationary_noise_has_no_boundaries(preset, noise_type):
    white = np.random.default_rng(1).normal(0, 0.02, 30 * SAMPLE_RATE)
    noises = {
        "white": white,
        "brown": np.convolve(white, 0.98 ** np.arange(300)) / 5,
        "hum": 0.1 * np.sin(2 * np.pi * 50 * np.arange(len(white)) / SAMPLE_RATE) + white / 30,
    }
    assert segment(noises[noise_type], SAMPLE_RATE, preset=preset).boundaries == []


@all_presets
@pytest.mark.parametrize("magnitude", [np.nan, np.inf, 1e30, 1.0, 0.0])
def test_extreme_samples_do_not_affect_later_speech(demo_samples, preset, magnitude):
    burst = np.full(SAMPLE_RATE, magnitude) * np.random.default_rng(0).choice([-1, 1], SAMPLE_RATE)
    delayed_speech = np.pad(demo_samples, (6 * SAMPLE_RATE, 0))
    expected = find_phone_times(delayed_speech, preset) - 6
    times = find_phone_times(np.concatenate([burst, delayed_speech]), preset) - 7
    assert count_boundaries(times[times > 0], expected, 0.02).f1 > 0.9


@all_presets
@pytest.mark.parametrize(
    ("distort_samples", "min_f1"),
    [
        pytest.param(lambda samples: samples + 0.3, 0.99, id="dc-offset"),
        pytest.param(lambda samples: samples / 20, 0.97, id="attenuation"),
        pytest.param(lambda samples: (samples * 5).clip(-1, 1), 0.75, id="clipping"),
    ],
)
def test_distortion_changes_few_phones(demo_samples, preset, distort_samples, min_f1):
    times = find_phone_times(distort_samples(demo_samples), preset)
    assert count_boundaries(times, find_phone_times(demo_samples, preset), 0.02).f1 > min_f1


def test_sample_indices_can_exceed_32_bits(demo_samples, demo_segmentation):
    start = 2**32 - 20_000
    segmenter = Segmenter(start=start)
    boundaries = segmenter.feed(demo_samples) + segmenter.finish()
    expected = [start + boundary.sample for boundary in demo_segmentation.boundaries]
    assert [boundary.sample for boundary in boundaries] == expected


@pytest.mark.parametrize("tier", ["word", "phone"])
def test_higher_threshold_gives_fewer_boundaries(demo_samples, tier):
    low, middle, high = (
        count_tier_boundaries(demo_samples, "default", tier, threshold=threshold)
        for threshold in (0.1, 0.5, 0.9)
    )
    assert low > middle > high


def test_any_voting_accepts_more_words_than_hard_voting(demo_samples):
    any_count, hard_count = (
        count_tier_boundaries(demo_samples, "paper", "word", voting=voting, threshold=0.6)
        for voting in ("any", "hard")
    )
    assert any_count > hard_count


@pytest.mark.parametrize(
    ("call_api", "cause"),
    [
        (lambda: Segmenter(100), r"sample.rate.*100"),
        (lambda: Segmenter(preset="papre"), "did you mean 'paper'"),
        (lambda: Segmenter().feed(np.zeros((2, 9000))), r"\(2, 9000\)"),
        (lambda: Segmenter().feed([1, 2, 3]), "int16"),
        (lambda: segment(np.zeros(9)), "sample_rate"),
        (lambda: segment(np.zeros(9), SAMPLE_RATE).times("words"), "did you mean 'word'"),
    ],
)
def test_invalid_argument_is_named(call_api, cause):
    with pytest.raises(StreamsegError, match=cause):
        call_api()


def test_feed_after_finish_is_refused():
    segmenter = Segmenter()
    segmenter.feed(np.zeros(100))
    segmenter.finish()
    with pytest.raises(StreamsegError, match=r"finished at sample 100; call reset\(\)"):
        segmenter.feed(np.zeros(1))


@pytest.fixture
def speaking_segmenter(demo_samples):
    """A segmenter in the middle of an utterance, and of a 16-bit sample."""
    segmenter = Segmenter()
    segmenter.feed(demo_samples[:16_000])
    segmenter.feed(b"x")
    assert segmenter.is_speaking
    return segmenter


def test_reset_clears_the_properties(speaking_segmenter):
    speaking_segmenter.reset()
    assert speaking_segmenter.position == 0
    assert speaking_segmenter.speech_probability == 0
    assert not speaking_segmenter.is_speaking


@pytest.mark.parametrize("is_finished", [False, True])
def test_reset_gives_the_boundaries_of_a_new_segmenter(
    speaking_segmenter, demo_samples, demo_segmentation, is_finished
):
    if is_finished:
        speaking_segmenter.finish()
    speaking_segmenter.reset()
    boundaries = speaking_segmenter.feed(convert_to_bytes(demo_samples))
    assert boundaries + speaking_segmenter.finish() == demo_segmentation.boundaries


def test_is_speaking_follows_the_speech_boundaries(demo_samples):
    segmenter = Segmenter(tiers=["speech"])
    is_open = False
    for start in range(0, len(demo_samples), 512):
        for boundary in segmenter.feed(demo_samples[start : start + 512]):
            is_open = boundary.edge != "end"
        assert segmenter.is_speaking == is_open


def test_speech_probability_is_high_inside_words(demo_samples, demo_segmentation):
    segmenter = Segmenter(tiers=["speech"])
    word_edges = demo_segmentation.intervals("word").ravel()
    agreements = []
    for start in range(0, len(demo_samples), 512):
        segmenter.feed(demo_samples[start : start + 512])
        is_in_word = word_edges.searchsorted(segmenter.position / SAMPLE_RATE - 0.02) % 2
        agreements.append((segmenter.speech_probability > 0.5) == is_in_word)
    assert np.mean(agreements) > 0.93
