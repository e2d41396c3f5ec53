"""Convs that are nearly the identity, such as `TinyBoxFCOSHead`'s towers, made fit for int8.

A kernel has one scale for each output channel. Beside a weight of 1, all that such a conv has learnt would round to 0.
"""

import torch
from torch import Tensor, nn

DOMINANCE = 4  # of a channel's own weight over its next largest, which costs the others two bits


class _ConvAndDiagonal(nn.Module):
    def __init__(self, conv: nn.Conv2d, diagonal: Tensor) -> None:
        super().__init__()
        self.conv, self.diagonal = conv, nn.Parameter(diagonal[:, None, None], requires_grad=False)

    def forward(self, features: Tensor) -> Tensor:
        return self.conv(features) + features * self.diagonal


@torch.no_grad()
def split_diagonals(model: nn.Module) -> None:
    """In place, with the same results: a dominant diagonal leaves its kernel and is added after the conv."""
    for module in list(model.modules()):
        for name, conv in module.named_children():
            if type(conv) is not nn.Conv2d or conv.weight.shape != (conv.in_channels, conv.in_channels, 3, 3):
                continue
            rest = conv.weight.clone()
            diagonal = rest[:, :, 1, 1].diagonal().clone()
            rest[:, :, 1, 1].fill_diagonal_(0)
            keeps_places = conv.stride == (1, 1) and conv.padding == conv.dilation
            if keeps_places and (diagonal.abs() / rest.abs().amax((1, 2, 3))).median() > DOMINANCE:
                conv.weight.copy_(rest)
                setattr(module, name, _ConvAndDiagonal(conv, diagonal))
