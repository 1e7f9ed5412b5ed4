"""What an algorithm writes: one rank's steps, on numbered slots instead of buffers.

A call supplies the slots from 0 up. Temporaries count down from -1. Ranks are those of
`CollectiveContext.context`, which spans both groups of an intercommunicator. All of a collective's
messages have one tag, so two ranks must list the messages between them in the same order.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from mpiaio._binding import (
    NO_OP,
    NO_ROOT,
    USER_OP,
    Action,
    CollectiveCallBase,
    Layout,
    Schedule,
    ScheduleCacheBase,
)
from mpiaio.collectives import selection
from mpiaio.collectives.signatures import CallSignature, code_of
from mpiaio.constants import PROC_NULL, ROOT

# The first two slots of a reduction. They are one buffer for IN_PLACE, so an algorithm must be
# done with a piece of the source before it writes that piece of the target.
SOURCE, TARGET = 0, 1


class CollectiveCall(CollectiveCallBase):
    """A collective call, and the function that writes its schedules.

    Args:
        sized: The slots are buffers, or blocks, of one size that every rank knows.
        exact: It is an error to receive less than fills a slot.
        objects: The slots hold pickled objects.
        takes_op: The program names the operation, so the call's signature has it. The library's own
            reductions, such as the vote of `Shrink`, keep theirs out of errors and reports.
        layout: How its arguments give their blocks. Equal blocks are `sized`.
        in_place: Writes the schedules for `IN_PLACE`, if those are others.
    """

    def __init__(
        self,
        name: str,
        write: "Callable[[ScheduleBuilder], None]",
        *,
        sized: bool = False,
        exact: bool = False,
        objects: bool = False,
        takes_op: bool = False,
        layout: Layout = Layout.WHOLE,
        in_place: "Callable[[ScheduleBuilder], None] | None" = None,
    ) -> None:
        self.name = name
        self.code = code_of(name)
        self.write = write
        self.sized = sized or layout == Layout.EQUAL
        self.exact = exact
        self.objects = objects
        self.takes_op = takes_op
        self.layout = self.send_layout = layout
        if in_place is not None:
            self.in_place = CollectiveCall(f"{name} in place", in_place)


class Step(NamedTuple):
    """What a schedule does next."""

    action: Action
    slot: int = 0  # the one that is sent, or else written
    peer: int = 0
    operand: int = 0
    other: int = 0  # the right operand; for RECEIVE_REDUCE, whether the peer's is the left one
    start: int = 0
    stop: int = 0
    pieces: int = 0


class NodeGroups(NamedTuple):
    """Ranks, divided by node."""

    leaders: list[int]  # one for each node
    on_node: list[int]  # the ranks on this rank's node
    leader: int  # the one among them that leads


class ScheduleCache(ScheduleCacheBase):
    """A rank's schedules in a group of some shape. Each is built when it is first needed.

    Args:
        nodes: For each rank, a value that is equal for those on one node.
        cores: Those of this rank's node, if known. All its ranks must give the same number.
        setting: The value of `MPIAIO_ALGORITHMS`.
    """

    def __init__(
        self,
        rank: int,
        local: range,
        remote: range | None,
        nodes: Sequence[Hashable],
        cores: int | None = None,
        setting: str = "",
    ) -> None:
        self.rank = rank
        self.local = local
        self.remote = remote
        self.nodes = nodes
        self.cores = cores
        self.setting = setting

    def build(self, call: CollectiveCall, root: int, size_class: int, op: int) -> Schedule:
        builder = ScheduleBuilder(self, call, root, size_class, op)
        if builder.root != PROC_NULL:
            call.write(builder)
        return builder.finish()


class ScheduleBuilder:
    """The steps of one rank. Sends and receives only start: `wait` completes them."""

    def __init__(
        self, schedules: ScheduleCache, call: CollectiveCall, root: int, size_class: int, op: int
    ) -> None:
        self.call = call
        self.rank = schedules.rank
        self.local = schedules.local
        self.remote = schedules.remote
        self.partners = schedules.remote or schedules.local  # whom the blocks of a buffer stand for
        self.nbytes = 1 << size_class >> 1
        self.commutative = op != USER_OP and not (op and call.objects)
        self.steps: list[Step] = []
        self._nodes = schedules.nodes
        self._cores = schedules.cores
        self._setting = schedules.setting
        self._op = op
        self._size_class = size_class if call.exact and self.nbytes >= selection.SMALL else 0
        self._algorithm = 0
        self._temporaries = 0
        self._named_root = root
        if root in (ROOT, PROC_NULL, NO_ROOT):
            self.root = self.rank if root == ROOT else root
        else:
            self.root = self.partners[root]

    @property
    def everyone(self) -> range:
        """The ranks of both groups."""
        return range(len(self.local) + len(self.remote or ()))

    @property
    def served(self) -> range:
        """The ranks that the root sends to or receives from."""
        return self.partners if self.rank == self.root else self.local

    def choose(self, collective: str, members: Sequence[int]) -> str:
        """The algorithm for a stage that runs among `members`."""
        ranks, nodes = len(members), len({self._nodes[member] for member in members})
        case = selection.Case(
            ranks=ranks,
            nbytes=self.nbytes,
            sized=self.call.sized,
            commutative=self.commutative,
            repeatable=not self.call.objects or self._op != USER_OP,
            oversubscribed=nodes == 1 and ranks > (self._cores or ranks),
            clustered=1 < nodes < ranks,
        )
        algorithm = selection.choose(collective, case, self._setting)
        if self.remote is None and ranks == len(self.local):
            self._algorithm = selection.algorithms_of(collective).index(algorithm)
        return algorithm

    def by_node(self, members: Sequence[int], root: int | None = None) -> NodeGroups | None:
        """Divide the members, or None if that saves no crossing. A root leads its node.

        Where the order of operands matters, only consecutive members count as one node.
        """
        groups: dict[object, list[int]] = {}
        run, previous = 0, None
        for member in members:
            node = self._nodes[member]
            run += node != previous
            previous = node
            groups.setdefault(node if self.commutative else run, []).append(member)
        if not 1 < len(groups) < len(members):
            return None
        leaders = [root if root in group else group[0] for group in groups.values()]
        return next(
            NodeGroups(leaders, group, leader)
            for leader, group in zip(leaders, groups.values(), strict=True)
            if self.rank in group
        )

    def send(self, slot: int, peer: int) -> None:
        self.steps.append(Step(Action.SEND, slot, peer))

    def receive(self, slot: int, peer: int) -> None:
        self.steps.append(Step(Action.RECEIVE, slot, peer))

    def wait(self) -> None:
        """Complete every send and receive so far."""
        self.steps.append(Step(Action.WAIT))

    def wait_for_receives(self) -> None:
        self.steps.append(Step(Action.WAIT_FOR_RECEIVES))

    def copy(self, source: int, target: int) -> None:
        if source != target:
            self.steps.append(Step(Action.COPY, target, operand=source))

    def reduce(self, left: int, right: int, out: int) -> None:
        self.steps.append(Step(Action.REDUCE, out, operand=left, other=right))

    def receive_reduce(self, peer: int, operand: int, out: int, *, theirs_first: bool) -> None:
        """Receive from a peer and reduce that with an operand, as it arrives if possible.

        It waits for all receives, and for the sends that are reading `out`.
        """
        if not self.call.objects:
            self.steps.append(Step(Action.RECEIVE_REDUCE, out, peer, operand, theirs_first))
            return
        incoming = self.scratch(operand)
        self.receive(incoming, peer)
        self.wait_for_receives()
        self.reduce(*((incoming, operand) if theirs_first else (operand, incoming)), out)

    def propose(self) -> None:
        """In an agreement: the target has its result, which other ranks may still lack."""
        self.steps.append(Step(Action.PROPOSE))

    def scratch(self, like: int, times: int = 1) -> int:
        """New memory, for the items of a slot."""
        return self._temporary(Action.SCRATCH, like, range(0), times)

    def release(self, slot: int) -> None:
        """Free a temporary before the end. Sends that read it keep it alive."""
        self.steps.append(Step(Action.RELEASE, slot))

    def piece(self, slot: int, span: range, pieces: int) -> int:
        """A span of the nearly equal pieces into which a slot's items divide."""
        return slot if len(span) == pieces else self._temporary(Action.ITEMS, slot, span, pieces)

    def pieces(self, slot: int, pieces: int) -> list[int]:
        return [self.piece(slot, range(at, at + 1), pieces) for at in range(pieces)]

    def byte_piece(self, slot: int, at: int, pieces: int) -> int:
        """A piece that is cut alike on ranks with different datatypes."""
        return self._temporary(Action.BYTES, slot, range(at, at + 1), pieces)

    def segments(self, nbytes: int, most: int) -> int:
        """Into how many segments of about `nbytes` to cut the data."""
        return max(1, min(self.nbytes // nbytes, most))

    def _temporary(self, action: Action, whole: int, span: range, pieces: int) -> int:
        self._temporaries += 1
        slot = -self._temporaries
        self.steps.append(
            Step(action, slot, operand=whole, start=span.start, stop=span.stop, pieces=pieces)
        )
        return slot

    def finish(self) -> Schedule:
        self.wait()
        root = self._named_root
        if self.remote is not None and root == ROOT:
            root = self.local.index(self.rank)  # as the other group names it
        call = self.call
        op = self._op if call.takes_op else NO_OP
        signature = CallSignature(call.code, root, op, self._size_class, self._algorithm).pack()
        idle = root == PROC_NULL
        kind = signature, idle, call.exact, call.objects
        return Schedule(call.name, self._named_root, self.steps, self._temporaries, *kind)
