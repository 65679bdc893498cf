"""How xdist spreads items over its workers."""

from collections import deque
from collections.abc import Sequence
from itertools import groupby
from typing import Any


class ByCase:
    """Hands out whole cases in the plan's order, as late as xdist allows.

    It follows xdist's `Scheduling` protocol. Neighbours whose node ids differ only after the last
    `::` are one case.
    """

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._collected: set[Any] = set()
        self._ids: Sequence[str] = ()
        self._waiting: deque[list[int]] = deque()
        self._held: dict[Any, list[int]] = {}

    @property
    def nodes(self) -> list[Any]:
        return list(self._held)

    @property
    def collection_is_completed(self) -> bool:
        return len(self._collected) >= self._workers

    @property
    def has_pending(self) -> bool:
        return bool(self._waiting) or any(self._held.values())

    @property
    def tests_finished(self) -> bool:
        last_items = all(len(held) <= 1 for held in self._held.values())
        return self.collection_is_completed and not self._waiting and last_items

    def add_node(self, node: Any) -> None:
        self._held[node] = []

    def add_node_collection(self, node: Any, collection: Sequence[str], *_: object) -> None:
        if not self._collected:
            self._ids = collection
            cases = groupby(range(len(collection)), lambda i: collection[i].rpartition("::")[0])
            self._waiting.extend(list(items) for _, items in cases)
        self._collected.add(node)

    def schedule(self) -> None:
        ready = [node for node in self._held if node in self._collected]
        # Everyone gets a first case before anyone gets a second.
        for least in (1, 2):
            for node in ready:
                self._top_up(node, least)

    def mark_test_complete(self, node: Any, item_index: int, duration: float = 0) -> None:
        self._held[node].remove(item_index)
        self._top_up(node, 2)

    def mark_test_pending(self, item: str) -> None:
        self._waiting.appendleft([self._ids.index(item)])
        self.schedule()

    def remove_node(self, node: Any) -> str | None:
        """Gives the item that a lost worker was running. Its others go back to the queue."""
        running, *others = self._held.pop(node) or [-1]
        if others:
            self._waiting.appendleft(others)
            self.schedule()
        return self._ids[running] if running >= 0 else None

    def _top_up(self, node: Any, least: int) -> None:
        # A worker starts an item only once it holds the next, or is told that there is none.
        while not node.shutting_down and len(self._held[node]) < least:
            if not self._waiting:
                node.shutdown()
                return
            self._held[node] += (items := self._waiting.popleft())
            node.send_runtest_some(items)
