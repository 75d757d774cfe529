"""The streaming network's loss: frame probabilities, phones, and two auxiliary tasks.

The auxiliary tasks classify the phone's position in its word, and the word itself. They make the
LSTMs learn words, and their layers are discarded after training.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from streamseg.engine.grid import FRAMES_PER_STEP, LAG_COUNT
from streamseg.engine.parameters import StreamingNetworkParameters
from streamseg.engine.posteriors import (
    IN_WORD_OUTPUT,
    NEAR_WORD_BOUNDARY_OUTPUT,
    OUTPUT_COUNT,
    PHONE_BOUNDARY_OUTPUT,
    SYLLABLE_BOUNDARY_OUTPUT,
    WORD_BOUNDARY_OUTPUT,
    WORD_POSITION_COUNT,
)
from streamseg.training.data.targets import PROBABILITY_SCALE, WORD_CLASS_COUNT, TargetFields
from streamseg.training.networks.streaming_network import NetworkOutputs
from streamseg.training.networks.trainer import compute_class_loss

#: The lags of the frames that the auxiliary tasks classify.
PHONE_POSITION_LAG = 11
WORD_LAG = 8
#: The word changes slowly and is the most expensive output, so it is trained at fewer steps.
WORD_STRIDE_STEPS = 4

OUTPUT_LOSS_WEIGHTS = {
    PHONE_BOUNDARY_OUTPUT: 4.0,
    WORD_BOUNDARY_OUTPUT: 5.0,
    NEAR_WORD_BOUNDARY_OUTPUT: 1.5,
    IN_WORD_OUTPUT: 2.5,
    SYLLABLE_BOUNDARY_OUTPUT: 1.5,
}
PHONE_LOSS_WEIGHT = 0.9
PHONE_POSITION_LOSS_WEIGHT = 0.6
WORD_LOSS_WEIGHT = 0.25
#: The outputs whose targets an `Anchor` affects.
ANCHORED_OUTPUTS = [PHONE_BOUNDARY_OUTPUT, WORD_BOUNDARY_OUTPUT, NEAR_WORD_BOUNDARY_OUTPUT]


class Anchor(NamedTuple):
    """The base model's outputs, which are blended into the boundary targets during fine-tuning.

    Attributes:
        frame_logits: (steps, streams, outputs, lags).
        weight: their weight in the blend, from 0 to 1.
    """

    frame_logits: Tensor
    weight: float


class StreamingLoss(nn.Module):
    """The loss of a network with the architecture of `parameters`, and the auxiliary layers."""

    def __init__(self, parameters: StreamingNetworkParameters) -> None:
        super().__init__()
        position_class_count = parameters.phone_class_count * WORD_POSITION_COUNT
        self.phone_position_output = nn.Linear(parameters.hidden_size, position_class_count)
        self.word_output = nn.Linear(parameters.hidden_size, WORD_CLASS_COUNT)
        self._lag_weights = _build_lag_weights()
        self._phone_lags = torch.tensor(parameters.phone_lags)

    def forward(
        self, outputs: NetworkOutputs, targets: TargetFields[Tensor], anchor: Anchor | None
    ) -> Tensor:
        """Return the weighted sum of the losses, as a scalar.

        Args:
            outputs: the network's outputs for some steps.
            targets: (frames, streams, ...), from LAG_COUNT frames before the first step's start to
                the last step's end, inclusive.
            anchor: the base model's outputs for the same steps, if any.
        """
        # For each step, the index in `targets` of the frame at lag 0.
        step_ends = LAG_COUNT + FRAMES_PER_STEP * torch.arange(1, len(outputs.context) + 1)
        frame_loss = self._compute_frame_loss(outputs, targets, step_ends, anchor)
        phone_targets = targets.phone_probabilities[step_ends[:, None] - self._phone_lags]
        phone_loss = compute_class_loss(
            outputs.phone_logits, phone_targets.transpose(1, 2) / PROBABILITY_SCALE
        )
        phone_position_loss = compute_class_loss(
            self.phone_position_output(outputs.context),
            targets.phone_positions[step_ends - PHONE_POSITION_LAG],
        )
        word_loss = compute_class_loss(
            self.word_output(outputs.context[::WORD_STRIDE_STEPS]),
            targets.word_classes[step_ends[::WORD_STRIDE_STEPS] - WORD_LAG],
        )
        return (
            frame_loss
            + PHONE_LOSS_WEIGHT * phone_loss
            + PHONE_POSITION_LOSS_WEIGHT * phone_position_loss
            + WORD_LOSS_WEIGHT * word_loss
        )

    def _compute_frame_loss(
        self,
        outputs: NetworkOutputs,
        targets: TargetFields[Tensor],
        step_ends: Tensor,
        anchor: Anchor | None,
    ) -> Tensor:
        frame_indices = step_ends[:, None] - torch.arange(LAG_COUNT)
        # From (steps, lags, streams, outputs) to (steps, streams, outputs, lags).
        frame_targets = targets.frame_probabilities[frame_indices].permute(0, 2, 3, 1).contiguous()
        if anchor is not None:
            _blend_anchor(frame_targets, anchor)
        total_loss = binary_cross_entropy_with_logits(
            outputs.frame_logits, frame_targets, weight=self._lag_weights, reduction="sum"
        )
        step_count, stream_count = outputs.frame_logits.shape[:2]
        return total_loss / (step_count * stream_count)


def _blend_anchor(frame_targets: Tensor, anchor: Anchor) -> None:
    """Move `frame_targets`, (steps, streams, outputs, lags), towards `anchor`, in place."""
    # Only near speech, because the base model may mistake music or noise for it.
    speech_probabilities = frame_targets[:, :, IN_WORD_OUTPUT].amax(dim=-1)
    weights = anchor.weight * speech_probabilities[..., None, None]
    anchor_probabilities = anchor.frame_logits[:, :, ANCHORED_OUTPUTS].sigmoid()
    blended_targets = frame_targets[:, :, ANCHORED_OUTPUTS].lerp(anchor_probabilities, weights)
    frame_targets[:, :, ANCHORED_OUTPUTS] = blended_targets


def _build_lag_weights() -> Tensor:
    """Return loss weights, (outputs, lags), that favour the lags at which the engine reads.

    Each row sums to its value in OUTPUT_LOSS_WEIGHTS.
    """
    long_unit_outputs = [WORD_BOUNDARY_OUTPUT, NEAR_WORD_BOUNDARY_OUTPUT, SYLLABLE_BOUNDARY_OUTPUT]
    weights = torch.zeros(OUTPUT_COUNT, LAG_COUNT)
    weights[PHONE_BOUNDARY_OUTPUT, 3:] = 0.1
    weights[PHONE_BOUNDARY_OUTPUT, 3:16] = 1
    weights[long_unit_outputs, 6:] = 0.5
    weights[long_unit_outputs, 9:15] = 1
    weights[long_unit_outputs, 22:30] = 1.5
    weights[IN_WORD_OUTPUT] = 1
    weights[IN_WORD_OUTPUT, :8] = 2
    row_sums = torch.tensor([[OUTPUT_LOSS_WEIGHTS[output]] for output in range(OUTPUT_COUNT)])
    return weights / weights.sum(dim=1, keepdim=True) * row_sums
