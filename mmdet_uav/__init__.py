"""Vehicle detection in drone and roof-camera images. Importing this registers every part with MMDetection."""

from mmdet_uav import upstream  # isort: skip  (it has to come before MMDetection is imported)
from mmdet_uav import datasets, engine, evaluation, models
from mmdet_uav.detections import Detections
from mmdet_uav.errors import UserError
from mmdet_uav.inference.detector import Detector

__all__ = ["Detections", "Detector", "UserError", "datasets", "engine", "evaluation", "models", "upstream"]
