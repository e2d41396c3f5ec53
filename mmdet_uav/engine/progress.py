"""What the console shows during a run. The log file keeps everything."""

import logging
from datetime import timedelta
from typing import Any

from mmdet.registry import LOG_PROCESSORS
from mmengine.runner import LogProcessor, Runner

from mmdet_uav.errors import format_count

_NOISE = (
    "Hooks will be executed",
    "Distributed training is not used",
    "paramwise_options",
    "Exp name",
    '"FileClient" will be deprecated',
    '"HardDiskBackend" is the alias',
    "Checkpoints will be saved",
    "Loads checkpoint by",
    "Gradient accumulative",
)


def filter_console_log(logger: logging.Logger) -> None:
    def is_news(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        return not message.startswith(_NOISE) and "is skipped since its requires_grad" not in message

    for handler in logger.handlers:
        if not isinstance(handler, logging.FileHandler):
            handler.addFilter(is_news)


@LOG_PROCESSORS.register_module()
class ProgressLogProcessor(LogProcessor):
    """One short line: progress, loss, time left and the last score. Back ends such as TensorBoard get every value."""

    def __init__(self, window_size: int = 20, **processor_arguments: Any) -> None:
        super().__init__(window_size=window_size, **{**processor_arguments, "by_epoch": False})

    def get_log_after_iter(self, runner: Runner, batch_idx: int, mode: str) -> tuple[dict[str, Any], str]:
        values, _ = super().get_log_after_iter(runner, batch_idx, mode)
        time_left = f"{timedelta(seconds=round(runner.message_hub.get_info('eta', 0)))} left"
        if mode != "train":
            return values, f"scoring {batch_idx + 1}/{len(getattr(runner, f'{mode}_dataloader'))}  {time_left}"
        # MMDetection's analyze_logs.py plots one score for each "epoch".
        values["epoch"] = 1 + (runner.epoch if runner.max_epochs > 1 else runner.train_loop.validations)
        scalars = runner.message_hub.log_scalars
        last_score = f"  last AP {scalars['val/coco/AP'].current():.1f}" if "val/coco/AP" in scalars else ""
        return values, (
            f"step {runner.iter + 1}/{runner.max_iters}  loss {values['loss']:.3f}  "
            f"lr {values.get('base_lr', values['lr']):.2e}  {values['time']:.2f} s/step  {time_left}{last_score}"
        )

    def get_log_after_epoch(
        self, runner: Runner, batch_idx: int, mode: str, with_non_scalar: bool = False
    ) -> tuple[dict[str, Any], str]:
        values, text = super().get_log_after_epoch(runner, batch_idx, mode, with_non_scalar)
        if "coco/AP" not in values:
            return values, text
        frames = len(getattr(runner, f"{mode}_dataloader").dataset)
        as_in_stock = {"coco/bbox_mAP": values["coco/AP"] / 100}
        return {**as_in_stock, **values}, f"Scored {format_count(frames, 'frame')}: AP {values['coco/AP']:.1f}"
