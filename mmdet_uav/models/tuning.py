"""The fast way to run a detector on the hardware at hand. It changes no weight and no name."""

from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmengine.utils import apply_to
from torch import nn

from mmdet_uav.hardware import reuse_freed_memory
from mmdet_uav.models.winograd import WinogradConv2d

# The parts whose `forward` is layers alone. Targets, losses and box decoding happen outside them, so in fp32.
_NETWORK_PARTS = ("backbone", "neck", "bbox_head", "rpn_head", "roi_head.shared_head", "roi_head.bbox_head")


class _Autocast:
    def __init__(self, device: torch.device, precision: torch.dtype, *, float_outputs: bool) -> None:
        self.context = torch.autocast(device.type, precision)
        self.float_outputs = float_outputs

    def enter(self, module: nn.Module, inputs: Any) -> None:
        self.context.__enter__()

    def exit(self, module: nn.Module, inputs: Any, outputs: Any) -> Any:
        self.context.__exit__(None, None, None)
        return apply_to(outputs, torch.is_tensor, torch.Tensor.float) if self.float_outputs else outputs


def tune(detector: nn.Module, device: torch.device, precision: torch.dtype) -> nn.Module:
    """In place: channels-last, mixed precision, and Winograd convs on an x86 CPU that has only fp32."""
    untune(detector)
    detector.to(device)
    for module in detector.modules():
        if type(module) is nn.Conv2d:
            module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)
        if isinstance(module, ConvModule) and type(module.conv) is nn.Conv2d and not WinogradConv2d.suits(module.conv):
            module.turn_on_efficient_conv_bn_eval()  # a BN with fixed statistics scales the kernel and not the map
        if isinstance(module, nn.ReLU6):
            module.inplace = not module.training  # in place, its gradient needs a copy of the input
    if device.type == "cpu":
        reuse_freed_memory()
    if precision != torch.float32:
        for name, module in detector.named_modules():
            if name in _NETWORK_PARTS:
                feeds_neck = name == "backbone" and getattr(detector, "neck", None) is not None
                autocast = _Autocast(device, precision, float_outputs=not feeds_neck)
                module.register_forward_pre_hook(autocast.enter)
                module.register_forward_hook(autocast.exit, always_call=True)
    elif device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        for module in filter(WinogradConv2d.suits, detector.modules()):
            module.__class__ = WinogradConv2d
    return detector


def untune(detector: nn.Module) -> None:
    """In place: back to plain fp32 convs."""
    for module in detector.modules():
        if isinstance(module, WinogradConv2d):
            module.__class__ = nn.Conv2d  # type: ignore[assignment]
        if isinstance(module, ConvModule):
            module.turn_on_efficient_conv_bn_eval(False)
        for hooks in (module._forward_pre_hooks, module._forward_hooks):
            for key, hook in list(hooks.items()):
                if isinstance(getattr(hook, "__self__", None), _Autocast):
                    del hooks[key]
