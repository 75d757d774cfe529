"""The PyTorch network against the engine's 8-bit implementation, with the bundled weights."""

import numpy as np
import pytest

from streamseg import preset_settings
from streamseg.model.assembly import build_front_end
from streamseg.model.loading import load_model
from tests.support import needs

pytestmark = needs.torch


@pytest.fixture(scope="module")
def engine_posteriors(demo_samples):
    settings = preset_settings()
    front_end = build_front_end(load_model(settings), settings)
    return front_end.compute_posteriors(demo_samples[:128_000].copy())


@pytest.fixture(scope="module")
def pytorch_outputs(engine_posteriors):
    import torch

    from streamseg.training.networks.streaming_network import TrainableNetwork

    model = load_model(preset_settings())
    network = TrainableNetwork(model.manifest.network).eval()
    with model.open_arrays("network.npz") as arrays:
        network.load_arrays(arrays)
    log_mel = torch.from_numpy(engine_posteriors.log_mel).view(-1, 1, 100)
    with torch.no_grad():
        outputs, _ = network(log_mel, network.create_state(1))
    return outputs


def test_the_engine_frame_probabilities_match_pytorch(engine_posteriors, pytorch_outputs):
    expected = pytorch_outputs.frame_logits[:, 0].sigmoid().numpy()
    assert np.abs(engine_posteriors.frame_probabilities - expected).max() < 0.02


def test_the_engine_phone_logits_match_pytorch(engine_posteriors, pytorch_outputs):
    expected = pytorch_outputs.phone_logits[:, 0].numpy()
    assert np.abs(engine_posteriors.phone_logits - expected).mean() < 0.02
