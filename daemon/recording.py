"""Making one trace file and one profile of the batches that ranks record."""

import contextlib
import json
import os
import stat
import time
from collections.abc import Callable

from mpiaiod.profile import Profile
from mpiaiod.wire import Message, Refusal

TRACE_FORMAT = 1  # later releases must go on reading each earlier one
_CLOSING = b"\n]}\n"


class TraceFile:
    """A Chrome trace that is whole after every write: each one overwrites the closing brackets."""

    def __init__(self, path: str, origin: float) -> None:
        self.path = path
        self._size = 0
        self._separator = ""
        about = json.dumps({"producer": "mpiaio", "format": TRACE_FORMAT, "origin": origin})
        try:
            with contextlib.suppress(FileNotFoundError):
                if not stat.S_ISREG(os.stat(path).st_mode):
                    raise Refusal(f"cannot write the trace {path}: it is not a regular file")
            self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
            self._append(f'{{"otherData":{about},"traceEvents":[')
        except OSError as error:
            raise Refusal(f"cannot write the trace {path}: {error.strerror}") from None

    def add(self, pid: int, events: list[str]) -> None:
        """Each event is the inside of a JSON object."""
        if events:
            opening = f'\n{{"pid":{pid},'
            self._append(self._separator + opening + f"}},{opening}".join(events) + "}")
            self._separator = ","

    def close(self) -> None:
        os.close(self._fd)

    def _append(self, text: str) -> None:
        data, done = memoryview(text.encode() + _CLOSING), 0
        try:
            while done < len(data):
                done += os.pwrite(self._fd, data[done:], self._size + done)
        except OSError:  # a full disk: go back to the last whole state
            os.ftruncate(self._fd, self._size + len(_CLOSING))
            os.pwrite(self._fd, _CLOSING, self._size)
            raise
        self._size += len(data) - len(_CLOSING)


def _inside(**fields: object) -> str:
    return json.dumps(fields, separators=(",", ":"))[1:-1]


class Recording:
    """Keeps nothing of a batch but its sums, and the calls that had not returned."""

    def __init__(self, trace: str | None, profile: bool, say: Callable[[str], object]) -> None:
        self.origin = time.time()
        self._trace = TraceFile(trace, self.origin) if trace else None
        self._profile = Profile() if profile else None
        self._say = say
        self._latest: dict[int, tuple[float, Message]] = {}

    def add(self, pid: int, name: str, batch: Message) -> None:
        if pid not in self._latest:
            self._write(
                pid, [_inside(ph="M", name="process_name", tid=0, ts=0, args={"name": name})]
            )
        self._write(pid, batch.pop("events"))
        self._latest[pid] = time.monotonic(), batch
        if self._profile:
            self._profile.add(pid, batch["totals"], batch["elapsed"], batch["inside"])

    def end_process(self, pid: int) -> None:
        """It has gone. Its calls that never returned are taken to have lasted until now."""
        heard, batch = self._latest.get(pid, (0.0, {"ended": True}))
        if batch.get("ended"):
            return
        batch["ended"] = True
        since = 0 if batch["last"] else time.monotonic() - heard
        for call in batch["unfinished"]:
            end = round(call["now"] + since * 1e6, 3)
            start = end if call["is_empty"] else call["ts"]
            fields = {key: call[key] for key in ("name", "cat", "tid")}
            fields |= {"ts": start, "dur": round(end - start, 3)}
            details = f'"args":{{{call["places"]},"unfinished":true}}'
            self._write(pid, [f"{_inside(ph='X', **fields)},{details}"])
        if self._profile:
            totals = {label: [0, since * part, 0] for label, part in batch["fractions"].items()}
            inside = batch["inside"] + (since if totals else 0)
            self._profile.add(pid, totals, batch["elapsed"] + since, inside)

    def close(self) -> None:
        for pid in self._latest:
            self.end_process(pid)
        if self._trace:
            self._trace.close()
        if self._profile:
            self._say(self._profile.report())

    def _write(self, pid: int, events: list[str]) -> None:
        if trace := self._trace:
            try:
                trace.add(pid, events)
            except OSError as error:
                self._trace = None
                trace.close()
                self._say(f"the trace {trace.path} ends here: {error.strerror}")
