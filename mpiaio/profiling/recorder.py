"""The wrapper behind `--trace` and `--profile`. It hands on what it has seen, a batch at a time."""

import functools
import itertools
import json
import os
import threading
import time
from collections import Counter, deque
from typing import Any

from mpiaio._binding import BufferDescriptor, Context, Operation, hooks, message_hooks
from mpiaio.diagnosis.sites import Site
from mpiaio.engine import control_thread
from mpiaio.profiling import wrappers
from mpiaio.profiling.buffers import payload_size
from mpiaio.profiling.events import Events, MessageNumbers
from mpiaio.profiling.message_hooks import MessageHook
from mpiaio.profiling.shares import TimeShares
from mpiaio.profiling.sinks import TraceSink
from mpiaio.profiling.tracks import ARRIVALS, Track, Tracks
from mpiaio.profiling.wrappers import Call
from mpiaio.runtime import process

FLUSH_SECONDS = 0.05  # a rank that is killed loses no more than this
BATCH = 1000
LARGEST_BATCH = 10 * BATCH  # one call can make any number of events, but a message has a limit
# The classes whose calls move data that no message hook sees: see buffers.py.
_DATA_CLASSES = ("Comm", "Intracomm", "Topocomm", "Win", "File")
# The profile lists these classes' calls without the class's name.
_PLAIN_NAMES = ("", "Request", "Prequest", "Comm", "Intracomm", "Intercomm", "Topocomm")
_NO_TRACK = Track(0, "", False)  # for a profile without a trace


class _Span:
    """A call that has not returned, or an await. That is charged to the call that it waits for."""

    __slots__ = (
        "details",
        "is_await",
        "label",
        "name",
        "nbytes",
        "start",
        "task",
        "thread",
        "track",
    )

    def __init__(self, call: Call, track: Track, task: str | None) -> None:
        charged = call.awaited or call
        is_plain = charged.owner in _PLAIN_NAMES
        self.label = charged.name if is_plain else f"{charged.owner}.{charged.name}"  # its row
        self.name = f"await {self.label}" if call.awaited else call.name  # its slice
        self.is_await = call.name == "await"
        self.thread, self.track, self.task = threading.get_ident(), track, task
        self.details: dict[str, int] = {}
        self.nbytes = 0
        self.start = time.monotonic()


@functools.lru_cache(4096)
def _quoted(site: Site) -> str:
    return json.dumps(str(site))


def _places(call: Call, span: _Span) -> str:
    """The fields of a slice that say where it comes from."""
    fields = f'"line":{_quoted(call.site)}'
    if call.awaited:
        fields += f',"request":{_quoted(call.awaited.site)}'
    return fields if span.task is None else f'{fields},"task":{json.dumps(span.task)}'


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
        self._tracks: Tracks | None = None
        self._numbers = MessageNumbers()
        self._lock = threading.RLock()
        self._open: dict[Call, _Span] = {}
        self._counts: Counter[str] = Counter()  # these two by label, since the last batch
        self._bytes: Counter[str] = Counter()
        self._shares = TimeShares()
        self._begun = 0.0  # when recording began
        self._changed = True
        message_hooks.append(self)
        wrappers.install(self, pausable=False)

    def begin(self, sink: TraceSink) -> None:
        self._begun = time.monotonic()
        if sink.wants_events:
            self._events = Events(self._begun - (time.time() - sink.origin))
            self._tracks = Tracks(self._events.name_track)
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
                lambda _: events.request(call.name, span.track.number, span.start, time.monotonic())
            )
        return result

    def _enter(self, call: Call) -> _Span:
        with self._lock:
            span = _Span(call, *(self._tracks.current() if self._tracks else (_NO_TRACK, None)))
            if call.awaited is None:  # awaiting a request is no further call of its operation
                self._counts[span.label] += 1
            self._shares.enter(span.thread, span.label, span.is_await, span.start)
            if self._tracks and not span.is_await:
                span.track.call_starts.append(span.start)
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
        self._shares.leave(span.thread, span.label, span.is_await, end)
        self._changed = True
        if events := self._events:
            start, track = span.start, span.track
            if span.is_await:
                start, end = track.place_await(start, end)
            else:
                track.call_starts.remove(start)
            known = span.details.copy()  # the thread that completes a receive adds to them
            details = "".join(f',"{key}":{value}' for key, value in known.items())
            details = f'{_places(call, span)},"bytes":{span.nbytes}{details}'
            events.slice(span.name, call.owner or "MPI", track.number, start, end, details)

    def _count_bytes(self, span: _Span, nbytes: int) -> None:
        if nbytes:
            with self._lock:
                span.nbytes += nbytes
                self._bytes[span.label] += nbytes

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
                events.arrow(True, id, span.track.number, span.start + 1e-8, desc.nbytes)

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
            span = self._current_span()
            if span and not span.is_await:  # whose slice may yet begin later than now
                events.arrow(False, id, span.track.number, now, nbytes)
            elif span or poster:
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
            seconds = self._shares.take(now)
            counts, nbytes = self._counts, self._bytes
            self._counts, self._bytes = Counter(), Counter()
            labels = {*counts, *seconds, *nbytes}
            waiting = events.lines if events else deque()
            lines = [waiting.popleft() for _ in range(min(len(waiting), LARGEST_BATCH))]
            self._changed = bool(waiting)
            batch = {
                "events": lines,
                "unfinished": self._unfinished(events, now) if events else [],
                "totals": {
                    each: [counts[each], seconds.get(each, 0), nbytes[each]] for each in labels
                },
                "fractions": self._shares.fractions(),
                "elapsed": now - self._begun,
                "inside": self._shares.inside,
                "last": last,
            }
            self._sink.write(batch)

    def _unfinished(self, events: Events, now: float) -> list[dict[str, object]]:
        """The slices that the trace is to get if this batch is the rank's last."""
        slices: list[dict[str, object]] = []
        awaiting: set[Track] = set()
        for call, span in itertools.islice(self._open.copy().items(), BATCH):
            start = max(span.start, span.track.awaited_until) if span.is_await else span.start
            slices.append(
                {
                    "name": span.name,
                    "cat": call.owner or "MPI",
                    "tid": span.track.number,
                    "ts": events.microseconds(start),
                    "now": events.microseconds(now),
                    "places": _places(call, span),
                    # All end together, so the first await on a track takes all the time.
                    "is_empty": span.is_await and span.track in awaiting,
                }
            )
            if span.is_await:
                awaiting.add(span.track)
        return slices

    def _close(self) -> None:
        self._flush_full_batches()
        with self._lock:
            if (finalize := wrappers.current_call()) is not None:
                self._end(finalize, time.monotonic())
            self._flush(last=True)
            self._sink = None

    def _forget(self) -> None:
        self._sink = self._events = self._tracks = None
        self._lock, self._open = threading.RLock(), {}
