"""What the dormant OpenMMLab releases lack, each with its reason."""

from mmdet.models.dense_heads import SSDHead

from mmdet_uav.upstream import checkpoints

# Prediction reads `loss_cls`, which MMDetection 3.3.0's SSDHead never sets.
SSDHead.loss_cls = None

__all__ = ["checkpoints"]
