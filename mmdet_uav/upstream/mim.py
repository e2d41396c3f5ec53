"""On Ctrl-C, mim gives its script a quarter of a second and then kills it, which is too soon to save a checkpoint."""

import os
import signal
import sys
import threading


def outlive_mim() -> None:
    """Returns in a child process, which gets SIGTERM when this one is killed. This one waits and passes signals on."""
    if not hasattr(os, "fork"):
        return
    child_end, parent_end = os.pipe()
    if child := os.fork():
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, frame: os.kill(child, number))
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        sys.exit(code if code >= 0 else 128 - code)

    def stop_when_orphaned() -> None:
        os.read(child_end, 1)  # returns when the parent's end closes
        os.kill(os.getpid(), signal.SIGTERM)

    os.close(parent_end)
    threading.Thread(target=stop_when_orphaned, daemon=True).start()
