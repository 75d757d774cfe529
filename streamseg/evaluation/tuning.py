"""Fit each tier's threshold to a labelled corpus by grid search.

Each tier is searched independently, with the other tiers' settings unchanged. The acoustic model
runs once per recording, and only the decoder is rerun for each candidate value. The counts are then
pooled over the recordings, and the candidate with the highest objective is selected.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tomli_w

from streamseg.annotations.intervals import Annotation
from streamseg.arrays import Float64Array
from streamseg.evaluation.evaluator import Evaluator, Measure, score_segmentation
from streamseg.evaluation.metrics import Counts, compute_tier_objective, pool_counts
from streamseg.evaluation.replay import Replay
from streamseg.events import ALL_TIERS, Tier
from streamseg.model.loading import load_model
from streamseg.model.manifest import Manifest
from streamseg.settings import Settings, preset_settings

#: Per tier, one recording's counts for each candidate value.
type CandidateCounts = dict[Tier, list[Counts]]

GRID_SIZE = 16
SPEECH_THRESHOLD_GRID = 1 - np.geomspace(0.7, 0.01, GRID_SIZE)
UNIT_THRESHOLD_GRID = np.linspace(0.05, 0.8, GRID_SIZE)
ICR_THRESHOLD_GRID = np.linspace(2.5, 3.7, GRID_SIZE)
FRACTION_GRID = 1 - np.geomspace(0.04, 0.002, GRID_SIZE)

#: The measure at which each tier's objective is computed.
TUNING_MEASURES = (
    Measure("speech", None),
    Measure("word", 50),
    Measure("syllable", 50),
    Measure("phone", 20),
)


class TunedSetting(NamedTuple):
    """The best `value` of the setting `key` in the section of `tier`."""

    tier: Tier
    key: str
    value: float
    #: The objective, with the original value and with `value`.
    before: float
    after: float


class _SearchSpace(NamedTuple):
    key: str
    #: The current value is first, so that it wins a tie.
    candidates: list[float]


@dataclass(frozen=True)
class ThresholdTuner:
    """Searches for thresholds, starting from the settings of `evaluator`."""

    evaluator: Evaluator

    def score_candidates(self, path: Path) -> CandidateCounts:
        """Score every candidate value on one recording, for the tiers that it has labels for.

        Raises the errors of `Evaluator.record_replay`.
        """
        replay, labels = self.evaluator.record_replay(path, self.evaluator.settings)
        return {
            measure.tier: self._score_search_space(path, replay, labels, measure)
            for measure in TUNING_MEASURES
            if measure.tier in labels
        }

    def select_best_settings(self, files: Sequence[CandidateCounts]) -> list[TunedSetting]:
        """Return the best value of each labelled tier, from the results of `score_candidates`."""
        tuned_settings = []
        for tier, _ in TUNING_MEASURES:
            per_file = [file_counts[tier] for file_counts in files if tier in file_counts]
            if not per_file:
                continue
            pooled = map(pool_counts, zip(*per_file, strict=True))
            objectives = [compute_tier_objective(tier, counts) for counts in pooled]
            best_index = int(np.argmax(objectives))
            key, candidates = self._get_search_space(tier)
            tuned_settings.append(
                TunedSetting(
                    tier, key, candidates[best_index], objectives[0], objectives[best_index]
                )
            )
        return tuned_settings

    def format_config(self, tuned_settings: Sequence[TunedSetting]) -> str:
        """Return a config file with `tuned_settings` and all other differences from the preset."""
        settings = self.evaluator.settings
        sections = _find_preset_overrides(settings)
        for tuned in tuned_settings:
            sections[tuned.tier][tuned.key] = tuned.value

        config: dict[str, object] = {"preset": settings.preset}
        if settings.model:
            config["model"] = str(settings.model.absolute())
        config |= {name: section for name, section in sections.items() if section}
        return tomli_w.dumps(config)

    @cached_property
    def _manifest(self) -> Manifest:
        return load_model(self.evaluator.settings).manifest

    def _score_search_space(
        self, path: Path, replay: Replay, labels: Annotation, measure: Measure
    ) -> list[Counts]:
        tier = measure.tier
        tolerances = [] if measure.tolerance is None else [measure.tolerance]
        key, candidates = self._get_search_space(tier)
        counts = []
        for value in candidates:
            settings = _replace_setting(self.evaluator.settings, tier, key, value)
            # The stopping rule of `paper` acts before the decoder, so the model must run again.
            if key != "threshold":
                replay, _ = self.evaluator.record_replay(path, settings)
            segmentation = replay.decode(self._manifest, settings, [tier])
            file_counts = score_segmentation(segmentation, {tier: labels[tier]}, tolerances)
            counts.append(file_counts[measure])
        return counts

    def _get_search_space(self, tier: Tier) -> _SearchSpace:
        settings = self.evaluator.settings
        if tier == "phone" and settings.preset == "paper":
            phone = settings.phone
            if phone.criterion == "icr":
                return _build_search_space("icr_threshold", phone.icr_threshold, ICR_THRESHOLD_GRID)
            return _build_search_space("fraction", phone.fraction, FRACTION_GRID)
        thresholds = self._manifest.thresholds.apply_overrides(settings)
        grid = SPEECH_THRESHOLD_GRID if tier == "speech" else UNIT_THRESHOLD_GRID
        return _build_search_space("threshold", getattr(thresholds, tier), grid)


def _build_search_space(key: str, current_value: float, grid: Float64Array) -> _SearchSpace:
    return _SearchSpace(key, [current_value, *grid.round(4).tolist()])


def _replace_setting(settings: Settings, tier: Tier, key: str, value: float) -> Settings:
    section = getattr(settings, tier).model_copy(update={key: value})
    return settings.model_copy(update={tier: section})


def _find_preset_overrides(settings: Settings) -> dict[str, dict[str, object]]:
    """Return, for each section of the config file, the values that differ from the preset's."""
    values = settings.model_dump()
    if settings.accurate.encoder:
        values["accurate"]["encoder"] = str(settings.accurate.encoder.absolute())
    defaults = preset_settings(settings.preset).model_dump()
    return {
        name: {key: value for key, value in values[name].items() if value != defaults[name][key]}
        for name in (*ALL_TIERS, "accurate")
    }
