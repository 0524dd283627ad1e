"""How a subprocess learns that its run, or its worker, has ended."""

import os
import signal
import threading
import time

_FAREWELL_S = 3


def hold() -> None:
    """When standard input closes, stop as on SIGTERM, and by force if that is blocked."""
    pipe = os.dup(0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)

    def watch() -> None:
        os.read(pipe, 1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_FAREWELL_S)
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, name="tasktrail-lifeline", daemon=True).start()
