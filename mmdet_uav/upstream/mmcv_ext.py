"""The compiled mmcv ops that MMDetection's box detectors call, on torchvision's kernels.

mmdet_uav installs this file as `mmcv/_ext.py`, because mmcv 2.1 does not compile against a current PyTorch and
`mmcv-lite` alone cannot import `mmdet.models`. A compiled `_ext` beside it wins, by Python's import order.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
import torchvision
from torch import Tensor


def _refuse(op: str) -> NoReturn:
    raise NotImplementedError(
        f"mmcv's op {op} needs a compiled mmcv, and this environment has mmcv-lite. "
        "Install mmcv 2.1 built for your PyTorch (conda-forge has it), then add mmdet_uav with `pip install --no-deps`."
    )


def __getattr__(op: str) -> Callable[..., NoReturn]:
    if op.startswith("__"):
        raise AttributeError(op)
    return lambda *args, **kwargs: _refuse(op)


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    grown = boxes.float() + boxes.new_tensor([0, 0, offset, offset], dtype=torch.float32)
    return torchvision.ops.nms(grown, scores.float(), iou_threshold)


def roi_align_forward(
    features: Tensor, rois: Tensor, output: Tensor, argmax_y: Tensor, argmax_x: Tensor, *, pool_mode: int, **grid: Any
) -> None:
    if pool_mode != 1:
        _refuse("roi_align with pool_mode='max'")
    size = grid["aligned_height"], grid["aligned_width"]
    output.copy_(
        torchvision.ops.roi_align(
            features.float(), rois.float(), size, grid["spatial_scale"], grid["sampling_ratio"], grid["aligned"]
        )
    )


def roi_align_backward(
    grad_output: Tensor, rois: Tensor, argmax_y: Tensor, argmax_x: Tensor, grad_input: Tensor, **grid: Any
) -> None:
    size = grid["aligned_height"], grid["aligned_width"]
    arguments = grid["spatial_scale"], *size, *grad_input.shape, grid["sampling_ratio"], grid["aligned"]
    grad_input.copy_(torch.ops.torchvision._roi_align_backward(grad_output.float(), rois.float(), *arguments))


def _focal_loss(logits: Tensor, labels: Tensor, class_weights: Tensor, gamma: float, alpha: float) -> Tensor:
    """A label equal to the number of classes is background."""
    one_hot = labels[:, None] == torch.arange(logits.shape[1], device=labels.device)
    loss = torchvision.ops.sigmoid_focal_loss(logits.float(), one_hot.float(), alpha, gamma)
    if class_weights.numel():
        loss = loss * torch.cat([class_weights, class_weights.new_ones(1)])[labels, None]
    return loss


def sigmoid_focal_loss_forward(
    logits: Tensor, labels: Tensor, class_weights: Tensor, output: Tensor, *, gamma: float, alpha: float
) -> None:
    output.copy_(_focal_loss(logits, labels, class_weights, gamma, alpha))


def sigmoid_focal_loss_backward(
    logits: Tensor, labels: Tensor, class_weights: Tensor, grad_input: Tensor, *, gamma: float, alpha: float
) -> None:
    with torch.enable_grad():
        leaf = logits.detach().requires_grad_()
        grad_input.copy_(torch.autograd.grad(_focal_loss(leaf, labels, class_weights, gamma, alpha).sum(), leaf)[0])
