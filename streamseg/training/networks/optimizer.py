"""The optimizer: Muon (Jordan et al. 2024) for hidden layers' matrices, and AdamW for the rest.

PyTorch's own Muon computes in bfloat16, which is many times slower on most CPUs.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

MAX_GRADIENT_NORM = 1.0
ADAM_BETAS = (0.9, 0.98)
ADAM_WEIGHT_DECAY = 0.01
MUON_MOMENTUM = 0.95
MUON_WEIGHT_DECAY = 0.05
#: The typical RMS of AdamW's update. Muon's is scaled to match, so one learning rate serves both.
UPDATE_RMS = 0.2
#: The quintic Newton-Schulz iteration drives every singular value towards 1.
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_ITERATION_COUNT = 5


class MuonAdamW:
    """Optimizes the matrices of `hidden_layers` with Muon, and the rest of `model` with AdamW.

    Its state identifies a parameter by its order in `model` or in `hidden_layers`.
    """

    def __init__(self, model: nn.Module, hidden_layers: Iterable[nn.Module]) -> None:
        self._parameters = list(model.parameters())
        self._muon_parameters = [
            parameter
            for layer in hidden_layers
            for parameter in layer.parameters()
            if parameter.ndim > 1
        ]
        self._momenta = [torch.zeros_like(parameter) for parameter in self._muon_parameters]
        muon_ids = {id(parameter) for parameter in self._muon_parameters}
        self._adam = torch.optim.AdamW(
            [parameter for parameter in self._parameters if id(parameter) not in muon_ids],
            betas=ADAM_BETAS,
            weight_decay=ADAM_WEIGHT_DECAY,
            fused=True,
        )

    def update_parameters(self, loss: Tensor, learning_rate: float) -> None:
        """Backpropagate the scalar `loss`, clip the gradients, and take one step."""
        for parameter in self._parameters:
            parameter.grad = None
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM, foreach=True)
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        with torch.no_grad():
            for parameter, momentum in zip(self._muon_parameters, self._momenta, strict=True):
                _apply_muon_update(parameter, momentum, learning_rate)

    def state_dict(self) -> dict[str, Any]:
        """Return the state of both optimizers, for a checkpoint."""
        return {"momenta": self._momenta, "adam": self._adam.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        self._momenta = state["momenta"]
        self._adam.load_state_dict(state["adam"])


def _apply_muon_update(parameter: Tensor, momentum: Tensor, learning_rate: float) -> None:
    """Update `parameter` and `momentum` in place."""
    assert parameter.grad is not None
    momentum.lerp_(parameter.grad, 1 - MUON_MOMENTUM)
    nesterov_gradient = parameter.grad.lerp(momentum, MUON_MOMENTUM)
    update = _orthogonalize_matrix(nesterov_gradient.flatten(1))
    update_scale = UPDATE_RMS * max(update.shape) ** 0.5
    parameter.mul_(1 - learning_rate * MUON_WEIGHT_DECAY)
    parameter.sub_(update.reshape(parameter.shape), alpha=learning_rate * update_scale)


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with the same singular vectors, and singular values near 1."""
    row_count, column_count = matrix.shape
    if row_count > column_count:
        # The transpose has the smaller Gram matrix.
        return _orthogonalize_matrix(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.square().sum().sqrt() + 1e-7)
    for _ in range(NEWTON_SCHULZ_ITERATION_COUNT):
        gram = matrix @ matrix.T
        gram_polynomial = gram.addmm(gram, gram, beta=cubic, alpha=quintic)
        matrix = matrix.addmm(gram_polynomial, matrix, beta=linear)
    return matrix
