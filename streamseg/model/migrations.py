"""Converts the manifest of an older model format, in memory. The model's files are not changed.

Each migration adds the constants that the older format left to the source code of its release.
"""

import math
from collections.abc import Callable
from typing import Any

from streamseg.model.manifest import NETWORK_FILE

type Fields = dict[str, Any]

_FORMAT_1_FEATURE_KEYS = {
    "frame_length": "window",
    "frame_hop": "hop",
    "level_frames": "level_memory",
}
_FORMAT_1_NETWORK = {
    "input_mean": -4.0,
    "input_spread": 3.0,
    "local_limit": 4.0,
    "channels": 128,
    "front_taps": [[0, 1, 2], [0, 2, 4], [0, 4, 8]],
    "hidden": 256,
    "summary": 96,
    "readout_taps": [0, 1, 2, 3, 4, 6, 8, 10, 12],
    "curves": 4,
    "classes": 48,
    "class_lags": [4, 3],
}
_FORMAT_1_DECODER = {
    "begins": 0.85,
    "goes_on": 0.85,
    "sure": 0.98,
    "gone": 0.3,
    "keep_speech": 0.96,
    "hold_speech": 0.5,
    "forced_score": 0.3,
}

#: For each section of format 2, its keys in their order, and their names in format 3.
_FORMAT_2_KEYS = {
    "features": {
        "sample_rate": "sample_rate",
        "window": "window_samples",
        "hop": "hop_samples",
        "fft_size": "fft_size",
        "mel_bands": "mel_band_count",
        "lags": "lag_count",
        "prosody_reach": "prosody_context_samples",
        "pre_emphasis": "pre_emphasis",
        "bispectrum_threshold": "bispectrum_threshold",
        "level_memory": "mean_power_time_constant_spectra",
        "log_floor": "log_floor",
    },
    "network": {
        "input_mean": "input_mean",
        "input_spread": "input_std",
        "local_limit": "activation_limit",
        "channels": "channel_count",
        "front_taps": "convolution_taps",
        "hidden": "hidden_size",
        "summary": "summary_size",
        "readout_taps": "readout_taps",
        "curves": "output_count",
        "classes": "phone_class_count",
        "class_lags": "phone_lags",
    },
    "head": {
        "encoder": "encoder_name",
        "fingerprint": "encoder_fingerprint",
        "taps": "encoder_layers",
        "coarse": "step_channel_count",
        "fine": "frame_channel_count",
        "classes": "phone_class_count",
        "words": "word_class_count",
    },
    "peaks": {
        "phone_floor": "phone_min_probability",
        "word_floor": "word_min_probability",
        "phone_radius": "phone_radius_frames",
        "word_radius": "word_radius_frames",
        "shift": "shift_frames",
    },
    "ward": {"initial_cut": "initial_cut", "posterior_weight": "posterior_weight"},
    "decoder": {
        "phone_bias": "phone_bias",
        "phone_peak": "phone_peak_weight",
        "phone_ward": "phone_ward_weight",
        "phone_pace": "phone_rate_weight",
        "syllable_bias": "syllable_bias",
        "syllable_peak": "syllable_peak_weight",
        "begins": "unit_start_threshold",
        "goes_on": "unit_continue_threshold",
        "sure": "forced_start_threshold",
        "gone": "forced_end_threshold",
        "keep_speech": "speech_continue_threshold",
        "hold_speech": "speech_resume_threshold",
        "forced_score": "forced_score",
    },
    "thresholds": {"speech": "speech", "word": "word", "syllable": "syllable", "phone": "phone"},
}
#: By their names in format 3: the defaults of format 2's optional keys, and its implicit constants.
_FORMAT_2_DEFAULTS: dict[str, Fields] = {
    "features": {
        "sample_rate": 16_000,
        "window_samples": 320,
        "hop_samples": 80,
        "fft_size": 512,
        "mel_band_count": 50,
        "lag_count": 32,
        "prosody_context_samples": 8000,
        "pre_emphasis": 0.97,
        "bispectrum_threshold": 0.02,
        "mean_power_time_constant_spectra": 120.0,
    },
    "network": {},
    "head": {"input_rms": 0.05, "log_floor": 1e-5, "input_mean": -4.0, "input_std": 3.0},
    "baseline": {
        "level_window_frames": 150,
        "min_snr_db": 9.0,
        "dynamic_range_db": 42.0,
        "voicing_radius_frames": 25,
        "max_closure_frames": 14,
        "smoothing_std_frames": 2.0,
        "smoothing_radius_frames": 6,
    },
    "phone_labels": {
        "end_probability_sum": 1.2,
        "onset_frames": 2,
        "aliases": {"chcl": "tcl", "jhcl": "dcl"},
    },
    "peaks": {"shift_frames": 0.0, "duplicate_margin_frames": 0.25},
    "ward": {
        "posterior_weight": 0.0,
        "context_frames": 20,
        "match_radius_frames": 2.5,
        "duplicate_radius_frames": 1.9,
        "speech_lag": 3,
        "min_points_per_dimension": 6,
        "icr_variance_floor": 0.4,
    },
    "decoder": {
        "phone_rate_offset": 2.0,
        "phone_rate_time_constant_frames": 100.0,
        "syllable_bias": 0.0,
        "syllable_peak_weight": 1.0,
        "probe_offset_frames": 3,
        "min_unit_frames": 0.9,
        "snap_radius_frames": 2.0,
        "speech_onset_threshold": 0.5,
        "stable_lag": 6,
        "hangover_extension_frames": 6,
        "min_utterance_gap_frames": 3,
        "split_length_fraction": 0.8,
        "speech_probability_lag": 2,
    },
    "thresholds": {"syllable": 0.5},
}
#: The section that describes the front end, and the kind that it implies.
_KIND_BY_SECTION = {"network": "streaming", "head": "whisper", "baseline": "baseline"}
_FORMAT_2_TOP_LEVEL_KEYS = (
    *("format", "name", "files", "features", "network", "head", "phones", "words"),
    *("peaks", "ward", "voters", "decoder", "thresholds"),
)


