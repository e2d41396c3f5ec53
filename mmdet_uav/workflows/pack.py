"""A model file from a config and weights that stock MMDetection trained."""

from collections.abc import Sequence
from pathlib import Path

from mmengine import Config

from mmdet_uav.engine import model_file
from mmdet_uav.engine.configs import scoring_pipeline
from mmdet_uav.engine.weights import Weights
from mmdet_uav.errors import UserError
from mmdet_uav.models.frames import FrameSettings


def pack(cfg: Config, checkpoint: Path, out: Path, classes: Sequence[str] | None = None) -> None:
    if out.exists():
        raise UserError(f"{out} exists. Choose another name.")
    weights = Weights.fitting(cfg, checkpoint, classes)
    model = model_file.inference_config(cfg.model)
    model_file.refuse_code(model, cfg.filename)
    detector = model_file.build_detector(model, cfg.filename)
    model_file.load_exactly(detector, weights.tensors, checkpoint)
    description = model_file.Description(FrameSettings.of(detector, scoring_pipeline(cfg), weights.class_names), model)
    model_file.save(model_file.file_content(description, dict(detector.state_dict())), out)
