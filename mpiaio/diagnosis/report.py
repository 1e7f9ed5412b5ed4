"""What a rank says of itself for `mpiaio inspect`, a timeout or a deadlock: see mpiaiod.states."""

import gc
import linecache
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from types import FrameType
from typing import Any

from mpiaio._binding import (
    Context,
    Operation,
    Receive,
    RequestState,
    ScheduleRun,
    Send,
    UnexpectedMessage,
    drivers,
    has_compiled_callers,
    pending_direct_messages,
    pending_operations,
    poll,
    sleeping,
    sleeping_calls,
    unexpected_messages,
    unread_mismatch,
)
from mpiaio.collectives.signatures import CallSignature
from mpiaio.comm.comm import COMM_SELF, COMM_WORLD
from mpiaio.comm.state import CommState
from mpiaio.constants import ANY_SOURCE, ANY_TAG, PROC_NULL, ROOT
from mpiaio.diagnosis import loops, sites
from mpiaio.diagnosis.quiescence import parts_of
from mpiaio.requests import local_quiescence, tasks
from mpiaio.requests.generalized import UserOperation
from mpiaio.runtime import process
from mpiaiod.wire import Message

MOST_FRAMES = 25
MOST_ITEMS = 12  # of each kind: threads, tasks, requests, messages
MOST_NAMES = 4  # of tasks that are told together
_CONTEXTS_PER_COMM = 16
_TEST_RUNNER = ("_pytest", "pytest", "pytest_asyncio", "pytest_timeout", "pluggy", "runpy")


def _stack(frames: Iterable[FrameType]) -> list[str]:
    """The program's frames, which are given innermost first, in the form of a traceback."""
    own = [frame for frame in frames if _is_programs(frame)]
    own = [frame for frame in own if not sites.is_compiled(frame) or sites.is_compiled_entry(frame)]
    lines = [f"... {len(own) - MOST_FRAMES} outer frames"] if len(own) > MOST_FRAMES else []
    for frame in reversed(own[:MOST_FRAMES]):
        file, line = site = sites.site_of(frame).in_source()
        if type(site) is not sites.Site:
            lines.append(f"Compiled code at {site}")
            continue
        function = "" if sites.is_compiled(frame) else f", in {frame.f_code.co_name}"
        lines.append(f'File "{file}", line {line}{function}')
        if text := linecache.getline(file, line or 0).strip():
            lines.append(f"  {text[:200]}")
    return lines


def _some(facts: Iterable[str], kind: str) -> list[str]:
    """The first few, with repeats counted."""
    counts = Counter(facts)
    shown = [f"{f} ({n} times)" if n > 1 else f for f, n in list(counts.items())[:MOST_ITEMS]]
    if hidden := sum(list(counts.values())[MOST_ITEMS:]):
        shown.append(f"has {hidden} more {kind}")
    return shown


def _process(rank: int, job: str, in_world: int) -> str:
    if job != process.job().id:
        return f"rank {rank} (rank {in_world} of job {job})"
    return f"rank {rank}" if rank == in_world else f"rank {rank} (world rank {in_world})"


def _peer(context: Context, rank: int) -> str:
    return _process(rank, context.peers[rank].job, context.peers[rank].rank)


