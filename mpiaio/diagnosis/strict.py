"""`--strict`: errors for what MPI forbids but usually gets away with.

A buffer belongs to its request until the program has seen the request complete, however early
the transfer ended. So the checks give the same verdict in every run.
"""

import threading
from collections.abc import Collection
from functools import partial
from typing import Any

from mpiaio import errors
from mpiaio._binding import (
    BufferDescriptor,
    Context,
    Operation,
    Request,
    RequestState,
    message_hooks,
)
from mpiaio.constants import PROC_NULL, ROOT
from mpiaio.diagnosis.extents import Extent, ExtentIndex, checksum
from mpiaio.diagnosis.last_sends import LastSends
from mpiaio.profiling import wrappers
from mpiaio.profiling.buffers import desc_among
from mpiaio.profiling.message_hooks import MessageHook
from mpiaio.profiling.wrappers import Call, Implementation
from mpiaio.runtime import process

MOST_PROBLEMS = 20
_COMPLETING = ("flush", "unlock")  # these free the buffers of a window's requests too


class _RequestRecord:
    """What one call has begun: a request, with the buffers that it reads and writes."""

    def __init__(self, call: Call) -> None:
        self.origin = f"the {call.name} at {call.site}"
        self.window = call.args[0] if call.owner == "Win" else None
        self.state: RequestState | None = None
        self.operation: Operation[Any] | None = None
        self.sends: list[Operation[Any]] = []
        self.sources: list[tuple[BufferDescriptor, int]] = []  # each with its checksum
        self.targets: list[Extent] = []

    @property
    def has_ended(self) -> bool:
        """Whether the program knows that it is complete, or has given it up."""
        state, operation = self.state, self.operation
        if state is None or operation is None:
            return False
        if not state.active or state.withdrawn or state.operation is not operation:
            return True
        return operation.done and state.callbacks is not None  # it is awaited as a future

    def modification(self) -> errors.MPIError | None:
        if all(checksum(desc) == before for desc, before in self.sources):
            return None
        self.sources = []
        detail = f"the send buffer of {self.origin} was modified while the request was in flight"
        return errors.MPIError(errors.ERR_BUFFER, f"strict: {detail}")

    def fail_if_modified(self) -> None:
        """Fail a complete request if its send buffer was modified.

        A request that is used as a future ends in no call that could raise, so the error must be
        the operation's own.
        """
        state, operation = self.state, self.operation
        if state is None or operation is None or not operation.done or operation.error is not None:
            return
        if (error := self.modification()) is not None:
            self.operation = Operation()  # a new one: sends that complete at once share theirs
            self.operation.fail(error)
            state.begin(self.operation)


