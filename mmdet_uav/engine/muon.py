"""Muon (Jordan et al., 2024) for convs. PyTorch's own takes matrices only, and works in bf16, which most CPUs lack."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from mmdet.registry import OPTIMIZERS
from torch import Tensor
from torch.optim.adamw import adamw

MIN_CHANNELS = 16  # on either side; this leaves the stem, depthwise convs and narrow output layers to AdamW
ADAM_RMS = 0.2  # of a typical Adam update; matching it lets both rules share one learning rate (Liu et al., 2025)
_QUINTIC = 3.4445, -4.7750, 2.0315
_STEPS = 5
_MOST_TO_PAD = 2**17  # values in a matrix; a larger one is stacked only with those of its own shape
_HAS_FUSED = torch.__version__ >= "2.4"  # also on a CPU


def orthogonalise(matrices: Tensor) -> Tensor:
    """For (n, rows, columns): the same singular vectors, with singular values near 1, by five Newton-Schulz steps.

    Each step multiplies by a polynomial of the Gram matrix. So the steps can run on that small square, and their
    product is applied once.
    """
    linear, cubic, quintic = _QUINTIC
    matrices = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-7)
    gram = torch.bmm(matrices, matrices.mT)
    product = torch.eye(gram.shape[1], dtype=gram.dtype, device=gram.device).expand_as(gram)
    for step in range(_STEPS):
        higher_terms = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        product = torch.baddbmm(product, higher_terms, product, beta=linear)
        if step < _STEPS - 1:
            gram = torch.baddbmm(gram, higher_terms, gram, beta=linear)
            gram = torch.baddbmm(gram, gram, higher_terms, beta=linear)
    return torch.bmm(product, matrices)


class _KernelStack:
    """Kernels whose matrices have the same shorter side, as one tensor. Zero padding changes no singular vector."""

    def __init__(self, shapes: Sequence[torch.Size], like: Tensor) -> None:
        sides = [(shape[0], shape[1:].numel()) for shape in shapes]
        self.matrices = like.new_zeros(len(shapes), min(sides[0]), max(map(max, sides)))
        # The order of the columns is free, so they follow channels-last memory.
        self.kernels = [
            (matrix[:, :columns] if rows <= columns else matrix[:, :rows].T)
            .unflatten(1, (*shape[2:], shape[1]))
            .movedim(-1, 1)
            for matrix, shape, (rows, columns) in zip(self.matrices, shapes, sides, strict=True)
        ]

    def orthogonalise(self, kernels: list[Tensor]) -> None:
        """In place."""
        torch._foreach_copy_(self.kernels, kernels)
        self.matrices.copy_(orthogonalise(self.matrices))
        torch._foreach_copy_(kernels, self.kernels)


@OPTIMIZERS.register_module()
class ConvMuon(torch.optim.Optimizer):
    """A weight that mixes channels moves along its orthogonalised momentum. Every other follows AdamW.

    MMEngine gives each weight a group of its own, so weights are updated together across groups.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay))
        self._stacks: dict[Any, _KernelStack] = {}

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        loss = torch.enable_grad()(closure)() if closure else None
        for_muon, for_adam = defaultdict(list), defaultdict(list)
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                if weight.dim() > 1 and min(weight.shape[:2]) >= MIN_CHANNELS:
                    for_muon[group["betas"][0], weight.device].append((weight, group))
                else:
                    for_adam[(*group["betas"], group["lr"], group["weight_decay"], group["eps"])].append(weight)
        for (momentum, _), members in for_muon.items():
            self._muon_step([weight for weight, _ in members], [group for _, group in members], momentum)
        for settings, weights in for_adam.items():
            self._adam_step(weights, *settings)
        return loss

    def _states(self, name: str, weights: list[Tensor]) -> list[Tensor]:
        states = [self.state[weight] for weight in weights]
        for weight, state in zip(weights, states, strict=True):
            if name not in state:
                state[name] = torch.zeros_like(weight)
        return [state[name] for state in states]

    def _muon_step(self, weights: list[Tensor], groups: list[dict[str, Any]], momentum: float) -> None:
        grads: Any = [weight.grad for weight in weights]
        means = self._states("mean", weights)
        torch._foreach_lerp_(means, grads, 1 - momentum)
        directions = torch._foreach_lerp(grads, means, momentum)  # Nesterov's look ahead
        sides = [(len(weight), weight.shape[1:].numel()) for weight in weights]
        by_stack = defaultdict(list)
        for direction, pair in zip(directions, sides, strict=True):
            by_stack[min(pair), max(pair) if direction.numel() > _MOST_TO_PAD else None].append(direction)
        for kernels in by_stack.values():
            shapes = tuple(kernel.shape for kernel in kernels)
            key = shapes, kernels[0].device
            if key not in self._stacks:
                self._stacks[key] = _KernelStack(shapes, kernels[0])
            self._stacks[key].orthogonalise(kernels)
        rates = [group["lr"] * ADAM_RMS * max(pair) ** 0.5 for group, pair in zip(groups, sides, strict=True)]
        torch._foreach_mul_(directions, rates)
        torch._foreach_mul_(weights, [1 - group["lr"] * group["weight_decay"] for group in groups])
        torch._foreach_sub_(weights, directions)

    def _adam_step(
        self, weights: list[Tensor], beta1: float, beta2: float, lr: float, weight_decay: float, eps: float
    ) -> None:
        for weight in weights:
            state = self.state[weight]
            if not torch.is_tensor(state.get("steps")):  # a checkpoint may hold a number
                state["steps"] = weight.new_tensor(state.get("steps", 0))
        grads: Any = [weight.grad for weight in weights]
        means, mean_squares, steps = (self._states(name, weights) for name in ("mean", "mean_square", "steps"))
        settings: dict[str, Any] = dict(beta1=beta1, beta2=beta2, lr=lr, weight_decay=weight_decay, eps=eps)
        adamw(
            weights, grads, means, mean_squares, [], steps, fused=_HAS_FUSED, amsgrad=False, maximize=False, **settings
        )
