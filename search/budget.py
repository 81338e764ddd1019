"""When a search must stop."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Spent(Exception):
    """The budget is used up, or the user asked to stop."""


class Budget:
    def __init__(self, seconds: float | None = None, candidates: int | None = None) -> None:
        self._deadline = None if seconds is None else time.monotonic() + seconds
        self._left = candidates
        self.stopped: str | None = None  # why

    def take(self, wanted: int) -> int:
        """How many of the wanted candidates may be scored. Raises `Spent` if none may."""
        if self._deadline is not None and time.monotonic() > self._deadline:
            self.stopped = self.stopped or "time budget"
        if self._left == 0:
            self.stopped = self.stopped or "candidate budget"
        if self.stopped:
            raise Spent
        if self._left is not None:
            wanted = min(wanted, self._left)
            self._left -= wanted
        return wanted

    @contextmanager
    def watch(self) -> Iterator[None]:
        """Ends the block quietly when the budget is spent. Ctrl-C spends it, between two batches."""

        def interrupt(*_: object) -> None:
            if self.stopped:
                raise KeyboardInterrupt
            self.stopped = "interrupted"

        ours = threading.current_thread() is threading.main_thread()
        before = signal.signal(signal.SIGINT, interrupt) if ours else None
        try:
            yield
        except (Spent, KeyboardInterrupt):
            self.stopped = self.stopped or "interrupted"
        finally:
            if before is not None:
                signal.signal(signal.SIGINT, before)
