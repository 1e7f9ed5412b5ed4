"""`--strict`: errors for what MPI forbids but usually gets away with.

A buffer belongs to its request until the program has seen the request complete, however early
the transfer ended. So the checks give the same verdict in every run.
"""

import threading
from collections.abc import Collection
from functools import partial
from typing import Any

from mpiaio import errors
from mpiaio.constants import PROC_NULL, ROOT
from mpiaio.datatypes.region import Region
from mpiaio.diagnosis.footprints import Footprint, Footprints, checksum
from mpiaio.diagnosis.last_sends import LastSends
from mpiaio.engine.channel import Channel
from mpiaio.engine.operation import Operation
from mpiaio.objects import interception
from mpiaio.profiling import taps, wrappers
from mpiaio.profiling.buffers import region_among
from mpiaio.profiling.wrappers import Call
from mpiaio.requests.request import Request
from mpiaio.requests.ticket import Ticket
from mpiaio.runtime import process

MOST_PROBLEMS = 20
_COMPLETING = ("flush", "unlock")  # these free the buffers of a window's requests too


class _Flight:
    """What one call has begun: a request, with the buffers that it reads and writes."""

    def __init__(self, call: Call) -> None:
        self.origin = f"the {call.name} at {call.site}"
        self.window = call.args[0] if call.owner == "Win" else None
        self.ticket: Ticket | None = None
        self.operation: Operation[Any] | None = None
        self.sends: list[Operation[Any]] = []
        self.sources: list[tuple[Region, int]] = []  # each with its checksum
        self.targets: list[Footprint] = []

    @property
    def is_over(self) -> bool:
        """Whether the program knows that it is complete, or has given it up."""
        ticket, operation = self.ticket, self.operation
        if ticket is None or operation is None:
            return False
        if not ticket.active or ticket.retracted or ticket.operation is not operation:
            return True
        return operation.done and ticket.waiters is not None  # as a future

    def modification(self) -> errors.MPIError | None:
        if all(checksum(region) == before for region, before in self.sources):
            return None
        self.sources = []
        detail = f"the send buffer of {self.origin} was modified while the request was in flight"
        return errors.MPIError(errors.ERR_BUFFER, f"strict: {detail}")

    def fail_if_modified(self) -> None:
        """For a complete request that is used as a future, whose error is read later."""
        ticket, operation = self.ticket, self.operation
        if ticket is None or operation is None or not operation.done or operation.error is not None:
            return
        if (error := self.modification()) is not None:
            self.operation = Operation()  # all requests that complete at their call share one
            self.operation.fail(error)
            ticket.begin(self.operation)


