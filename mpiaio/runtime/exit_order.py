"""Running code after every `atexit` callback, whenever those were registered.

Callbacks run in the reverse order of their registration, so none can make itself the last. But
CPython lets go of them only when all have run (`atexit_callfuncs` in Modules/atexitmodule.c), and
does so before it stops other threads or clears any module. A callback's destructor runs then.
"""

import atexit
import sys
from collections.abc import Callable


class _Callback:
    def __init__(
        self, in_turn: Callable[[], object], last: Callable[[], object], is_due: bool = False
    ) -> None:
        self._in_turn, self._last = in_turn, last
        self._is_due = is_due  # the callbacks have begun to run

    def __call__(self) -> None:
        # The program may hold on to this object, as in a list from `gc.get_objects`. It would
        # then be destroyed only after the threads have stopped. So a new one takes over.
        atexit.register(_Callback(lambda: None, self._last, is_due=True))
        self._last = lambda: None
        self._in_turn()

    def __del__(self) -> None:
        # A callback registered during the exit is dropped uncalled, with no Python frame above this
        # one. If there is a frame, it is no exit: `multiprocessing` clears callbacks after a fork.
        if self._is_due or sys._getframe().f_back is None:
            self._last()


def register(in_turn: Callable[[], object], last: Callable[[], object]) -> None:
    """Call `in_turn` as `atexit.register` would, and `last` after all callbacks."""
    atexit.register(_Callback(in_turn, last))
