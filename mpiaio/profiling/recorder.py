"""The wrapper behind `--trace` and `--profile`. It hands on what it has seen, a batch at a time."""

import functools
import json
import os
import threading
import time
from collections import defaultdict, deque
from typing import Any

from mpiaio._binding import BufferDescriptor, Context, Operation, hooks, message_hooks
from mpiaio.diagnosis.sites import Site
from mpiaio.engine import control_thread
from mpiaio.profiling import wrappers
from mpiaio.profiling.buffers import payload_size
from mpiaio.profiling.events import ARRIVALS, Events, MessageNumbers
from mpiaio.profiling.message_hooks import MessageHook
from mpiaio.profiling.sinks import TraceSink
from mpiaio.profiling.wrappers import Call
from mpiaio.runtime import process

FLUSH_SECONDS = 0.05  # a rank that is killed loses no more than this
BATCH = 1000
LARGEST_BATCH = 10 * BATCH  # one call can make any number of events, but a message has a limit
# The classes whose calls move data that no message hook sees: see buffers.py.
_DATA_CLASSES = ("Comm", "Intracomm", "Topocomm", "Win", "File")
# The profile lists these classes' calls without the class's name.
_PLAIN_NAMES = ("", "Request", "Prequest", "Comm", "Intracomm", "Intercomm", "Topocomm")


class _Span:
    """A call that has not returned."""

    __slots__ = ("details", "label", "nbytes", "start", "track")

    def __init__(self, call: Call, track: int) -> None:
        self.label = call.name if call.owner in _PLAIN_NAMES else f"{call.owner}.{call.name}"
        self.track = track
        self.details: dict[str, int] = {}
        self.nbytes = 0
        self.start = time.monotonic()


@functools.lru_cache(4096)
def _site_field(site: Site) -> str:
    return f'"line":{json.dumps(str(site))}'


def _is_point_to_point(name: str) -> bool:
    return "send" in name.lower() or "recv" in name.lower()


