"""The stages in which Ward's method scores or proposes phone boundaries (Gracia et al.).

The stopping rule selects a level in the dendrogram of the last seconds of speech, and so a merge
cost: the *cut*. It changes slowly, so it is refreshed only every `phone.refresh` seconds. Each step
clusters only the newest points, and measures how far above the cut their boundaries lie.
"""

import math
from abc import ABC, abstractmethod
from typing import override

import numpy as np

from streamseg.arrays import Float32Array
from streamseg.engine.context_buffer import ContextBuffer
from streamseg.engine.features.mel import BAND_COUNT
from streamseg.engine.grid import (
    FRAMES_PER_STEP,
    LAG_COUNT,
    SPECTRA_PER_FRAME,
    SPECTRA_PER_STEP,
    convert_to_frames,
)
from streamseg.engine.jit import kernel, subroutine
from streamseg.engine.parameters import WardParameters
from streamseg.engine.posteriors import IN_WORD_OUTPUT, Posteriors
from streamseg.engine.records import Record, Reference, create_record, get_reference
from streamseg.engine.scores import MAX_CANDIDATE_DELAY_FRAMES, PHONE_TIER, Scores, StepScores
from streamseg.engine.stages.ward_clustering import build_dendrogram
from streamseg.engine.stages.ward_stopping import find_icr_level, find_riemannian_level
from streamseg.engine.vector_math import approximate_negative_exp, compute_dot_product, copy_vector
from streamseg.settings import PhoneSettings

#: The number of levels at which a stopping rule is evaluated.
SAMPLED_LEVEL_COUNT = 10
MIN_CUT = 1e-3
#: Clustering is skipped, to save CPU, where no frame near the lookahead is this likely in a word.
MIN_IN_WORD_PROBABILITY = 0.01
#: The lags that count as near, relative to the lookahead; the end is exclusive.
_NEAR_LAGS_START = -3
_NEAR_LAGS_END = 6
#: Keeps the log ratio finite for a candidate that no boundary of Ward's matches.
_MIN_HEIGHT_RATIO = 1e-3
#: With a shorter `phone.refresh`, each estimate has less weight, so the cut adapts no faster.
_ADAPTATION_SECONDS = 0.5


class _WardState(Record):
    """The fields of `WardParameters` that kernels read, and the stage's own state."""

    posterior_weight: float
    context_frames: int
    match_radius_frames: float
    duplicate_radius_frames: float
    speech_lag: int
    lookahead_frames: int
    #: The present lag of the previous proposal.
    previous_lag: float


def compute_cut(points: Float32Array, parameters: WardParameters, settings: PhoneSettings) -> float:
    """Return the cost up to which the stopping rule merges `points`, (n, dimensions)."""
    dendrogram = build_dendrogram(points)
    if settings.criterion == "icr":
        level = find_icr_level(
            dendrogram,
            points,
            threshold=settings.icr_threshold,
            variance_floor=parameters.icr_variance_floor,
            sample_count=SAMPLED_LEVEL_COUNT,
        )
    else:
        level = find_riemannian_level(
            dendrogram, fraction=settings.fraction, sample_count=SAMPLED_LEVEL_COUNT
        )
    last_boundary = dendrogram.removed_boundaries[max(level, 1) - 1]
    return max(float(dendrogram.heights[last_boundary]), MIN_CUT)


