"""How a subprocess learns that its run, or its worker, has ended."""

import os
import signal
import threading
import time

_GRACE_S = 3


def start() -> None:
    """Watch standard input, which the worker closes. Then send SIGTERM, and later SIGKILL."""
    pipe = os.dup(0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)

    def watch() -> None:
        os.read(pipe, 1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_GRACE_S)
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, name="tasktrail-lifeline", daemon=True).start()