class _Report:
    def __init__(self) -> None:
        self.stack: list[str] = []
        self.facts: list[str] = []
        self._told: set[Operation[Any]] = set()
        self._loops = {loop for loop in list(drivers) if loop.is_running()}

    @cached_property
    def _comms(self) -> dict[int, CommState]:
        """The communicators by context id. `gc` finds them, so constructors need no registry."""
        states = [each for each in gc.get_referrers(CommState) if type(each) is CommState]
        states += COMM_WORLD._state, COMM_SELF._state  # which `gc.freeze` would hide
        return {state.context.id: state for state in states if hasattr(state, "context")}

    def _comm(self, context_id: int) -> str:
        state = self._comms.get(context_id - context_id % _CONTEXTS_PER_COMM)
        if state is None or not context_id:
            return "an inner or freed communicator"
        size = len(state.coll.context.peers)  # both groups of an intercommunicator
        return state.name or f"communicator {state.context.id >> 4 & 0xFFFF:04x} of {size} ranks"

    def _is_programs(self, context_id: int) -> bool:
        return bool(context_id) and context_id in self._comms

    def _operation(self, operation: Operation[Any]) -> str | None:
        self._told.add(operation)
        if isinstance(operation, ScheduleRun):
            return self._collective(operation)
        context = operation.context if isinstance(operation, Receive) else None
        if isinstance(operation, Receive) and context and self._is_programs(context.id):
            return self._transfer(False, context, operation.wanted_source, operation.wanted_tag)
        if isinstance(operation, Send) and (peer := operation.peer):
            if not self._is_programs(operation.context_id):
                return None
            who = _process(operation.dest, peer.job, peer.rank)
            return f"send to {who}, tag {operation.send_tag}, on {self._comm(operation.context_id)}"
        return "generalized request" if isinstance(operation, UserOperation) else None

    def _transfer(self, is_send: bool, context: Context, rank: int, tag: int) -> str:
        who = "ANY_SOURCE" if rank == ANY_SOURCE else _peer(context, rank)
        which = "ANY_TAG" if tag == ANY_TAG else f"tag {tag}"
        what = "send to" if is_send else "receive from"
        return f"{what} {who}, {which}, on {self._comm(context.id)}"

    def _collective(self, run: ScheduleRun[Any]) -> str | None:
        """Name a collective, with its root and operation: a hang may come from differing roots."""
        schedule, coll = run.schedule, run.coll
        # A name with a space is that of an inner collective. The call that made it says more.
        if coll is None or " " in schedule.name:
            return None
        has_no_rank = schedule.root in (ROOT, PROC_NULL)  # on an intercommunicator
        name = schedule.name if has_no_rank else CallSignature.unpack(schedule.signature)
        return f"{name} on {self._comm(coll.context.id)}"

    def _details(self, waited: Operation[Any] | None) -> list[str]:
        return list(filter(None, map(self._operation, parts_of(waited) if waited else [])))

    def _wait(self, verb: str, name: str, site: sites.Site, details: list[str]) -> str:
        details = list(dict.fromkeys(details))
        if len(details) == 1 and details[0].startswith((f"{name} on ", f"{name}(")):
            return f"{verb} {details[0]} at {site}"
        if len(details) > MOST_ITEMS:
            details[MOST_ITEMS:] = [f"{len(details) - MOST_ITEMS} more"]
        return f"{verb} {name} at {site}{': ' * bool(details)}{'; '.join(details)}"

    def add_threads(self) -> None:
        frames = local_quiescence.program_frames()
        names = {thread.ident: thread.name for thread in threading.enumerate()}
        main = threading.main_thread().ident
        for thread in sorted(frames, key=lambda ident: ident != main)[:MOST_ITEMS]:
            where = "" if thread == main else f" (thread {names.get(thread, 'without a name')})"
            if len(frames) > 1:
                self.stack.append(f"Thread {names.get(thread, 'without a name')}:")
            self.stack += _stack(sites.outwards(frames[thread]))
            call, caller = sites.current_call(frames[thread])
            site, waited = sites.site_of(caller).in_source(), sleeping.get(thread)
            details = self._details(waited)
            if (loop := loops.loop_of(thread, frames[thread])) is not None:
                self._loops.add(loop)
            if call is not None:
                name = call.f_code.co_name if caller else "the exit"
                verb = "waits in" if waited else "is in"
                self.facts.append(self._wait(verb, name, site, details) + where)
            elif waited and (compiled := sleeping_calls.get(thread)):
                self.facts.append(self._wait("waits in", compiled, site, details) + where)
            elif caller is not None and sites.is_compiled(caller):
                self.facts.append(f"is in an MPI call at {site}{where}")
            elif _is_asyncio(frames[thread]) or (loop and loops.sleeps_in_epoll(thread)):
                self.facts.append(f"runs an event loop{where}")
            elif thread == main:
                own = (f for f in sites.outwards(caller) if not _is_standard(f))
                self.facts.append(f"is outside MPI at {sites.site_of(next(own, caller))}")
        if main not in frames and has_compiled_callers():
            self.facts.append("runs compiled code")
        if len(frames) > MOST_ITEMS:
            self.facts.append(f"has {len(frames) - MOST_ITEMS} more threads")

    def add_tasks(self) -> None:
        """Tasks that are in the same lines, and wait for the same, are told together."""
        stacks: dict[tuple[str, ...], list[str]] = {}
        waits: dict[str, list[str]] = {}
        every = [task for loop in self._loops for task in sys.modules["asyncio"].all_tasks(loop)]
        for task in sorted(every, key=lambda task: _in_natural_order(task.get_name())):
            frames = [frame for frame in tasks.frames_of(task) if _is_programs(frame)][::-1]
            if not frames or task._fut_waiter is None:  # its thread's stack shows a running one
                continue
            stacks.setdefault(tuple(_stack(frames)), []).append(task.get_name())
            details = []
            for state in _awaited_requests(task):
                details += self._details(state.operation) or [state.call or "a request"]
            if details:
                wait = self._wait("waits in", "await", sites.site_of(frames[0]), details)
                waits.setdefault(wait, []).append(task.get_name())
        for stack, names in list(stacks.items())[:MOST_ITEMS]:
            self.stack += [f"{_name_tasks('Task', names)}:", *stack]
        facts = (f"{wait} ({_name_tasks('task', names)})" for wait, names in waits.items())
        self.facts += _some(facts, "awaits")

    def add_requests(self) -> None:
        pending = [each for each in pending_operations() if not isinstance(each, ScheduleRun)]
        awaited = [each for loop in self._loops for each in loops.awaited_on(loop)]
        pending += [part for each in awaited for part in parts_of(each)]
        texts = [self._operation(each) for each in pending if each not in self._told]
        texts += [
            self._transfer(is_send, self._comms[context_id].context, rank, tag)
            for is_send, context_id, rank, tag in pending_direct_messages()
            if self._is_programs(context_id)
        ]
        self.facts += _some((f"has a pending {text}" for text in texts if text), "pending requests")

    def add_messages(self) -> None:
        self.facts += _some(map(self._message, unexpected_messages()), "unmatched messages")
        if (mismatch := unread_mismatch()) is not None:
            self.facts.append(f"has found that {getattr(mismatch, 'detail', mismatch)}")

    def _message(self, message: UnexpectedMessage) -> str:
        about = f"tag {message.tag}, {message.nbytes} bytes"
        if message.signature:
            about = f"part of {CallSignature.unpack(message.signature)}"
        sender = _process(message.source, message.sender_job, message.sender_rank)
        return (
            f"has an unmatched message from {sender}, {about}, on {self._comm(message.context_id)}"
        )