def migrate_format_1(fields: Fields) -> Fields:
    """Return the fields of a format 1 manifest in format 2.

    Raises:
        LookupError, TypeError, ValueError, AttributeError: if the manifest is malformed.
    """
    unchanged_keys = ["name", "files", "voters", "phones"]
    migrated = {key: fields[key] for key in unchanged_keys if key in fields}
    migrated["format"] = 2
    migrated["features"] = {
        _FORMAT_1_FEATURE_KEYS.get(key, key): int(value) if float(value).is_integer() else value
        for key, value in fields["features"].items()
    }
    if NETWORK_FILE in fields["files"]:
        return migrated | _get_format_1_network_sections(fields)
    return migrated | _get_format_1_baseline_sections(fields)


def _get_format_1_network_sections(fields: Fields) -> Fields:
    slope, intercept = fields.get("phone_calibration", [1.0, 0.0])
    return {
        "network": _FORMAT_1_NETWORK,
        "peaks": {
            "phone_floor": 0.06,
            "word_floor": 0.06,
            "phone_radius": 1,
            "word_radius": 3,
            "shift": 0.25,
        },
        "ward": {"initial_cut": fields["initial_cut"], "posterior_weight": 25.0},
        "decoder": {
            "phone_bias": intercept - slope * math.log(5),
            "phone_peak": slope,
            "phone_ward": 0.4 * slope,
            "phone_pace": slope,
            **_FORMAT_1_DECODER,
        },
        "thresholds": {"speech": 0.96, "word": 0.47, "phone": 0.35},
    }


def _get_format_1_baseline_sections(fields: Fields) -> Fields:
    phone_weights = {"phone_bias": 0.0, "phone_peak": 0.0, "phone_ward": 1.0, "phone_pace": 0.0}
    return {
        "peaks": {"phone_floor": 0.05, "word_floor": 0.05, "phone_radius": 1, "word_radius": 4},
        "ward": {"initial_cut": fields["initial_cut"]},
        "decoder": {**phone_weights, **_FORMAT_1_DECODER, "keep_speech": 0.5},
        "thresholds": {"speech": 0.5, "word": 0.52, "phone": 0.35},
    }


def migrate_format_2(fields: Fields) -> Fields:
    """Return the fields of a format 2 manifest in format 3. Unknown keys are passed on.

    Raises:
        LookupError, TypeError, AttributeError: if the manifest is malformed.
    """
    migrated = {key: value for key, value in fields.items() if value is not None}
    # Format 2 implied the kind by the section that was present.
    front_end_section = next((name for name in ("network", "head") if name in migrated), "baseline")
    migrated["format"] = 3
    migrated["kind"] = _KIND_BY_SECTION[front_end_section]
    migrated["ensembles"] = migrated.pop("voters")
    migrated.setdefault("phones", [])
    migrated.setdefault("words", [])
    for section, defaults in _FORMAT_2_DEFAULTS.items():
        if section in _KIND_BY_SECTION and section != front_end_section:
            continue
        new_keys = _FORMAT_2_KEYS.get(section, {})
        stored = migrated.get(section, {})
        migrated[section] = defaults | {new_keys.get(key, key): stored[key] for key in stored}
    return migrated


def revert_to_format_2(fields: Fields) -> Fields | None:
    """Return the complete fields of a format 3 manifest as format 2 serialised them.

    Returns:
        The fields in format 2's order, or None if the manifest changes an implicit constant.
    """
    reverted = dict.fromkeys(_FORMAT_2_TOP_LEVEL_KEYS)
    reverted |= {key: fields[key] for key in ("name", "files", "phones", "words")}
    reverted |= {"format": 2, "voters": fields["ensembles"]}
    for section, new_keys in _FORMAT_2_KEYS.items():
        if section in fields:
            reverted[section] = {old: fields[section][new] for old, new in new_keys.items()}
    return reverted if migrate_format_2(reverted) == fields else None


#: By format, the function that converts a manifest to the next format.
MIGRATIONS: dict[int, Callable[[Fields], Fields]] = {1: migrate_format_1, 2: migrate_format_2}
