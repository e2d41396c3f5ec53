"""The one place that touches the private state of MMEngine's Runner and loops.

`Runner.resume` unpickles freely, replays past batches and fixes the schedule, so we resume by ourselves, and MMEngine
has no public way to be told the result. `tests/upstream/test_runner_state.py` fails if MMEngine changes these.
"""

from typing import Any


def request_resume(runner: Any, source: bool | str) -> None:
    """EMAHook reads this to tell a resume from a fresh start."""
    runner._resume = source


def requested_resume(runner: Any) -> bool | str:
    return runner._resume


def mark_weights_loaded(runner: Any) -> bool:
    """Keeps `train` and `test` from loading weights again. Returns whether they were loaded already."""
    was_loaded, runner._has_loaded = runner._has_loaded, True
    return was_loaded


def set_seed(runner: Any, seed: int) -> None:
    runner._seed = seed


def extend_timestamp(runner: Any, suffix: str) -> None:
    """Loggers are shared by name, which is the timestamp, and two runs can start in one second."""
    runner._timestamp += suffix


def set_position(loop: Any, step: int, epoch: int = 0) -> None:
    loop._iter, loop._epoch = step, epoch


def set_max_epochs(loop: Any, epochs: int) -> None:
    loop._max_epochs = epochs


def set_optimizer_steps(optimizer: Any, steps: int) -> None:
    """Schedulers warn if they are stepped before their optimiser."""
    optimizer._global_step = steps


def send_batches_without_waiting(preprocessor: Any) -> None:
    """By default a GPU is waited for after each tensor that it is sent, which is four times for each image."""
    preprocessor._non_blocking = True
