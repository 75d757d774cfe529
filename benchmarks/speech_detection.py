"""False positives of the speech tier on music and tones, and misses of short or quiet speech."""

from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.support.datasets import (
    INT16_FULL_SCALE,
    NOMINAL_SPEECH_POWER,
    TELEPHONE_SAMPLE_RATE,
    Clip,
    load_dataset,
)
from benchmarks.support.scoring import segment_clips
from benchmarks.support.tables import print_columns
from benchmarks.support.turn_taking import build_clean_recording
from streamseg import preset_settings, segment
from streamseg.engine.grid import SAMPLE_RATE
from streamseg.evaluation.metrics import compute_inside_mask
from streamseg.events import Tier
from streamseg.settings import Settings


class Tone(NamedTuple):
    """A sum of sine waves that is on for `on_seconds` of every `period_seconds`."""

    frequencies_hz: tuple[int, ...]
    on_seconds: float
    period_seconds: float


#: European and American busy, ringing and dial tones, and dialled digits.
TELEPHONE_TONES = (
    Tone((425,), 0.48, 0.96),
    Tone((480, 620), 0.5, 1),
    Tone((440, 480), 2, 6),
    Tone((400,), 0.375, 0.75),
    Tone((350, 440), 6, 6),
    Tone((400, 450), 0.4, 0.6),
    Tone((697, 1209), 0.1, 0.25),
    Tone((852, 1477), 0.15, 0.4),
    Tone((1100,), 0.5, 3.5),
    Tone((950,), 0.33, 1),
)
TONE_SECONDS = 6
TONE_AMPLITUDE = 0.1
LINE_NOISE_RMS = 3e-4

#: The digital silence on each side of a spoken digit, by the name of the condition.
DIGIT_PADDING_SECONDS = {"trimmed": 0.0, "padded with digital silence": 0.5}

QUIET_SPEECH_DBFS = -68
QUIET_SPEECH_SNR_DB = 20
FRAME_SECONDS = 0.01


def generate_telephone_tones() -> Clip:
    """Return `TONE_SECONDS` of each of `TELEPHONE_TONES`, over white noise, at 8 kHz."""
    times = np.arange(TONE_SECONDS * TELEPHONE_SAMPLE_RATE) / TELEPHONE_SAMPLE_RATE
    signals = []
    for tone in TELEPHONE_TONES:
        waveform = sum(np.sin(2 * np.pi * frequency * times) for frequency in tone.frequencies_hz)
        is_on = times % tone.period_seconds < tone.on_seconds
        signals.append(np.where(is_on, waveform, 0))
    tones = TONE_AMPLITUDE * np.concatenate(signals)
    noise = np.random.default_rng(2).normal(0, LINE_NOISE_RMS, len(tones))
    return Clip((tones + noise).astype(np.float32), TELEPHONE_SAMPLE_RATE, {})


def measure_speech_fraction(clip: Clip, settings: Settings) -> float:
    """Return the fraction of the duration of `clip` that is classified as speech."""
    result = segment(clip.samples, clip.sample_rate, settings=settings, tiers=["speech"])
    return float(np.diff(result.intervals("speech")).sum() / result.duration)


def measure_music_speech_fraction(settings: Settings) -> float:
    """Return the mean over the music clips of the fraction classified as speech."""
    clips = load_dataset("music", with_labels=False)
    return fmean(measure_speech_fraction(clip, settings) for clip in clips)


def measure_digit_miss_rates(settings: Settings, padding_seconds: float) -> dict[Tier, float]:
    """Return the fraction of spoken digits with no boundary, in the speech and word tiers."""
    clips = [
        clip._replace(samples=np.pad(clip.samples, round(padding_seconds * clip.sample_rate)))
        for clip in load_dataset("digits", with_labels=False)
    ]
    results = [result for _, result in segment_clips(clips, settings)]
    tiers: tuple[Tier, ...] = ("speech", "word")
    return {tier: fmean(len(result.times(tier)) == 0 for result in results) for tier in tiers}


def measure_quiet_speech_recall(settings: Settings) -> float:
    """Return the frame recall of 16-bit speech at `QUIET_SPEECH_DBFS`, in white noise."""
    samples, turns = build_clean_recording(stride=4)
    speech_rms = np.sqrt(NOMINAL_SPEECH_POWER)
    noise_rms = speech_rms / 10 ** (QUIET_SPEECH_SNR_DB / 20)
    mixture = samples + np.random.default_rng(3).normal(0, noise_rms, len(samples))
    gain = INT16_FULL_SCALE * 10 ** (QUIET_SPEECH_DBFS / 20) / speech_rms
    pcm = np.rint(mixture * gain).astype(np.int16)

    utterances = segment(pcm, SAMPLE_RATE, settings=settings, tiers=["speech"]).intervals("speech")
    frame_times = np.concatenate([np.arange(start, end, FRAME_SECONDS) for start, end in turns])
    return float(compute_inside_mask(frame_times, utterances).mean())


def measure_preset(settings: Settings) -> dict[str, float]:
    """Return all of this module's fractions, by row name."""
    tones = generate_telephone_tones()
    column = {
        "Music classified as speech": measure_music_speech_fraction(settings),
        "Telephone tones classified as speech": measure_speech_fraction(tones, settings),
    }
    for condition, padding_seconds in DIGIT_PADDING_SECONDS.items():
        for tier, miss_rate in measure_digit_miss_rates(settings, padding_seconds).items():
            column[f"Digits with no {tier} boundary, {condition}"] = miss_rate
    recall_name = f"Speech recall at {QUIET_SPEECH_DBFS} dBFS and {QUIET_SPEECH_SNR_DB} dB SNR"
    column[recall_name] = measure_quiet_speech_recall(settings)
    return column


def main() -> None:
    """Print the table for the two presets that use the streaming network."""
    presets = ("default", "low-latency")
    columns = {f"`{preset}`": measure_preset(preset_settings(preset)) for preset in presets}
    print_columns("Speech detection", "Measure", columns)


if __name__ == "__main__":
    main()
