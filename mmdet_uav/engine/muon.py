"""Muon (Jordan et al., 2024) for convs. PyTorch's own takes matrices only, and works in bf16, which most CPUs lack."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from mmdet.registry import OPTIMIZERS
from torch import Tensor

MIN_CHANNELS = 16  # on either side; this leaves the stem, depthwise convs and narrow output layers to AdamW
ADAM_RMS = 0.2  # of a typical Adam update; matching it lets both rules share one learning rate (Liu et al., 2025)
_QUINTIC = 3.4445, -4.7750, 2.0315


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with singular values near 1, by five Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


@OPTIMIZERS.register_module()
class ConvMuon(torch.optim.Optimizer):
    """A weight that mixes channels moves along its orthogonalised momentum. Every other follows AdamW."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay))

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        loss = torch.enable_grad()(closure)() if closure else None
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    direction = self._direction(weight.grad, self.state[weight], group)
                    weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction, alpha=group["lr"])
        return loss

    @staticmethod
    def _direction(grad: Tensor, state: dict[str, Any], group: dict[str, Any]) -> Tensor:
        first, second = group["betas"]
        mixes_channels = grad.dim() > 1 and min(grad.shape[:2]) >= MIN_CHANNELS
        if not state:
            state["mean"] = torch.zeros_like(grad)
            if not mixes_channels:
                state.update(steps=0, mean_square=torch.zeros_like(grad))
        mean = state["mean"].lerp_(grad, 1 - first)
        if mixes_channels:
            matrix = orthogonalised(grad.lerp(mean, first).flatten(1))  # Nesterov's look ahead
            return matrix.reshape(grad.shape) * (ADAM_RMS * max(matrix.shape) ** 0.5)
        state["steps"] += 1
        mean_square = state["mean_square"].lerp_(grad.square(), 1 - second) / (1 - second ** state["steps"])
        return mean / (1 - first ** state["steps"]) / (mean_square.sqrt() + group["eps"])
