"""Point-based heads learn nothing from a box that holds no grid point. These parts give every box a positive."""

from typing import Any

import torch
from mmdet.models.dense_heads import FCOSHead
from mmdet.models.task_modules.assigners import AssignResult, DynamicSoftLabelAssigner
from mmdet.registry import MODELS, TASK_UTILS
from mmengine.structures import InstanceData
from torch import Tensor


@MODELS.register_module()
class TinyBoxFCOSHead(FCOSHead):
    """`FCOSHead`, layer for layer. A box left without a positive takes the nearest free point of the finest map.

    Its towers start close to the identity, so that a short run learns from the neck's features at once.
    """

    def init_weights(self) -> None:
        super().init_weights()
        for step in [*self.cls_convs, *self.reg_convs]:
            weight = step.conv.weight.data
            weight.mul_(0.3).add_(torch.nn.init.dirac_(torch.empty_like(weight)))

    def _get_targets_single(
        self, gt_instances: InstanceData, points: Tensor, regress_ranges: Tensor, num_points_per_lvl: list[int]
    ) -> tuple[Tensor, Tensor]:
        boxes = gt_instances.bboxes
        # With a label of its own for each box, the stock method tells which box each point went to.
        first_id = self.num_classes + 1
        numbered = InstanceData(bboxes=boxes, labels=torch.arange(len(boxes), device=boxes.device) + first_id)
        ids, distances = super()._get_targets_single(numbered, points, regress_ranges, num_points_per_lvl)
        owners = ids - first_id  # -1 is background

        finest = slice(num_points_per_lvl[0])
        for orphan in torch.nonzero(torch.bincount(owners + 1, minlength=len(boxes) + 1)[1:] == 0).flatten():
            box = boxes[orphan]
            gaps = (points[finest] - (box[:2] + box[2:]) / 2).abs().amax(1).masked_fill(owners[finest] >= 0, torch.inf)
            gap, nearest = gaps.min(0)
            if gap <= self.strides[0]:
                owners[nearest] = orphan
                distances[nearest] = torch.cat([points[nearest] - box[:2], box[2:] - points[nearest]]).clamp(min=0.5)
        return torch.cat([gt_instances.labels, ids.new_tensor([self.num_classes])])[owners], distances


@TASK_UTILS.register_module()
class TinyBoxAssigner(DynamicSoftLabelAssigner):
    """While points are assigned, a box is at least one cell of the finest map wide and high."""

    def assign(
        self, pred_instances: InstanceData, gt_instances: InstanceData, *args: Any, **kwargs: Any
    ) -> AssignResult:
        boxes = gt_instances.bboxes
        cell = pred_instances.priors[:, 2].min() + 1
        growth = (cell - (boxes[:, 2:] - boxes[:, :2])).clamp(min=0) / 2
        grown = InstanceData(bboxes=boxes + torch.cat([-growth, growth], dim=1), labels=gt_instances.labels)
        return super().assign(pred_instances, grown, *args, **kwargs)
