"""Trains the streaming network by truncated backpropagation through time.

A stream's state can pass from one batch to the next, so a checkpoint includes it, and each batch
seeds its own dropout. A resumed run therefore reaches the same weights as an uninterrupted one.
"""

import copy
import os
from collections.abc import Iterator
from typing import cast, override

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from streamseg.engine.features import mel
from streamseg.engine.grid import FRAMES_PER_STEP, LAG_COUNT, SPECTRA_PER_FRAME
from streamseg.engine.parameters import FeatureParameters, StreamingNetworkParameters
from streamseg.training.config import Schedule
from streamseg.training.data.targets import TargetFields
from streamseg.training.networks.optimizer import MuonAdamW
from streamseg.training.networks.streaming_batches import StreamingBatch, StreamingBatches
from streamseg.training.networks.streaming_loss import Anchor, StreamingLoss
from streamseg.training.networks.streaming_network import NetworkState, TrainableNetwork
from streamseg.training.networks.trainer import Checkpoint, Trainer

#: The steps between two optimizer updates. Gradients propagate no further back.
UNROLL_STEPS = 125

#: The name in a checkpoint of each submodule whose attribute is named otherwise.
_STORED_NAMES = {
    "frame_output": "curves",
    "phone_output": "classes",
    "convolutions": "front",
    "linear": "mix",
    "layer_norm": "norm",
    "lower_lstm": "lower",
    "upper_lstm": "upper",
    "phone_position_output": "places",
    "word_output": "words",
}


class StreamingTrainer(Trainer):
    """Trains a streaming network on `batches`.

    Args:
        parameters: the network's architecture.
        features: how band powers are normalized to log-mel.
        batches: the data, and the seed of the initial weights and of dropout.
        schedule: the number of batches, and their learning rates.

    Attributes:
        network: the network under training. To fine-tune, load weights into it before training.
    """

    checkpoint_interval = 25

    def __init__(
        self,
        parameters: StreamingNetworkParameters,
        features: FeatureParameters,
        batches: StreamingBatches,
        schedule: Schedule,
    ) -> None:
        torch.manual_seed(batches.dataset.seed)
        network = TrainableNetwork(parameters)
        self._loss = StreamingLoss(parameters)
        self._modules = nn.ModuleList([network, self._loss])
        hidden_layers = [
            network.convolutions,
            network.lower_lstm,
            network.upper_lstm,
            network.summary,
            network.readout,
        ]
        super().__init__(MuonAdamW(self._modules, hidden_layers), schedule)
        self.network = network
        self._features = features
        self._batches = batches
        self._network_state = network.create_state(batches.batch_size)
        self._normalizer_states = [
            mel.create_normalizer_state(features) for _ in range(batches.batch_size)
        ]
        self._anchor_network: TrainableNetwork | None = None
        self._anchor_weight = 0.0
        self._anchor_state: NetworkState = []

    def set_anchor(self, weight: float) -> None:
        """Freeze a copy of the network, whose outputs get `weight` in the boundary targets."""
        self._anchor_network = copy.deepcopy(self.network).eval().requires_grad_(False)
        self._anchor_weight = weight
        self._anchor_state = self.network.create_state(self._batches.batch_size)

    def train_on_batch(self, batch: StreamingBatch[Tensor]) -> float:
        """Take an optimizer step for every UNROLL_STEPS of `batch`, and return the mean loss.

        `batch.mel_power` is overwritten.
        """
        self._reset_streams(batch.is_continuation)
        log_mel = self._convert_to_log_mel(batch.mel_power)
        unroll_frames = UNROLL_STEPS * FRAMES_PER_STEP
        losses = []
        for start in range(0, len(log_mel), unroll_frames):
            end = start + unroll_frames
            targets = TargetFields(*(field[start : end + LAG_COUNT + 1] for field in batch.targets))
            outputs, state = self.network(log_mel[start:end], self._network_state)
            loss = self._loss(outputs, targets, self._compute_anchor(log_mel[start:end]))
            self._update_parameters(loss)
            self._network_state = [tensor.detach() for tensor in state]
            losses.append(loss.item())
        return float(np.mean(losses))

    @override
    def _train_on_batches(self, batch_indices: range) -> Iterator[float]:
        # A worker process generates the next batch meanwhile, and converts its arrays to tensors.
        # A forked one shares the corpus; any other start method would pickle a second copy.
        loader = DataLoader(
            cast("Dataset[StreamingBatch[Tensor]]", self._batches),
            batch_size=None,
            sampler=batch_indices,
            num_workers=1,
            multiprocessing_context="fork",
            # PyTorch raises if a signal to the process group kills the worker before its parent.
            worker_init_fn=lambda _worker_id: os.setpgrp(),
        )
        for index, batch in enumerate(loader, start=batch_indices.start):
            torch.manual_seed((self._batches.dataset.seed << 32) + index)
            yield self.train_on_batch(batch)

    @override
    def _export_state(self) -> Checkpoint:
        weights = self._modules.state_dict()
        normalizer_rows = [
            (state.mean_power, state.spectrum_count) for state in self._normalizer_states
        ]
        return {
            "modules": {_get_stored_name(name): tensor for name, tensor in weights.items()},
            "state": self._network_state,
            "anchor_state": self._anchor_state,
            "levels": torch.tensor(normalizer_rows, dtype=torch.float64),
        }

    @override
    def _import_state(self, checkpoint: Checkpoint) -> None:
        stored_weights = checkpoint["modules"]
        self._modules.load_state_dict(
            {name: stored_weights[_get_stored_name(name)] for name in self._modules.state_dict()}
        )
        self._network_state = checkpoint["state"]
        self._anchor_state = checkpoint["anchor_state"]
        for state, row in zip(self._normalizer_states, checkpoint["levels"], strict=True):
            state.mean_power, state.spectrum_count = row.tolist()

    def _reset_streams(self, is_continuation: Tensor) -> None:
        """Give every stream that does not continue its initial state."""
        mask = is_continuation[:, None]
        self._network_state = [tensor * mask for tensor in self._network_state]
        self._anchor_state = [tensor * mask for tensor in self._anchor_state]
        for index in np.flatnonzero(~is_continuation.numpy()):
            self._normalizer_states[index] = mel.create_normalizer_state(self._features)

    def _convert_to_log_mel(self, mel_power: Tensor) -> Tensor:
        """Normalize (streams, spectra, bands) in place; view it as (frames, streams, 2 * bands)."""
        for spectra, state in zip(mel_power.numpy(), self._normalizer_states, strict=True):
            mel.normalize_band_power(spectra, state)
        frames = mel_power.view(len(mel_power), -1, SPECTRA_PER_FRAME * mel.BAND_COUNT)
        return frames.transpose(0, 1)

    def _compute_anchor(self, log_mel: Tensor) -> Anchor | None:
        """Advance the frozen network over `log_mel`, if there is one."""
        if self._anchor_network is None:
            return None
        outputs, self._anchor_state = self._anchor_network(log_mel, self._anchor_state)
        return Anchor(outputs.frame_logits, self._anchor_weight)


def _get_stored_name(tensor_name: str) -> str:
    return ".".join(_STORED_NAMES.get(part, part) for part in tensor_name.split("."))
