"""Scoring protocols, result files, and the MMEngine metric."""

from mmdet_uav.evaluation.metric import VehicleMetric
from mmdet_uav.evaluation.protocols import score

__all__ = ["VehicleMetric", "score"]