class Recorder(MessageHook):
    """A wrapper and a message hook, which turns calls and messages into events and totals.

    It counts messages even while `Pcontrol` has paused it. A message's id comes from that count
    at both of its ends, so a rank that skipped some would pair later ones wrongly.
    """

    def __init__(self) -> None:
        self._sink: TraceSink | None = None
        self._events: Events | None = None
        self._numbers = MessageNumbers()
        self._lock = threading.RLock()
        self._open: dict[Call, _Span] = {}
        self._totals: dict[str, list[float]] = defaultdict(lambda: [0, 0.0, 0])
        self._begun = 0.0  # when recording began
        self._entered = 0.0  # when the number of open calls last rose from zero
        self._inside = 0.0  # the seconds before that with any call open
        self._changed = True
        message_hooks.append(self)
        wrappers.install(self, pausable=False)

    def begin(self, sink: TraceSink) -> None:
        self._begun = time.monotonic()
        if sink.wants_events:
            self._events = Events(self._begun - (time.time() - sink.origin))
        self._sink = sink
        process.on_finalize(self._close)
        os.register_at_fork(after_in_child=self._forget)
        self._tick()

    def __call__(self, call: Call) -> Any:
        if self._sink is None or hooks.paused:
            return call.proceed()
        if call.name == "await":
            self._enter(call)
            call.on_completion(self._leave)
            return call.proceed()
        span = self._enter(call)
        if call.name in ("Abort", "Pcontrol"):
            self._flush()
        try:
            result = call.proceed()
        except BaseException:
            self._leave(call)
            raise
        end = time.monotonic()
        if call.owner in _DATA_CLASSES and not _is_point_to_point(call.name):
            self._count_bytes(span, payload_size(call, result))
        self._leave(call, end)
        if (events := self._events) and any(r._state.pending for r in call.started(result)):
            call.on_completion(
                lambda _: events.request(call.name, span.track, span.start, time.monotonic())
            )
        return result

    def _enter(self, call: Call) -> _Span:
        with self._lock:
            track = 0
            if events := self._events:
                track = events.take_await_track() if call.name == "await" else events.thread_track()
            span = _Span(call, track)
            if not self._open:
                self._entered = span.start
            self._open[call] = span
            self._changed = True
            return span

    def _leave(self, call: Call, end: float | None = None) -> None:
        with self._lock:
            self._end(call, end or time.monotonic())
        self._flush_full_batches()

    def _flush_full_batches(self) -> None:
        while (sink := self._sink) and self._events and len(self._events.lines) >= BATCH:
            sink.wait_for_room()
            self._flush()

    def _end(self, call: Call, end: float) -> None:
        if (span := self._open.pop(call, None)) is None:
            return
        totals = self._totals[span.label]
        totals[0] += 1
        totals[1] += end - span.start
        if not self._open:
            self._inside += max(end - self._entered, 0)
        self._changed = True
        if events := self._events:
            known = span.details.copy()  # the thread that completes a receive adds to them
            details = "".join(f',"{key}":{value}' for key, value in known.items())
            details = f'{_site_field(call.site)},"bytes":{span.nbytes}{details}'
            events.slice(call.name, call.owner or "MPI", span.track, span.start, end, details)
            if call.name == "await":
                events.return_await_track(span.track)

    def _count_bytes(self, span: _Span, nbytes: int) -> None:
        if nbytes:
            with self._lock:
                span.nbytes += nbytes
                self._totals[span.label][2] += nbytes

    def _current_span(self) -> _Span | None:
        call = wrappers.current_call()
        return None if call is None else self._open.get(call)

    def sent(
        self, context: Context, desc: BufferDescriptor, dest: int, tag: int, send: Operation[Any]
    ) -> None:
        if span := self._current_span():
            span.details.update(dest=dest, tag=tag)
            self._count_bytes(span, desc.nbytes)
        if events := self._events:
            own, peer = process.own_peer(), context.peers[dest]
            with self._lock:
                id = self._numbers.next_id(context.id, own, peer, tag, sending=True)
            if span:
                events.arrow(True, id, span.track, span.start + 1e-8, desc.nbytes)

    def posted(self, context: Context, receive: Operation[Any]) -> None:
        receive.notify(functools.partial(self._received, context, self._current_span()))

    def _received(self, context: Context, poster: _Span | None, receive: Operation[Any]) -> None:
        if receive.cancelled or receive.source < 0:
            return
        source, tag, nbytes = receive.source, receive.tag, receive.nbytes
        if poster:
            poster.details["source"] = source
            poster.details.setdefault("tag", tag)
            self._count_bytes(poster, nbytes)
        if not (events := self._events):
            return
        with self._lock:
            own, peer = process.own_peer(), context.peers[source]
            id = self._numbers.next_id(context.id, peer, own, tag, sending=False)
            now = time.monotonic()
            if span := self._current_span():
                events.arrow(False, id, span.track, now, nbytes)
            elif poster:
                details = f'"source":{source},"tag":{tag},"bytes":{nbytes}'
                events.slice("arrival", "message", ARRIVALS, now, now + 2e-7, details)
                events.arrow(False, id, ARRIVALS, now + 1e-7, nbytes)
            self._changed = True

    def _tick(self) -> None:
        if self._sink is not None:
            if self._changed and self._sink.has_room():
                self._flush()
            control_thread.call_later(FLUSH_SECONDS, self._tick, routine=True)

    def _flush(self, last: bool = False) -> None:
        with self._lock:
            if self._sink is None:
                return
            now, events = time.monotonic(), self._events
            totals, self._totals = self._totals, defaultdict(lambda: [0, 0.0, 0])
            waiting = events.lines if events else deque()
            lines = [waiting.popleft() for _ in range(min(len(waiting), LARGEST_BATCH))]
            self._changed = bool(waiting)
            unfinished = [
                {
                    "name": call.name,
                    "label": span.label,
                    "cat": call.owner or "MPI",
                    "tid": span.track,
                    "ts": events.microseconds(span.start) if events else 0,
                    "seconds": now - span.start,
                    "line": str(call.site),
                }
                for call, span in list(self._open.items())[:BATCH]
            ]
            batch = {
                "events": lines,
                "unfinished": unfinished,
                "totals": dict(totals),
                "elapsed": now - self._begun,
                "inside": self._inside + (now - self._entered if self._open else 0),
                "last": last,
            }
            self._sink.write(batch)

    def _close(self) -> None:
        self._flush_full_batches()
        with self._lock:
            if (finalize := wrappers.current_call()) is not None:
                self._end(finalize, time.monotonic())
            self._flush(last=True)
            self._sink = None

    def _forget(self) -> None:
        self._sink = self._events = None
        self._lock, self._open = threading.RLock(), {}
