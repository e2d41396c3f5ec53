"""Prediction reads `loss_cls`, which MMDetection 3.3.0's SSDHead never sets."""

from mmdet.models.dense_heads import SSDHead

SSDHead.loss_cls = None