def _in_natural_order(name: str) -> tuple[str, int, str]:
    stem = name.rstrip("0123456789")
    return stem, len(name), name


def _name_tasks(noun: str, names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
    return f"{noun}{'s' * (len(names) > 1)} {', '.join(names[:MOST_NAMES])}{more}"


def _is_programs(frame: FrameType) -> bool:
    is_runner = sites.package_of(frame) in _TEST_RUNNER
    return not (is_runner or sites.is_library(frame) or _is_asyncio(frame))


def _is_asyncio(frame: FrameType) -> bool:
    return sites.package_of(frame) in ("asyncio", "uvloop", "selectors")


def _is_standard(frame: FrameType) -> bool:
    return sites.package_of(frame) in sys.stdlib_module_names


def _awaited_requests(task: Any) -> Iterator[RequestState]:
    """With those of the tasks that it awaits, if they have no line of the program to show."""
    for future in tasks.awaited_by(task):
        if tasks.operation_of(future) is not None:
            yield future._state
        elif hasattr(future, "get_coro") and not any(map(_is_programs, tasks.frames_of(future))):
            yield from _awaited_requests(future)


def report() -> Message:
    """This rank's report. It is made on the control thread, while the program may run on."""
    poll()
    try:
        rank = _Report()
        rank.add_threads()
        rank.add_tasks()
        rank.add_requests()
        rank.add_messages()
    except Exception as error:  # looking at a job must never end it
        return {"stack": [], "facts": [f"has failed to describe itself: {error!r}"]}
    return {"stack": rank.stack, "facts": rank.facts}
