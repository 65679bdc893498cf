"""How xdist spreads cells over its workers."""

from typing import Any

from xdist.scheduler import LoadScopeScheduling


class ByCase(LoadScopeScheduling):  # type: ignore[misc]
    """Whole cases, in the plan's order, handed out as late as xdist allows."""

    def __init__(self, config: Any, log: Any) -> None:
        config.option.loadscopereorder = False
        super().__init__(config, log)

    def _reschedule(self, node: Any) -> None:
        # A worker starts an item only once it holds the next, so one in hand is the least.
        while not node.shutting_down and self._pending_of(self.assigned_work[node]) <= 1:
            if not self.workqueue:
                node.shutdown()
                return
            self._assign_work_unit(node)
