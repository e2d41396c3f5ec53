"""What the dormant OpenMMLab releases lack, each with its reason."""

from mmdet_uav.upstream import checkpoints, escapes, pretrain, ssd_head

__all__ = ["checkpoints", "escapes", "pretrain", "ssd_head"]
