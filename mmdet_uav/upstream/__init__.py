"""What the dormant OpenMMLab releases lack, each with its reason."""

from mmdet_uav.upstream import checkpoints, pretrain, ssd_head

__all__ = ["checkpoints", "pretrain", "ssd_head"]
