"""The calls that read and change a window. None of them waits."""

from mpiaio._binding import Request, target_request_of
from mpiaio.datatypes.op import SUM, Op
from mpiaio.datatypes.specs import BufSpec, TargetSpec
from mpiaio.rma.state import WinBase


class Accesses(WinBase):
    __slots__ = ()

    def Put(self, origin: BufSpec, target_rank: int, target: TargetSpec | None = None) -> None:
        """Write to a rank's part of the window. Leave `origin` alone until a synchronisation.

        Args:
            target: A displacement, or `(displacement, count, datatype)`. By default it is 0, and
                the count and the datatype are the origin's.

        Raises:
            Exception: `ERR_RMA_SYNC` outside an epoch. `ERR_RMA_RANGE` outside the target's
                part; in a dynamic window, the next synchronisation raises that.
        """
        self._state.window.put(origin, target_rank, target, False)

    def Rput(
        self, origin: BufSpec, target_rank: int, target: TargetSpec | None = None
    ) -> Request[None]:
        """`Put`, with a request that is done when `origin` may be changed."""
        access = self._state.window.put(origin, target_rank, target, True)
        return target_request_of(access, target_rank)

    def Get(self, origin: BufSpec, target_rank: int, target: TargetSpec | None = None) -> None:
        """Read from a rank's part of the window. `origin` has the data after a synchronisation.

        `target` and the errors are as for `Put`.
        """
        self._state.window.get(origin, target_rank, target, False)

    def Rget(
        self, origin: BufSpec, target_rank: int, target: TargetSpec | None = None
    ) -> Request[None]:
        """`Get`, with a request that is done when `origin` has the data."""
        access = self._state.window.get(origin, target_rank, target, True)
        return target_request_of(access, target_rank)

    def Accumulate(
        self, origin: BufSpec, target_rank: int, target: TargetSpec | None = None, op: Op = SUM
    ) -> None:
        """Like `Put`, but set each element to `element op origin`, atomically and in call order.

        Raises:
            Exception: `ERR_OP` unless `op` is predefined and suits the elements. `ERR_TYPE` if
                the origin's and the target's elements differ.
        """
        self._state.window.accumulate(origin, target_rank, target, op, False)

    def Raccumulate(
        self, origin: BufSpec, target_rank: int, target: TargetSpec | None = None, op: Op = SUM
    ) -> Request[None]:
        """`Accumulate`, with a request that is done when `origin` may be changed."""
        access = self._state.window.accumulate(origin, target_rank, target, op, True)
        return target_request_of(access, target_rank)

    def Get_accumulate(
        self,
        origin: BufSpec,
        result: BufSpec,
        target_rank: int,
        target: TargetSpec | None = None,
        op: Op = SUM,
    ) -> None:
        """Like `Accumulate`, and fetch what each element was before into `result`.

        With `NO_OP` it is an atomic read, and `origin` may be `None`.
        """
        self._state.window.get_accumulate(origin, result, target_rank, target, op, False)

    def Rget_accumulate(
        self,
        origin: BufSpec,
        result: BufSpec,
        target_rank: int,
        target: TargetSpec | None = None,
        op: Op = SUM,
    ) -> Request[None]:
        """`Get_accumulate`, with a request that is done when `result` has the data."""
        access = self._state.window.get_accumulate(origin, result, target_rank, target, op, True)
        return target_request_of(access, target_rank)

    def Fetch_and_op(
        self, origin: BufSpec, result: BufSpec, target_rank: int, target_disp: int = 0, op: Op = SUM
    ) -> None:
        """`Get_accumulate` on a single element."""
        self._state.window.fetch_and_op(origin, result, target_rank, target_disp, op)

    def Compare_and_swap(
        self,
        origin: BufSpec,
        compare: BufSpec,
        result: BufSpec,
        target_rank: int,
        target_disp: int = 0,
    ) -> None:
        """Atomically fetch an element, and replace it by `origin` if its bits equal `compare`."""
        self._state.window.compare_and_swap(origin, compare, result, target_rank, target_disp)
