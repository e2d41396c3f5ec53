"""The fast way to run a detector on the hardware at hand. It changes no weight and no name."""

from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmdet.models.dense_heads import (
    ATSSHead,
    FCOSHead,
    GFLHead,
    RetinaHead,
    RPNHead,
    RTMDetSepBNHead,
    SSDHead,
    YOLOXHead,
)
from mmdet.models.roi_heads import BBoxHead, Shared2FCBBoxHead
from mmengine.utils import apply_to
from torch import nn

from mmdet_uav.models.batched_head import BatchedRTMDetHead, SoftLabelFCOSHead
from mmdet_uav.models.fold import is_plain_batch_norm
from mmdet_uav.models.ssdlite import SSDLiteHead
from mmdet_uav.models.tiny_boxes import TinyBoxFCOSHead
from mmdet_uav.models.winograd import WinogradConv2d

# The parts whose `forward` is layers alone. Targets, losses and box decoding happen outside them, so in fp32.
_FEATURE_PARTS = ("backbone", "neck", "roi_head.shared_head")
_HEADS = ("bbox_head", "rpn_head", "roi_head.bbox_head")
_PLAIN_HEADS = (
    *(FCOSHead, TinyBoxFCOSHead, SoftLabelFCOSHead, RetinaHead, RPNHead, ATSSHead, GFLHead, YOLOXHead),
    *(SSDHead, SSDLiteHead, RTMDetSepBNHead, BatchedRTMDetHead, Shared2FCBBoxHead, BBoxHead),
)


def _is_half(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in (torch.float16, torch.bfloat16)


def _tunable_parts(detector: nn.Module) -> dict[str, nn.Module]:
    """Other heads compute coordinates in their `forward`, or take views that channels-last memory does not allow."""
    return {
        name: part
        for name, part in detector.named_modules()
        if name in _FEATURE_PARTS or (name in _HEADS and type(part) in _PLAIN_HEADS)
    }


def _make_contiguous(module: nn.Module, inputs: Any, outputs: Any) -> Any:
    return apply_to(outputs, torch.is_tensor, torch.Tensor.contiguous)


class _Autocast:
    def __init__(self, device: torch.device, precision: torch.dtype, *, float_outputs: bool) -> None:
        self.context = torch.autocast(device.type, precision)
        self.float_outputs = float_outputs

    def enter(self, module: nn.Module, inputs: Any) -> None:
        self.context.__enter__()

    def exit(self, module: nn.Module, inputs: Any, outputs: Any) -> Any:
        self.context.__exit__(None, None, None)
        return apply_to(outputs, _is_half, torch.Tensor.float) if self.float_outputs else outputs


class _Float32Gradient(nn.Conv2d):
    """Strided convs run in fp32 where oneDNN's bf16 gradients fail.

    A depthwise conv's input gradient is 70 times as slow. On a map one pixel wide, the weights' gradient is wrong.
    """

    @staticmethod
    def suits(conv: nn.Module) -> bool:
        return type(conv) is nn.Conv2d and conv.stride != (1, 1)

    def _conv_forward(self, input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        is_slow, is_tiny = self.groups > 1 and input.requires_grad, min(input.shape[2:]) < max(self.kernel_size)
        if not is_slow and not is_tiny:
            return super()._conv_forward(input, weight, bias)
        with torch.autocast("cpu", enabled=False):
            return super()._conv_forward(input.float(), weight, bias).to(input.dtype)


def _conv_with_fixed_norm(norm: Any, conv: Any, features: torch.Tensor) -> torch.Tensor:
    """A BN with fixed statistics scales the kernel and not the map. mmcv's own form takes twice the operations."""
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    mean = norm.running_mean if conv.bias is None else norm.running_mean - conv.bias
    bias = torch.addcmul(norm.bias, scale, mean, value=-1)
    return conv._conv_forward(features, conv.weight * scale.view(-1, 1, 1, 1), bias)


def optimize_for_device(detector: nn.Module, device: torch.device, precision: torch.dtype) -> nn.Module:
    """In place: channels-last, mixed precision, and Winograd convs on an x86 CPU that has only fp32."""
    remove_optimizations(detector)
    detector.to(device)
    parts = _tunable_parts(detector)
    tunable_modules = [module for part in parts.values() for module in part.modules()]
    for module in tunable_modules:
        if type(module) is nn.Conv2d:
            module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)
    last_feature_part = parts.get("neck", parts.get("backbone"))
    if last_feature_part is not None and any(
        name in _HEADS and name not in parts for name, _ in detector.named_modules()
    ):
        last_feature_part.register_forward_hook(_make_contiguous)
    for module in detector.modules():
        if isinstance(module, ConvModule) and type(module.conv) is nn.Conv2d and not WinogradConv2d.suits(module.conv):
            norm = module.norm
            if is_plain_batch_norm(norm) and norm.affine:
                module.efficient_conv_bn_eval_forward = _conv_with_fixed_norm
        if isinstance(module, nn.ReLU6):
            module.inplace = not module.training  # in place, its gradient needs a copy of the input
    if precision != torch.float32:
        for name, part in parts.items():
            feeds_neck = name == "backbone" and "neck" in parts
            autocast = _Autocast(device, precision, float_outputs=not feeds_neck)
            part.register_forward_pre_hook(autocast.enter)
            part.register_forward_hook(autocast.exit, always_call=True)
        if device.type == "cpu" and detector.training:
            for module in filter(_Float32Gradient.suits, detector.modules()):
                module.__class__ = _Float32Gradient
    elif device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        for module in filter(WinogradConv2d.suits, tunable_modules):
            module.__class__ = WinogradConv2d
    return detector


def remove_optimizations(detector: nn.Module) -> None:
    """In place: back to plain fp32 convs."""
    for module in detector.modules():
        if isinstance(module, WinogradConv2d | _Float32Gradient):
            module.__class__ = nn.Conv2d  # type: ignore[assignment]
        if isinstance(module, ConvModule):
            module.turn_on_efficient_conv_bn_eval(False)
        for hooks in (module._forward_pre_hooks, module._forward_hooks):
            for key, hook in list(hooks.items()):
                if hook is _make_contiguous or isinstance(getattr(hook, "__self__", None), _Autocast):
                    del hooks[key]
