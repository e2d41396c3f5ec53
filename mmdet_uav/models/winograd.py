"""Wide 3×3 convs as Winograd F(4×4, 3×3), which needs a quarter of the multiplications (Lavin and Gray, 2016).

PyTorch's x86 kernels convolve directly, and these convs are most of FEAF's work. Only for fp32: the transforms
amplify rounding errors about tenfold.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MIN_CHANNELS = 128  # below these, the transforms cost more than they save
MIN_PIXELS = 1000


def _both_axes(rows: list[list[float]]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float32)
    return torch.kron(matrix, matrix)


# fmt: off
_INPUT = _both_axes([
    [4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1],
])
_KERNEL = _both_axes([
    [1 / 4, 0, 0], [-1 / 6, -1 / 6, -1 / 6], [-1 / 6, 1 / 6, -1 / 6],
    [1 / 24, 1 / 12, 1 / 6], [1 / 24, -1 / 12, 1 / 6], [0, 0, 1],
])
_OUTPUT = _both_axes([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
# fmt: on


class _Patches(torch.autograd.Function):
    """(n, 4 rows + 2, 4 columns + 2, c) to overlapping patches (6, 6, n, rows, columns, c).

    Written out because the gradient of `unfold` is slow.
    """

    @staticmethod
    def forward(context: Any, padded: Tensor) -> Tensor:
        return padded.unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3).contiguous()

    @staticmethod
    def backward(context: Any, grad: Tensor) -> Tensor:
        _, _, images, rows, columns, channels = grad.shape
        patches = grad.permute(2, 3, 0, 4, 1, 5)
        total = grad.new_zeros(images, rows + 1, 4, columns + 1, 4, channels)
        total[:, :-1, :, :-1] += patches[:, :, :4, :, :4]
        total[:, 1:, :2, :-1] += patches[:, :, 4:, :, :4]
        total[:, :-1, :, 1:, :2] += patches[:, :, :4, :, 4:]
        total[:, 1:, :2, 1:, :2] += patches[:, :, 4:, :, 4:]
        return total.flatten(3, 4).flatten(1, 2)[:, :-2, :-2]


class WinogradConv2d(nn.Conv2d):
    """Has `Conv2d`'s weights and results."""

    @staticmethod
    def suits(conv: nn.Module) -> bool:
        return (
            type(conv) is nn.Conv2d
            and (conv.kernel_size, conv.stride, conv.padding, conv.dilation) == ((3, 3), (1, 1), (1, 1), (1, 1))
            and (conv.groups, conv.padding_mode) == (1, "zeros")
            and min(conv.in_channels, conv.out_channels) >= MIN_CHANNELS
        )

    def forward(self, features: Tensor) -> Tensor:
        images, channels, height, width = features.shape
        if images * height * width < MIN_PIXELS:
            return super().forward(features)
        patches = _Patches.apply(F.pad(features.permute(0, 2, 3, 1), (0, 0, 1, 1 + -width % 4, 1, 1 + -height % 4)))
        rows, columns = patches.shape[3:5]
        inputs = (_INPUT @ patches.view(36, -1)).view(36, -1, channels)
        kernels = (_KERNEL @ self.weight.permute(2, 3, 0, 1).reshape(9, -1)).view(36, -1, channels)
        products = torch.bmm(inputs, kernels.transpose(1, 2)).view(36, -1)
        tiles = (_OUTPUT @ products).view(4, 4, images, rows, columns, -1)
        out = tiles.permute(2, 3, 0, 4, 1, 5).reshape(images, rows * 4, columns * 4, -1)[:, :height, :width]
        return (out.contiguous() if self.bias is None else out + self.bias).permute(0, 3, 1, 2)