class WardStage(ABC):
    """Keeps one stream's recent points, and its cut.

    Args:
        parameters: the fitted constants.
        projection: (dimensions, inputs), from an instant's features to a point.
        settings: the stopping rule, its window and its refresh interval.
    """

    points_per_step: int

    def __init__(
        self, parameters: WardParameters, projection: Float32Array, settings: PhoneSettings
    ) -> None:
        self._parameters = parameters
        self._projection = projection
        self._settings = settings
        state = create_record(
            _WardState,
            parameters,
            lookahead_frames=convert_to_frames(settings.lookahead),
            previous_lag=math.inf,
        )
        self._state = get_reference(state)
        self._cut = parameters.initial_cut
        self._refresh_steps = max(convert_to_frames(settings.refresh) // FRAMES_PER_STEP, 1)
        self._steps_until_refresh = self._refresh_steps
        window_steps = convert_to_frames(settings.window) // FRAMES_PER_STEP
        self._window_points = window_steps * self.points_per_step
        self._points = ContextBuffer(self._window_points, (len(projection) + 1,))

    @abstractmethod
    def compute_points(self, posteriors: Posteriors) -> Float32Array:
        """Return the next points, (steps * points_per_step, dimensions + 1).

        The last column is the probability that the point is speech.
        """

    @abstractmethod
    def _score_boundaries(self, points: Float32Array, scores: Scores) -> None:
        """Update `scores` from `points`, which end where the last step of `scores` does."""

    def update_scores(self, posteriors: Posteriors, scores: Scores) -> None:
        """Set `ward_log_ratio` at each phone candidate, refreshing the cut when that is due."""
        points = self._points.append(self.compute_points(posteriors))
        while len(scores) >= self._steps_until_refresh:
            step_count = self._steps_until_refresh
            end = self._window_points + step_count * self.points_per_step
            self._score_boundaries(points[:end], scores[:step_count])
            points = points[end - self._window_points :]
            scores = scores[step_count:]
            self._refresh_cut(points[: self._window_points])
            self._steps_until_refresh = self._refresh_steps
        self._score_boundaries(points, scores)
        self._steps_until_refresh -= len(scores)

    def _refresh_cut(self, window: Float32Array) -> None:
        speech_indices = np.flatnonzero(window[:, -1] > 0.5)
        min_point_count = self._parameters.min_points_per_dimension * len(self._projection)
        if len(speech_indices) < min(min_point_count, self._window_points // 2):
            return
        speech_points = np.ascontiguousarray(window[speech_indices, :-1])
        new_cut = compute_cut(speech_points, self._parameters, self._settings)
        # An estimate from little speech is noisy, so it moves the cut only part of the way.
        weight = (
            len(speech_points)
            / self._window_points
            * min(1, self._settings.refresh / _ADAPTATION_SECONDS)
        )
        self._cut *= (new_cut / self._cut) ** weight


class WardSupportStage(WardStage):
    """Scores a network's phone candidates, by clustering log-mel and phone posteriors."""

    points_per_step = FRAMES_PER_STEP

    def __init__(
        self, parameters: WardParameters, projection: Float32Array, settings: PhoneSettings
    ) -> None:
        super().__init__(parameters, projection, settings)
        # The phone posteriors are one step behind the audio, so the spectra are delayed to match.
        self._delayed_spectra = np.zeros((SPECTRA_PER_STEP, BAND_COUNT), np.float32)

    @override
    def compute_points(self, posteriors: Posteriors) -> Float32Array:
        return _project_frames(
            posteriors.log_mel,
            posteriors.frame_probabilities,
            posteriors.phone_logits,
            self._delayed_spectra,
            self._projection,
            self._state,
        )

    @override
    def _score_boundaries(self, points: Float32Array, scores: Scores) -> None:
        _score_candidates(points, scores, self._cut, self._state)


class WardProposalStage(WardStage):
    """For a model with no network: the boundaries that survive the cut become the candidates."""

    points_per_step = SPECTRA_PER_STEP

    @override
    def compute_points(self, posteriors: Posteriors) -> Float32Array:
        return _project_spectra(
            posteriors.log_mel, posteriors.frame_probabilities, self._projection, self._state
        )

    @override
    def _score_boundaries(self, points: Float32Array, scores: Scores) -> None:
        _propose_candidates(points, scores, self._cut, self._state)


@kernel
def _project_frames(
    log_mel: Float32Array,
    probabilities: Float32Array,
    phone_logits: Float32Array,
    delayed_spectra: Float32Array,
    projection: Float32Array,
    state_reference: Reference[_WardState],
) -> Float32Array:
    state = state_reference[0]
    points = np.empty((FRAMES_PER_STEP * len(phone_logits), len(projection) + 1), np.float32)
    inputs = np.empty(projection.shape[1], np.float32)
    # Euclidean distance between the square roots of posteriors is the Hellinger distance.
    square_roots = inputs[BAND_COUNT:]
    for frame in range(len(points)):
        step = frame // FRAMES_PER_STEP
        frame_in_step = frame % FRAMES_PER_STEP
        spectra = delayed_spectra[SPECTRA_PER_FRAME * frame_in_step :]
        for band in range(BAND_COUNT):
            inputs[band] = (spectra[0, band] + spectra[1, band]) / 2
        for spectrum in range(SPECTRA_PER_FRAME):
            copy_vector(log_mel[SPECTRA_PER_FRAME * frame + spectrum], spectra[spectrum])
        logits = phone_logits[step, frame_in_step]
        max_logit = logits[0]
        for index in range(len(square_roots)):
            max_logit = max(max_logit, logits[index])
        for index in range(len(square_roots)):
            half_distance = (max_logit - logits[index]) * np.float32(0.5)
            square_roots[index] = approximate_negative_exp(half_distance)
        norm = np.sqrt(compute_dot_product(square_roots, square_roots))
        gain = np.float32(state.posterior_weight / norm)
        for index in range(len(square_roots)):
            square_roots[index] *= gain
        speech_probability = probabilities[step, IN_WORD_OUTPUT, state.speech_lag]
        _store_point(inputs, projection, speech_probability, points[frame])
    return points


@kernel
def _project_spectra(
    log_mel: Float32Array,
    probabilities: Float32Array,
    projection: Float32Array,
    state_reference: Reference[_WardState],
) -> Float32Array:
    state = state_reference[0]
    points = np.empty((len(log_mel), len(projection) + 1), np.float32)
    for spectrum in range(len(points)):
        step = spectrum // SPECTRA_PER_STEP
        speech_probability = probabilities[step, IN_WORD_OUTPUT, state.speech_lag]
        _store_point(log_mel[spectrum], projection, speech_probability, points[spectrum])
    return points


@subroutine
def _store_point(
    inputs: Float32Array, projection: Float32Array, speech_probability: float, point: Float32Array
) -> None:
    for axis in range(len(projection)):
        point[axis] = compute_dot_product(inputs, projection[axis])
    point[-1] = speech_probability


@kernel
def _score_candidates(
    points: Float32Array, scores: Scores, cut: float, state_reference: Reference[_WardState]
) -> None:
    state = state_reference[0]
    for step in range(len(scores)):
        step_scores: StepScores = scores[step]
        if not step_scores.candidate_probabilities[PHONE_TIER] > 0:
            continue
        # The newest point is one step old.
        distance = step_scores.candidate_lags[PHONE_TIER] - FRAMES_PER_STEP
        end = len(points) - FRAMES_PER_STEP * (len(scores) - 1 - step)
        point_count = int(distance + state.match_radius_frames) + state.context_frames + 1
        heights = _compute_heights(points, end, point_count)
        max_height = 0.0
        for offset in range(1, len(heights)):
            if abs(offset - distance) <= state.match_radius_frames:
                max_height = max(max_height, float(heights[-offset]))
        step_scores.ward_log_ratio = np.log(max_height / cut + _MIN_HEIGHT_RATIO)


@kernel
def _propose_candidates(
    points: Float32Array, scores: Scores, cut: float, state_reference: Reference[_WardState]
) -> None:
    state = state_reference[0]
    lookahead = state.lookahead_frames
    max_lag = lookahead + math.ceil(MAX_CANDIDATE_DELAY_FRAMES)
    point_count = SPECTRA_PER_FRAME * (max_lag + state.context_frames)
    for step in range(len(scores)):
        step_scores: StepScores = scores[step]
        state.previous_lag += FRAMES_PER_STEP
        in_word_probability = 0.0
        for index in range(
            lookahead + _NEAR_LAGS_START, min(lookahead + _NEAR_LAGS_END, LAG_COUNT)
        ):
            probability = float(step_scores.in_word_probabilities[index])
            in_word_probability = max(in_word_probability, probability)
        if in_word_probability < MIN_IN_WORD_PROBABILITY:
            continue
        end = len(points) - SPECTRA_PER_STEP * (len(scores) - 1 - step)
        heights = _compute_heights(points, end, point_count)
        for offset in range(len(heights) - 1, 0, -1):
            # A spectrum is centred two hops before the end of its window.
            lag = (offset + 1.5) / SPECTRA_PER_FRAME
            is_due = lookahead - 0.5 < lag <= lookahead + MAX_CANDIDATE_DELAY_FRAMES
            is_new = lag < state.previous_lag - state.duplicate_radius_frames
            if is_due and is_new and heights[-offset] > cut:
                state.previous_lag = lag
                step_scores.candidate_lags[PHONE_TIER] = lag
                # Log odds of 0 leave the decision to Ward's log ratio.
                step_scores.candidate_probabilities[PHONE_TIER] = 0.5
                step_scores.ward_log_ratio = np.log(heights[-offset] / cut)
                break


@subroutine
def _compute_heights(points: Float32Array, end: int, point_count: int) -> Float32Array:
    """Cluster the `point_count` points before `end`, and return `Dendrogram.heights`."""
    coordinates = np.empty((point_count, points.shape[1] - 1), np.float32)
    for index in range(point_count):
        copy_vector(points[end - point_count + index, :-1], coordinates[index])
    return build_dendrogram(coordinates).heights
