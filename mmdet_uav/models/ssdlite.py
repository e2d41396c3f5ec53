"""SSDLite as the TensorFlow detection API trains it, to which the second paper defers."""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from mmdet.models.dense_heads import SSDHead
from mmdet.models.losses import smooth_l1_loss
from mmdet.registry import MODELS
from mmengine import ConfigDict
from mmengine.model import bias_init_with_prob
from torch import Tensor, nn

_DEFAULTS: dict[str, Any] = dict(
    use_depthwise=True,
    norm_cfg=dict(type="BN", eps=0.001, momentum=0.03),
    act_cfg=dict(type="ReLU6"),
    anchor_generator=dict(
        type="FittedAnchorGenerator",
        input_size=224,
        strides=[16, 32, 32],
        sizes=[[[6, 8], [9, 13], [13, 17], [17, 23]], [[25, 33]], [[42, 54]]],
    ),
    bbox_coder=dict(type="DeltaXYWHBBoxCoder", target_stds=[0.1, 0.1, 0.2, 0.2]),
    init_cfg=dict(type="Normal", layer="Conv2d", std=0.03),
    train_cfg=dict(
        assigner=dict(
            type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5, min_pos_iou=1e-6, gt_max_assign_all=False
        ),
        smoothl1_beta=1.0,
        allowed_border=-1,
        pos_weight=-1,
        neg_pos_ratio=3,
    ),
    test_cfg=dict(nms_pre=1000, score_thr=0.02, nms=dict(type="nms", iou_threshold=0.6), max_per_img=500),
)


@MODELS.register_module()
class SSDLiteHead(SSDHead):
    """`SSDHead` with depthwise predictors, sigmoid scores, and at least `min_negatives` hard negatives an image."""

    def __init__(
        self,
        num_classes: int = 7,
        in_channels: Sequence[int] = (96, 320, 1280),
        *,
        min_negatives: int = 3,
        **ssd_arguments: Any,
    ) -> None:
        # A detector passes train_cfg=None and test_cfg=None where its config has none.
        given = {key: value for key, value in ssd_arguments.items() if value or key not in ("train_cfg", "test_cfg")}
        super().__init__(num_classes=num_classes, in_channels=in_channels, **ConfigDict({**_DEFAULTS, **given}))
        if len(in_channels) != self.prior_generator.num_levels:
            raise ValueError(f"{len(in_channels)} maps, but anchors for {self.prior_generator.num_levels}")
        self.use_sigmoid_cls = True
        self.min_negatives = min_negatives

    def _init_layers(self) -> None:
        self.cls_out_channels = self.num_classes  # no background channel
        super()._init_layers()

    def init_weights(self) -> None:
        super().init_weights()
        for predictor in self.cls_convs:
            nn.init.constant_(predictor[-1].bias, bias_init_with_prob(0.01))

    def forward(self, x: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        if len(x) != len(self.in_channels):
            raise ValueError(f"SSDLiteHead has predictors for {len(self.in_channels)} maps, but got {len(x)}")
        return super().forward(x)

    def loss_by_feat_single(
        self,
        cls_score: Tensor,
        bbox_pred: Tensor,
        anchor: Tensor,
        labels: Tensor,
        label_weights: Tensor,
        bbox_targets: Tensor,
        bbox_weights: Tensor,
        avg_factor: int,
    ) -> tuple[Tensor, Tensor]:
        """One image: `cls_score` is (anchors, classes), and a label of `num_classes` is background."""
        targets = F.one_hot(labels, self.num_classes + 1)[:, :-1].to(cls_score.dtype)
        losses = F.binary_cross_entropy_with_logits(cls_score, targets, reduction="none").sum(1) * label_weights
        is_positive = labels < self.num_classes
        negatives = losses[~is_positive]
        wanted = max(self.train_cfg["neg_pos_ratio"] * int(is_positive.sum()), self.min_negatives)
        loss_cls = losses[is_positive].sum() + negatives.topk(min(wanted, len(negatives))).values.sum()

        if self.reg_decoded_bbox:
            bbox_pred = self.bbox_coder.decode(anchor, bbox_pred)
        loss_bbox = smooth_l1_loss(
            bbox_pred[is_positive],
            bbox_targets[is_positive],
            bbox_weights[is_positive],
            beta=self.train_cfg["smoothl1_beta"],
            avg_factor=avg_factor,
        )
        return loss_cls[None] / avg_factor, loss_bbox
