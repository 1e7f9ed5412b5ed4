"""Background work that looks at every pending operation, and so must not run too often."""

import time

from mpiaio.engine import background

SHARE = 0.05  # of the processor's time, at most, however many operations are pending


class Chore:
    """Runs once, a while after it was asked for, however often that was."""

    def __init__(self, work: background.Callback, seconds: float) -> None:
        self.is_due = False
        self._work = work
        self._shortest_delay = self._delay = seconds

    def schedule(self) -> None:
        if not self.is_due:
            try:
                self.is_due = True
                background.call_later(self._delay, self)
            except BaseException:  # an interrupt
                self.is_due = False
                raise

    def __call__(self) -> None:
        self.is_due = False
        began = time.thread_time()
        self._work()
        self._delay = max(self._shortest_delay, (time.thread_time() - began) / SHARE)
