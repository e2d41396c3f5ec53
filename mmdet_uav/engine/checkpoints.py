"""When checkpoints are written and pruned, and which one a run resumes from."""

import re
import time
from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook
from mmengine.logging import print_log
from mmengine.runner import Runner

from mmdet_uav.errors import UserError
from mmdet_uav.files import written_whole
from mmdet_uav.upstream.checkpoints import read_checkpoint


def checkpoints_in(folder: str | Path) -> dict[int, Path]:
    """From step to file, oldest first."""
    named = ((re.fullmatch(r"iter_(\d+)\.pth", path.name), path) for path in Path(folder).glob("iter_*.pth"))
    return dict(sorted((int(match[1]), path) for match, path in named if match))


def newest_readable(folder: str | Path) -> tuple[Path, dict[str, Any]] | None:
    paths = list(checkpoints_in(folder).values())
    for path in reversed(paths):
        try:
            return path, read_checkpoint(path)
        except UserError as error:
            print_log(f"{error} Trying an older one.", "current")
    if paths:
        raise UserError(f"No checkpoint in {folder} can be read. Choose another --work-dir to start again.")
    return None


@HOOKS.register_module()
class SafeCheckpointHook(CheckpointHook):
    """Saves every `interval` steps, and at least every `minutes`. The stock hook prunes first; this one prunes last."""

    def __init__(self, *, minutes: float = 10, max_keep_ckpts: int = 2, **hook_arguments: Any) -> None:
        for key in {"out_dir", "filename_tmpl", "published_keys"} & hook_arguments.keys():
            raise UserError(f"The checkpoint hook's {key} is not supported: checkpoints are iter_N.pth in --work-dir.")
        super().__init__(**{**hook_arguments, "by_epoch": False})
        self.minutes, self.keep = minutes, max_keep_ckpts

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        self.saved_step, self.saved_at = runner.iter, time.monotonic()

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if self.every_n_train_iters(runner, self.interval) or time.monotonic() - self.saved_at > 60 * self.minutes:
            self.save_step(runner, runner.iter + 1)

    def save_step(self, runner: Runner, step: int) -> None:
        if step == self.saved_step or not is_main_process():
            return
        path = Path(runner.work_dir, f"iter_{step}.pth")
        runner.save_checkpoint(
            runner.work_dir,
            path.name,
            save_optimizer=self.save_optimizer,
            save_param_scheduler=self.save_param_scheduler,
            meta=dict(epoch=0, iter=step),
            by_epoch=False,
        )
        with written_whole(path.with_name("last_checkpoint")) as draft:  # MMEngine's own tools read it
            draft.write_text(str(path), encoding="utf-8")
        if self.keep > 0:
            for old in [old for at, old in checkpoints_in(runner.work_dir).items() if at <= step][: -self.keep]:
                old.unlink()
        self.saved_step, self.saved_at = step, time.monotonic()

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict[str, Any]) -> None:
        self.save_step(runner, min(step, runner.iter))  # after `save_best`, which counts one step too many
