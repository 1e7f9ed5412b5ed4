"""Trace sinks: a rank's events go to `mpiaio-launch`, or else to a file of the rank's own."""

import os
import sys
import threading
import time
from abc import ABC, abstractmethod

from mpiaio.engine import control_thread
from mpiaio.runtime.bootstrap.job import Job
from mpiaiod import places
from mpiaiod.recording import Recording
from mpiaiod.wire import Message

UNWRITTEN_BATCHES = 4  # how far the launcher may lag before the program is held back


class TraceSink(ABC):
    origin: float  # the wall-clock time at which the trace begins
    wants_events: bool

    @abstractmethod
    def write(self, batch: Message) -> None: ...

    def has_room(self) -> bool:
        return True

    def wait_for_room(self) -> None:
        """Hold the program back while the writer lags, so that no queue grows without end."""
        if not threading.current_thread().name.startswith(control_thread.THREAD_PREFIX):
            while not self.has_room():
                time.sleep(0.002)


class LauncherSink(TraceSink):
    def __init__(self, job: Job, request: str) -> None:
        origin, _, kind = request.partition(" ")
        self.origin, self.wants_events = float(origin), kind == "trace"
        self._link = job.daemon()
        self._sent = self._written = 0

    def write(self, batch: Message) -> None:
        self._sent += 1
        self._link.ask("recorded", self._note_written, batch=batch)

    def _note_written(self, answer: Message) -> None:
        self._written += 1

    def has_room(self) -> bool:
        return self._sent - self._written < UNWRITTEN_BATCHES


class FileSink(TraceSink):
    def __init__(self, job: Job, path: str | None, profile: bool) -> None:
        if path and job.size > 1:
            stem, extension = os.path.splitext(path)
            path = f"{stem}.{job.rank}{extension}"
        self._rank = job.rank
        self._recording = Recording(path, profile, self._say)
        self.origin, self.wants_events = self._recording.origin, bool(path)

    def write(self, batch: Message) -> None:
        self._recording.add(self._rank, f"rank {self._rank} on {places.host_name()}", batch)
        if batch["last"]:
            self._recording.close()

    @staticmethod
    def _say(text: str) -> None:
        sys.stderr.write(f"mpiaio: {text}\n")
