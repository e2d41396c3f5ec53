"""Detecting and training in a few minutes, with no data of one's own."""

import logging
from pathlib import Path

from mmengine import Config

from mmdet_uav.datasets.synthetic import write_synthetic_uavdt
from mmdet_uav.engine.checkpoints import list_checkpoints
from mmdet_uav.engine.configs import iter_dicts, load_config
from mmdet_uav.engine.signals import StopRequest
from mmdet_uav.engine.training import train
from mmdet_uav.errors import UserError
from mmdet_uav.inference.detector import Detector
from mmdet_uav.upstream.checkpoints import read_checkpoint
from mmdet_uav.workflows.predict import Summary, predict

logger = logging.getLogger(__name__)
READY_MADE = "feaf-lite-visdrone"
CROP = 128
_MARKER = "SYNTHETIC.txt"


def demo(out: Path, steps: int, stop_request: StopRequest | None = None) -> Summary:
    """Draws scenes and runs the ready-made model on them. Then trains FEAF, scores it and draws its boxes too.

    Run again, it goes on where it stopped.
    """
    data, run = out / "data", out / "run"
    if not (data / _MARKER).exists() and any(
        (out / name).exists() for name in ("data", "ready-made", "run", "pictures")
    ):
        raise UserError(f"{out} holds files that are not the demo's. Choose another --out.")
    data.mkdir(parents=True, exist_ok=True)
    (data / _MARKER).write_text("Synthetic scenes in UAVDT's layout, drawn by `mmdet-uav demo`.\n")
    unseen = write_synthetic_uavdt(data)
    logger.info("Drew synthetic scenes in %s.", data)

    logger.info("%s has only seen real drone images, and is for non-commercial research.", READY_MADE)
    logger.info("%s", predict(Detector(READY_MADE), unseen, out / "ready-made", overwrite=True))
    logger.info("On your own footage: mmdet-uav predict %s VIDEO --out results\nNow training FEAF.", READY_MADE)

    has_begun = bool(list_checkpoints(run))
    cfg = load_config(run / "config.py") if has_begun else _short_recipe()
    model = train(cfg, data=str(data), iters=steps, work_dir=run, resume=has_begun, stop_request=stop_request)
    return predict(Detector(model), unseen, out / "pictures", overwrite=True)


def _short_recipe() -> Config:
    cfg = load_config("feaf_detnet49_tiles")
    next(step for step in iter_dicts(cfg.train_dataloader) if step.get("type") == "CropAroundVehicle")["size"] = CROP
    cfg.train_dataloader.batch_size = 4
    try:
        read_checkpoint(cfg.model.backbone.init_cfg.checkpoint)
    except UserError:
        logger.warning("The start weights cannot be fetched, so the demo starts from random ones and will score lower.")
        cfg.model.backbone.init_cfg = None
    return cfg
