"""Stands in for `ProjectorThread` when another process feeds the projections.

It only reads their checkpoints, so that queries know when the projections have caught up.
"""

import logging

from tasktrail.adapters.server.reading.projector_thread import ProjectorThread

logger = logging.getLogger(__name__)

_POLL_S = 1.0
_AWAITED_POLL_S = 0.01


class CheckpointWatcher(ProjectorThread):
    def _run(self) -> None:
        while not self._stopping:
            self._awaited.clear()
            try:
                positions = self._projector.stored_positions()
            except Exception as error:
                logger.debug("could not read the checkpoints: %s", error)
                positions = self._positions
            if not self._stopping:
                self._loop.call_soon_threadsafe(self._publish, positions)
            wanted, self._wanted = self._wanted, set()
            if any(positions.get(kind.name, 0) < self._head for kind in wanted):
                self._wanted |= wanted
            self._awaited.wait(_AWAITED_POLL_S if self._wanted else _POLL_S)
