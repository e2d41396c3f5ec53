"""The training loop. One iteration is one optimiser step, on any number of passes and processes."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import torch
from mmdet.registry import DATASETS, LOOPS
from mmengine.dataset import pseudo_collate
from mmengine.dist import all_gather_object, all_reduce, get_dist_info
from mmengine.model import is_model_wrapper
from mmengine.runner import IterBasedTrainLoop, Runner
from torch.utils.data import DataLoader

from mmdet_uav.datasets.stream import SampleStream, seed_everything
from mmdet_uav.engine.checkpoints import SafeCheckpointHook
from mmdet_uav.errors import UserError, counted, some
from mmdet_uav.hardware import loader_workers
from mmdet_uav.images import UnreadableImage

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(BaseException):
    """Training stopped at a signal, after saving."""

    def __init__(self, signal_number: int, step: int) -> None:
        super().__init__(f"Stopped after step {step}, which is saved. Run the same command with --resume to go on.")
        self.signal_number = signal_number


def _leave_signals_to_the_parent(worker_id: int) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


@LOOPS.register_module()
class StepLoop(IterBasedTrainLoop):
    """Takes `images_per_step` images a step in all, by default the loader's `batch_size`.

    The processes share them out, and each accumulates its share in passes of at most `batch_size`.
    The loader's sampler is not used: a step's images are a function of the seed and the step alone.
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: dict[str, Any],
        max_iters: int,
        *,
        val_begin: int = 1,
        val_interval: int = 1000,
        images_per_step: int | None = None,
    ) -> None:
        self.stream = SampleStream(DATASETS.build(dataloader["dataset"]), runner.seed)
        if not len(self.stream):
            raise UserError("The config's training dataset has no images.")
        batch_size = dataloader.get("batch_size", 1)
        super().__init__(runner, DataLoader(self.stream, batch_size), max_iters, val_begin, val_interval)
        self.workers = dataloader.get("num_workers", loader_workers())
        accumulation = runner.cfg.get("optim_wrapper", {}).get("accumulative_counts", 1)
        self.images_per_step = (images_per_step or batch_size) * accumulation
        rank, processes = get_dist_info()
        if self.images_per_step < processes:
            raise UserError(f"{processes} processes cannot share {self.images_per_step} images a step.")
        # Every process makes the same number of passes, since losses talk to each other.
        passes = min(math.ceil(self.images_per_step / processes / batch_size), self.images_per_step // processes)
        self.places = np.array_split(np.arange(rank, self.images_per_step, processes), passes)
        self.unreadable: set[str] = set()
        self.seconds = 0.0  # spent on steps, also before a resume
        self._signal = 0

    def run(self) -> torch.nn.Module:
        self.runner.call_hook("before_train")
        self.runner.call_hook("before_train_epoch")
        positions = (
            (step * self.images_per_step + places).tolist()
            for step in range(self._iter, self._max_iters)
            for places in self.places
        )
        loader = DataLoader(
            self.stream,
            batch_sampler=positions,
            collate_fn=list,
            num_workers=self.workers,
            worker_init_fn=_leave_signals_to_the_parent,
        )
        self.batches = cast(Any, iter(loader))
        try:
            while self._iter < self._max_iters and not self.stop_training:
                with self._deferring_signals():
                    self._train_until(min((self._iter // self.val_interval + 1) * self.val_interval, self._max_iters))
                if self.val_begin <= self._iter < self._max_iters:
                    self._validate()
        finally:
            if self.workers:  # they ignore the SIGTERM with which Python would end them at exit
                self.batches._shutdown_workers()
        if self.unreadable:
            self.runner.logger.warning(f"Skipped {counted(len(self.unreadable), 'unreadable image')}.")
        self.runner.call_hook("after_train_epoch")
        self._validate()
        self.runner.call_hook("after_train")
        return self.runner.model

    def _train_until(self, last_step: int) -> None:
        """Ends with a checkpoint, so that nothing is at stake while the model is scored."""
        self.runner.model.train()
        while self._iter < last_step and not self.stop_training and not self._agreed(self._signal):
            started = time.perf_counter()
            self.run_iter([next(self.batches) for _ in self.places])
            self.seconds += time.perf_counter() - started
        for hook in self.runner.hooks:
            if isinstance(hook, SafeCheckpointHook):
                hook.save_step(self.runner, self._iter)
        if number := self._agreed(self._signal):
            raise Interrupted(number, self._iter)

    def _validate(self) -> None:
        if self.runner.val_loop is not None:
            self.runner.val_loop.run()

    def run_iter(self, passes: list[list[tuple[Any, list[UnreadableImage]]]]) -> None:
        self._count_unreadable([item for items in passes for item in items])
        batches = [pseudo_collate([sample for sample, _ in items]) for items in passes]
        self.runner.call_hook("before_train_iter", batch_idx=self._iter, data_batch=batches[0])
        rank, processes = get_dist_info()
        seed_everything(self.runner.seed, 1, self._iter, rank)
        model, optimiser = self.runner.model, self.runner.optim_wrapper
        detector = model.module if is_model_wrapper(model) else model
        logged: dict[str, Any] = {}
        suspects = []
        for batch in batches:
            share = len(batch["inputs"]) / self.images_per_step * processes  # gradients are averaged over processes
            with model.no_sync() if processes > 1 and batch is not batches[-1] else contextlib.nullcontext():
                loss, parts = detector.parse_losses(model(**detector.data_preprocessor(batch, True), mode="loss"))
                optimiser.backward(loss * share)
            if not loss.isfinite():
                suspects += [sample.img_path for sample in batch["data_samples"]]
            for name, value in parts.items():
                logged[name] = logged.get(name, 0) + value.detach() * share
        if self._agreed(len(suspects)):
            paths = sorted({path for paths in all_gather_object(suspects) for path in paths})
            raise UserError(
                f"The loss is not finite at step {self._iter + 1}, on {some(paths, 32)}. No checkpoint holds this "
                "step. Check these images' labels, or lower optim_wrapper.optimizer.lr."
            )
        optimiser.step()
        optimiser.zero_grad()
        self.runner.call_hook("after_train_iter", batch_idx=self._iter, data_batch=batches[0], outputs=logged)
        self._iter += 1

    def _count_unreadable(self, items: list[tuple[Any, list[UnreadableImage]]]) -> None:
        for error in (error for _, errors in items for error in errors):
            if error.path not in self.unreadable:
                self.unreadable.add(error.path)
                self.runner.logger.warning(f"{error}. It is skipped ({len(self.unreadable)} so far).")
        limit = min(max(len(self.stream) // 20, 3), 100)
        if len(self.unreadable) > limit or any(sample is None for sample, _ in items):
            raise UserError(
                f"Too many images cannot be read: {some(sorted(self.unreadable))}. `mmdet-uav check` lists them all."
            )

    @staticmethod
    def _agreed(number: int) -> int:
        """The largest of every process's number."""
        shared = torch.tensor(number)
        all_reduce(shared, op="max")
        return int(shared)

    @contextlib.contextmanager
    def _deferring_signals(self) -> Iterator[None]:
        def note(number: int, frame: object) -> None:
            self._signal = number

        numbers = _STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
        before = {number: signal.signal(number, note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_IGN if self._signal else handler)  # mim passes a signal on twice
