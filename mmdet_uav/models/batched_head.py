"""Heads that learn soft labels, with the targets and losses of a whole batch computed at once."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.dense_heads import RTMDetSepBNHead
from mmdet.models.losses import QualityFocalLoss
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.utils import reduce_mean
from mmengine.structures import InstanceData
from torch import Tensor

from mmdet_uav.models.tiny_boxes import TinyBoxAssigner, TinyBoxFCOSHead


class _BatchedLosses:
    """RTMDet's assignment and losses. The stock head loops over images and boxes, and a GPU waits for each."""

    assigner: TinyBoxAssigner
    prior_generator: Any
    loss_cls: Any
    loss_bbox: Any

    def _batched_losses(
        self,
        logit_maps: Sequence[Tensor],
        distance_maps: Sequence[Tensor],
        truths: Sequence[InstanceData],
        metas: Sequence[dict[str, Any]],
    ) -> dict[str, Tensor]:
        boxes = torch.cat([instances.bboxes for instances in truths])
        labels = torch.cat([instances.labels for instances in truths])
        box_images = labels.new_tensor([at for at, each in enumerate(truths) for _ in range(len(each))])

        # Below, tensors are (images, points, ...).
        priors = self._priors(logit_maps)
        logits, distances = (
            torch.cat([level.flatten(2) for level in maps], dim=2).transpose(1, 2)
            for maps in (logit_maps, distance_maps)
        )
        predicted = priors[:, :2].repeat(1, 2) + distances * priors.new_tensor([-1, -1, 1, 1])
        padded_sizes = priors.new_tensor([meta["pad_shape"][1::-1] for meta in metas])
        cell_corners = priors[:, :2] - self.prior_generator.offset * priors[:, 2:]
        is_in_image = (cell_corners < padded_sizes[:, None]).all(dim=2)

        targets = torch.zeros_like(logits)
        if len(boxes):
            matches, ious = self.assigner.assign_batch(
                logits, predicted, priors, is_in_image, boxes, labels, box_images
            )
            targets.scatter_(2, labels[matches][..., None], ious[..., None])
        else:
            matches, ious = labels.new_zeros(is_in_image.shape), logits.new_zeros(is_in_image.shape)
        divisor = reduce_mean(ious.sum()).clamp(min=1)

        focus = (targets - logits.sigmoid()).abs().pow(self.loss_cls.beta)
        class_losses = F.binary_cross_entropy_with_logits(logits, targets, reduction="none") * focus
        loss_cls = self.loss_cls.loss_weight * (class_losses * is_in_image[..., None]).sum()

        positives = (ious > 0).flatten().nonzero()[:, 0]
        loss_bbox = self.loss_bbox(
            predicted.flatten(0, 1)[positives],
            boxes[matches.flatten()[positives]],
            weight=ious.flatten()[positives],
            avg_factor=1.0,
        )
        return dict(loss_cls=loss_cls / divisor, loss_bbox=loss_bbox / divisor)

    def _has_batched_parts(self) -> bool:
        return (
            type(self.assigner) is TinyBoxAssigner
            and type(self.loss_cls) is QualityFocalLoss
            and (self.loss_cls.reduction, self.loss_cls.activated) == ("mean", False)
        )

    def _priors(self, maps: Sequence[Tensor]) -> Tensor:
        """(points, 4): x, y and the stride along each. Crops have one size, so the last grid is kept."""
        key = [level.shape[2:] for level in maps], maps[0].device
        if getattr(self, "_last_grid", (None,))[0] != key:
            levels = self.prior_generator.grid_priors(key[0], device=key[1], with_stride=True)
            self._last_grid: tuple[Any, Tensor] = key, torch.cat(levels)
        return self._last_grid[1]


@MODELS.register_module()
class BatchedRTMDetHead(_BatchedLosses, RTMDetSepBNHead):
    """Has `RTMDetSepBNHead`'s layers and losses.

    The batched path is for `TinyBoxAssigner` with the quality focal loss. Any other choice takes the stock path.
    """

    def loss_by_feat(
        self,
        cls_scores: Sequence[Tensor],
        bbox_preds: Sequence[Tensor],
        batch_gt_instances: Sequence[InstanceData],
        batch_img_metas: Sequence[dict[str, Any]],
        batch_gt_instances_ignore: Sequence[InstanceData] | None = None,
    ) -> dict[str, Any]:
        can_batch = (
            self._has_batched_parts()
            and self.train_cfg["allowed_border"] < 0
            and self.train_cfg["pos_weight"] <= 0
            and isinstance(batch_gt_instances[0].bboxes, Tensor)
        )
        if can_batch:
            return self._batched_losses(cls_scores, bbox_preds, batch_gt_instances, batch_img_metas)
        return super().loss_by_feat(
            cls_scores, bbox_preds, batch_gt_instances, batch_img_metas, batch_gt_instances_ignore
        )


@MODELS.register_module()
class SoftLabelFCOSHead(_BatchedLosses, TinyBoxFCOSHead):
    """`FCOSHead`'s layers and predictions, trained as RTMDet's head is.

    A box takes the points that fit it best, at any level. Their score, class times centre-ness, learns the IoU. So
    `regress_ranges`, `center_sampling` and `loss_centerness` have no effect.
    """

    def __init__(self, *arguments: Any, **head_arguments: Any) -> None:
        super().__init__(*arguments, **head_arguments)
        self.assigner = TASK_UTILS.build((self.train_cfg or {}).get("assigner", dict(type="TinyBoxAssigner")))
        if not self._has_batched_parts():
            raise ValueError("SoftLabelFCOSHead needs a TinyBoxAssigner, and a plain QualityFocalLoss as loss_cls")

    def init_weights(self) -> None:
        """Boxes start three cells wide and not two pixels, and centre-ness starts near 1."""
        super().init_weights()
        torch.nn.init.constant_(self.conv_reg.bias, 1.5 if self.norm_on_bbox else math.log(1.5 * self.strides[0]))
        torch.nn.init.constant_(self.conv_centerness.bias, 2)

    def loss_by_feat(
        self,
        cls_scores: Sequence[Tensor],
        bbox_preds: Sequence[Tensor],
        centernesses: Sequence[Tensor],
        batch_gt_instances: Sequence[InstanceData],
        batch_img_metas: Sequence[dict[str, Any]],
        batch_gt_instances_ignore: Sequence[InstanceData] | None = None,
    ) -> dict[str, Any]:
        logits = [_logit_of_product(*pair) for pair in zip(cls_scores, centernesses, strict=True)]
        if self.norm_on_bbox and self.training:
            bbox_preds = [level * stride for level, stride in zip(bbox_preds, self.strides, strict=True)]
        return self._batched_losses(logits, bbox_preds, batch_gt_instances, batch_img_metas)


def _logit_of_product(first: Tensor, second: Tensor) -> Tensor:
    """The logit of `first.sigmoid() * second.sigmoid()`, finite where that product rounds to 0 or 1."""
    return -torch.logaddexp(torch.logaddexp(-first, -second), -first - second)