class Strict(MessageHook):
    """A wrapper and a message hook, which keeps a record of each request until it has ended."""

    synchronous = True

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._forget()
        message_hooks.append(self)
        wrappers.install(self, pausable=False)
        wrappers.future_hooks.update(done=self._done, exception=self._exception)
        process.on_world(self._forget)  # a forked child has none of its parent's requests
        process.on_finalize(self._finalize)

    def _forget(self) -> None:
        self._open_calls: dict[Call, list[_RequestRecord]] = {}
        self._records: dict[RequestState, _RequestRecord] = {}
        self._targets: ExtentIndex[_RequestRecord] = ExtentIndex()
        self._scan_at = 64
        self._sends = LastSends()

    def __call__(self, call: Call) -> Any:
        if call.owner == "Request":
            return self._complete_call(call)
        begun = self._open_calls[call] = []
        try:
            self._note_arguments(call)
            result = call.proceed()
            self._attach_requests(call, call.started(result), begun)
            if call.owner == "Win" and call.name.lower().lstrip("i").startswith(_COMPLETING):
                self._release_accesses(call.args[0])
            return result
        except errors.MPIError as error:
            sends = [send for record in begun for send in record.sends]
            raise self._sends.explain(error, sends) from error.__cause__
        finally:
            for record in self._open_calls.pop(call, ()):
                if record.state is None:
                    self._release(record)

    def _note_arguments(self, call: Call) -> None:
        """Record the buffers of a nonblocking collective, RMA or file call.

        Message hooks do not see those. A buffer that this rank might ignore is left out.
        """
        name = call.name
        if not name.startswith(("I", "R")) or "recv" in name.lower() or "send" in name:
            return
        read = written = ""
        if call.arguments.get("root") in (ROOT, PROC_NULL):  # some of its buffers are ignored
            return
        if name == "Ibcast":
            if not call.args[0].is_inter:
                is_root = call.arguments.get("root") == call.args[0].rank
                read, written = ("buf", "") if is_root else ("", "buf")
        elif name.startswith("Iwrite") or name in ("Rput", "Raccumulate"):
            read = "buf" if call.owner == "File" else "origin"
        elif name.startswith("Iread") or name == "Rget":
            written = "buf" if call.owner == "File" else "origin"
        elif name.startswith("I") and call.owner.lower().endswith("comm"):
            read = "" if name.startswith("Iscatter") else "sendbuf"
            written = "" if name in ("Igather", "Igatherv", "Ireduce", "Iexscan") else "recvbuf"
        source, target = desc_among(call, read), desc_among(call, written)
        if source is not None or target is not None:
            record = self._record_of(call)
            if source is not None:
                record.sources.append((source, checksum(source)))
            if target is not None:
                self._claim(record, target)

    def _record_of(self, call: Call) -> _RequestRecord:
        """The record for a call's next buffer. `Startall` needs a new one for each message."""
        begun = self._open_calls.get(call, [])
        if not begun or call.name == "Startall":
            begun.append(_RequestRecord(call))
        return begun[-1]

    def sent(
        self, context: Context, desc: BufferDescriptor, dest: int, tag: int, send: Operation[Any]
    ) -> None:
        if call := wrappers.current_call():
            record = self._record_of(call)
            record.operation = send
            record.sends.append(send)
            self._sends.add(send, context, dest, tag, record.origin)
            if call.name.startswith(("I", "Start")):  # an object's snapshot cannot change
                record.sources.append((desc, checksum(desc)))

    def receiving(self, desc: BufferDescriptor) -> None:
        if call := wrappers.current_call():
            self._claim(self._record_of(call), desc)

    def posted(self, context: Context, receive: Operation[Any]) -> None:
        if (call := wrappers.current_call()) and (begun := self._open_calls.get(call)):
            begun[-1].operation = receive

    def _claim(self, record: _RequestRecord, desc: BufferDescriptor) -> None:
        if not desc.nbytes:
            return
        extent = Extent(desc)
        with self._lock:
            for held, holder in self._targets.near(extent):
                if holder.has_ended:
                    self._release(holder)
                elif held.overlaps(extent):
                    detail = f"the buffer of {record.origin} overlaps that of {holder.origin}"
                    detail = f"strict: overlapping receives: {detail}, which is still in flight"
                    raise errors.MPIError(errors.ERR_BUFFER, detail)
            self._targets.add(extent, record)
            record.targets.append(extent)

    def _attach_requests(
        self, call: Call, requests: list[Request[Any]], begun: list[_RequestRecord]
    ) -> None:
        by_operation = {record.operation: record for record in begun}
        for request in requests:
            state = request._state
            if call.name == "Startall":
                record = by_operation.get(state.operation) or _RequestRecord(call)
            else:
                record = begun[0] if begun else _RequestRecord(call)
            record.state, record.operation = state, state.operation
            with self._lock:
                if earlier := self._records.get(state):
                    self._release(earlier)
                self._records[state] = record
                if len(self._records) >= self._scan_at:
                    self._release_ended()
            if record.operation is not None and not record.operation.done:
                record.operation.notify(partial(self._on_completion, record))

    def _on_completion(self, record: _RequestRecord, operation: Operation[Any]) -> None:
        """Store a violation as the operation's error, so that an awaiting task gets it too."""
        if operation.error is None:
            operation.error = record.modification()
        elif isinstance(operation.error, errors.MPIError):
            operation.error = self._sends.explain(operation.error, record.sends)
        if record.has_ended:
            self._release(record)

    def _complete_call(self, call: Call) -> Any:
        """Run a wait, a test or an await, and check the send buffers of the requests it ends."""
        given = (
            call.args[0] if isinstance(call.args[0], Request) else call.arguments.get("requests")
        )
        requests = given if isinstance(given, Collection) else [given]
        found = (self._records.get(each._state) for each in requests if isinstance(each, Request))
        records = [record for record in found if record is not None and not record.has_ended]
        if call.name == "await":
            for record in records:
                record.fail_if_modified()
                call.on_completion(partial(self._awaited, record))
            return call.proceed()
        result = call.proceed()
        only_looks = call.name.lower().startswith("get_status")
        faults = []
        for record in records:
            if record.operation and record.operation.done and (record.has_ended or only_looks):
                faults.append(record.modification())
                self._release(record, keep_request=only_looks)
        if fault := next((fault for fault in faults if fault is not None), None):
            raise fault
        return result

    def _done(self, real: Implementation, request: Request[Any]) -> bool:
        """A true `request.done()` tells the program that the buffers are free, as `Test` does."""
        is_done: bool = real(request)
        record = self._records.get(request._state) if is_done else None
        if record and not record.has_ended and not request._state.pending:
            record.fail_if_modified()
            self._release(record, keep_request=True)
        return is_done

    def _exception(self, real: Implementation, request: Request[Any]) -> BaseException | None:
        """From Python 3.12 on, `gather` may end a complete request by `exception()` alone."""
        record = self._records.get(request._state)
        if record and not record.has_ended:
            record.fail_if_modified()
        error: BaseException | None = real(request)
        if record:
            self._release(record)
        return error

    def _release_accesses(self, window: object) -> None:
        for record in list(self._records.values()):
            if record.window == window:
                self._release(record, keep_request=True)

    def _awaited(self, record: _RequestRecord, call: Call) -> None:
        if record.has_ended:
            self._release(record)

    def _release(self, record: _RequestRecord, keep_request: bool = False) -> None:
        with self._lock:
            record.sources = []
            while record.targets:
                self._targets.remove(record.targets.pop())
            state = record.state
            if state is not None and not keep_request and self._records.get(state) is record:
                del self._records[state]

    def _release_ended(self) -> None:
        """Drop the records of requests that ended unseen. It runs when their number doubles."""
        for record in list(self._records.values()):
            if record.has_ended:
                self._release(record)
        self._scan_at = 2 * len(self._records) + 64

    def _finalize(self) -> None:
        if process.has_failed():
            return
        self._release_ended()
        unfinished = list(self._records.values())
        problems = []
        for record in unfinished:
            problems.append(f"unfinished request: {record.origin} was never waited for")
            problems += filter(None, map(self._sends.take_unreceived, record.sends))
        if not problems:
            problems = self._sends.never_received()
        if problems:
            if len(problems) > MOST_PROBLEMS:
                problems[MOST_PROBLEMS:] = [f"and {len(problems) - MOST_PROBLEMS} more"]
            heading = f"strict: rank {process.job().rank} finalizes with"
            raise errors.MPIError(errors.ERR_PENDING, "\n  ".join([heading, *problems]))