class Strict(taps.Tap):
    synchronous = True

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._forget()
        taps.add(self)
        wrappers.install(self, pausable=False)
        interception.install(self._cover_future)
        process.on_world(self._forget)  # a forked child has none of its parent's requests
        process.on_finalize(self._finalize)

    def _forget(self) -> None:
        self._beginning: dict[Call, list[_Flight]] = {}
        self._flights: dict[Ticket, _Flight] = {}
        self._targets: Footprints[_Flight] = Footprints()
        self._sweep_at = 64
        self._sends = LastSends()

    def __call__(self, call: Call) -> Any:
        if call.owner == "Request":
            return self._ending(call)
        begun = self._beginning[call] = []
        try:
            self._note_arguments(call)
            result = call.proceed()
            self._adopt(call, call.started(result), begun)
            if call.owner == "Win" and call.name.lower().lstrip("i").startswith(_COMPLETING):
                self._release_accesses(call.args[0])
            return result
        except errors.MPIError as error:
            raise self._sends.explain(
                error, [s for f in begun for s in f.sends]
            ) from error.__cause__
        finally:
            for flight in self._beginning.pop(call, ()):
                if flight.ticket is None:
                    self._release(flight)

    def _note_arguments(self, call: Call) -> None:
        """The buffers of nonblocking calls that no tap sees, where this rank surely uses them."""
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
        source, target = region_among(call, read), region_among(call, written)
        if source is not None or target is not None:
            flight = self._flight_of(call)
            if source is not None:
                flight.sources.append((source, checksum(source)))
            if target is not None:
                self._claim(flight, target)

    def _flight_of(self, call: Call) -> _Flight:
        """Each message of a Startall has a request of its own."""
        begun = self._beginning.get(call, [])
        if not begun or call.name == "Startall":
            begun.append(_Flight(call))
        return begun[-1]

    def sent(
        self, channel: Channel, region: Region, dest: int, tag: int, send: Operation[Any]
    ) -> None:
        if call := wrappers.current_call():
            flight = self._flight_of(call)
            flight.operation = send
            flight.sends.append(send)
            self._sends.add(send, channel, dest, tag, flight.origin)
            if call.name.startswith(("I", "Start")):  # an object's snapshot cannot change
                flight.sources.append((region, checksum(region)))

    def receiving(self, region: Region) -> None:
        if call := wrappers.current_call():
            self._claim(self._flight_of(call), region)

    def posted(self, channel: Channel, receive: Operation[Any]) -> None:
        if (call := wrappers.current_call()) and (begun := self._beginning.get(call)):
            begun[-1].operation = receive

    def _claim(self, flight: _Flight, region: Region) -> None:
        if not region.nbytes:
            return
        footprint = Footprint(region)
        with self._lock:
            for held, holder in self._targets.near(footprint):
                if holder.is_over:
                    self._release(holder)
                elif held.overlaps(footprint):
                    detail = f"the buffer of {flight.origin} overlaps that of {holder.origin}"
                    detail = f"strict: overlapping receives: {detail}, which is still in flight"
                    raise errors.MPIError(errors.ERR_BUFFER, detail)
            self._targets.add(footprint, flight)
            flight.targets.append(footprint)

    def _adopt(self, call: Call, requests: list[Request[Any]], begun: list[_Flight]) -> None:
        by_operation = {flight.operation: flight for flight in begun}
        for request in requests:
            ticket = request._state
            if call.name == "Startall":
                flight = by_operation.get(ticket.operation) or _Flight(call)
            else:
                flight = begun[0] if begun else _Flight(call)
            flight.ticket, flight.operation = ticket, ticket.operation
            with self._lock:
                if earlier := self._flights.get(ticket):
                    self._release(earlier)
                self._flights[ticket] = flight
                if len(self._flights) >= self._sweep_at:
                    self._sweep()
            if flight.operation is not None and not flight.operation.done:
                flight.operation.notify(partial(self._landed, flight))

    def _landed(self, flight: _Flight, operation: Operation[Any]) -> None:
        """Those who await it as a future make no call that could raise: they read its error."""
        if operation.error is None:
            operation.error = flight.modification()
        elif isinstance(operation.error, errors.MPIError):
            operation.error = self._sends.explain(operation.error, flight.sends)
        if flight.is_over:
            self._release(flight)

    def _ending(self, call: Call) -> Any:
        given = (
            call.args[0] if isinstance(call.args[0], Request) else call.arguments.get("requests")
        )
        requests = given if isinstance(given, Collection) else [given]
        found = (self._flights.get(each._state) for each in requests if isinstance(each, Request))
        flights = [flight for flight in found if flight is not None and not flight.is_over]
        if call.name == "await":
            for flight in flights:
                flight.fail_if_modified()
                call.on_completion(partial(self._awaited, flight))
            return call.proceed()
        result = call.proceed()
        only_looks = call.name.lower().startswith("get_status")
        faults = []
        for flight in flights:
            if flight.operation and flight.operation.done and (flight.is_over or only_looks):
                faults.append(flight.modification())
                self._release(flight, keep_request=only_looks)
        if fault := next((fault for fault in faults if fault is not None), None):
            raise fault
        return result

    def _cover_future(self, name: str, real: interception.Call) -> interception.Call:
        """A future's methods are no MPI calls, but `done` too shows that a buffer is free.

        From Python 3.12 on, `gather` may wait for a complete request by `exception` alone.
        """

        def done(request: Request[Any]) -> bool:
            is_done: bool = real(request)
            flight = self._flights.get(request._state) if is_done else None
            if flight and not flight.is_over and not request._state.pending:
                flight.fail_if_modified()
                self._release(flight, keep_request=True)
            return is_done

        def exception(request: Request[Any]) -> BaseException | None:
            flight = self._flights.get(request._state)
            if flight and not flight.is_over:
                flight.fail_if_modified()
            error: BaseException | None = real(request)
            if flight:
                self._release(flight)
            return error

        covers: dict[str, interception.Call] = {
            "Request.done": done,
            "Request.exception": exception,
        }
        return covers.get(name, real)

    def _release_accesses(self, window: object) -> None:
        for flight in list(self._flights.values()):
            if flight.window == window:
                self._release(flight, keep_request=True)

    def _awaited(self, flight: _Flight, call: Call) -> None:
        if flight.is_over:
            self._release(flight)

    def _release(self, flight: _Flight, keep_request: bool = False) -> None:
        with self._lock:
            flight.sources = []
            while flight.targets:
                self._targets.remove(flight.targets.pop())
            ticket = flight.ticket
            if ticket is not None and not keep_request and self._flights.get(ticket) is flight:
                del self._flights[ticket]

    def _sweep(self) -> None:
        for flight in list(self._flights.values()):
            if flight.is_over:
                self._release(flight)
        self._sweep_at = 2 * len(self._flights) + 64

    def _finalize(self) -> None:
        if process.has_failed():
            return
        self._sweep()
        unfinished = list(self._flights.values())
        problems = []
        for flight in unfinished:
            problems.append(f"unfinished request: {flight.origin} was never waited for")
            problems += filter(None, map(self._sends.take_unmatched, flight.sends))
        if not problems:
            problems = self._sends.never_received()
        if problems:
            if len(problems) > MOST_PROBLEMS:
                problems[MOST_PROBLEMS:] = [f"and {len(problems) - MOST_PROBLEMS} more"]
            heading = f"strict: rank {process.job().rank} finalizes with"
            raise errors.MPIError(errors.ERR_PENDING, "\n  ".join([heading, *problems]))
