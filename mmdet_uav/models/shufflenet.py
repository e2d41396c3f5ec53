"""torchvision's ShuffleNetV2 as a backbone: a baseline of the second paper that MMDetection lacks."""

from typing import Any

import torchvision
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor


@MODELS.register_module()
class ShuffleNetV2Backbone(BaseModule):
    """Width 1.0. Outputs 232 and 1024 channels at strides 16 and 32, and keeps torchvision's names for its weights."""

    def __init__(self, *, init_cfg: dict[str, Any] | None = None) -> None:
        super().__init__(init_cfg)
        for name, module in torchvision.models.shufflenet_v2_x1_0().named_children():
            if name != "fc":
                self.add_module(name, module)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        stride_16 = self.stage3(self.stage2(self.maxpool(self.conv1(images))))
        return stride_16, self.conv5(self.stage4(stride_16))
