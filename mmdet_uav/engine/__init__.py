"""Training and testing on MMEngine's Runner: configs fitted to data and budget, loops, checkpoints, model files."""

from mmdet_uav.engine.checkpoints import SafeCheckpointHook
from mmdet_uav.engine.frame_loops import FrameTestLoop, FrameValLoop
from mmdet_uav.engine.muon import ConvMuon
from mmdet_uav.engine.progress import ProgressLogProcessor
from mmdet_uav.engine.step_loop import StepLoop

__all__ = ["ConvMuon", "FrameTestLoop", "FrameValLoop", "ProgressLogProcessor", "SafeCheckpointHook", "StepLoop"]
