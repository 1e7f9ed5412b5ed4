"""What `--profile` and `--trace` make of awaits, tasks and threads."""

import json
import random
from collections import Counter, defaultdict

import pytest
from launching import BIN

from mpiaio.cli.drawing import lanes_of
from mpiaio.cli.traces import TraceSpan
from mpiaio.profiling import tracks
from mpiaio.profiling.shares import TimeShares

OPTIONS = ["--trace", "run.json", "--profile"]

# Each way of waiting has an operation of its own, and waits for a timer that starts with it.
WAYS = """\
import asyncio, threading
from mpiaio import MPI
import mpiaio
comm = MPI.COMM_SELF
def later(tag, count=1):
    def send():
        for _ in range(count):
            comm.Send(b"", 0, tag)
    asyncio.get_running_loop().call_later(0.1, send)
def receives(tag, count):
    later(tag, count)
    return [comm.Irecv(bytearray(), 0, tag) for _ in range(count)]
async def plain():
    await receives(1, 1)[0]
async def gather():
    await asyncio.gather(*receives(2, 8)[::-1])
async def wait():
    pending = receives(3, 4)
    await asyncio.wait(pending, timeout=0.01)
    await asyncio.wait(pending)
async def wait_for():
    await asyncio.wait_for(receives(4, 1)[0], 30)
async def wait_for_as_task():
    await asyncio.create_task(asyncio.wait_for(receives(5, 1)[0], 30), name="deadline")
async def as_completed():
    for each in asyncio.as_completed(receives(6, 4)):
        await each
        comm.Barrier()
async def member(request):
    await request
async def group():
    async with asyncio.TaskGroup() as tasks:
        for index, request in enumerate(receives(7, 3)):
            tasks.create_task(member(request), name=f'member "{index}"')
async def persistent():
    request = comm.Recv_init(bytearray(), 0, 8)
    for _ in range(2):
        later(8)
        request.Start()
        await request
async def opening():
    async with MPI.File.Iopen(comm, "file", MPI.MODE_CREATE | MPI.MODE_WRONLY):
        pass
async def main():
    ways = plain, gather, wait, wait_for, wait_for_as_task, as_completed, group, persistent, opening
    await asyncio.gather(*(asyncio.create_task(way(), name=way.__name__) for way in ways))
async def elsewhere():
    asyncio.current_task().set_name("elsewhere")
    asyncio.get_running_loop().call_later(0.1, comm.send, None, 0, 9)
    await comm.irecv(source=0, tag=9)
threads = [threading.Thread(target=comm.Recv, args=(bytearray(), 0, 10)) for _ in range(3)]
threads.append(threading.Thread(target=asyncio.run, args=(elsewhere(),)))
for thread in threads:
    thread.start()
mpiaio.run(main())
for thread in threads:
    if thread is not threads[-1]:
        comm.Send(b"", 0, 10)
for thread in threads:
    thread.join()
"""


def read_profile(text):
    """Each row's calls and seconds, and the one rank's elapsed time and time in MPI."""
    calls, ranks = text[text.index("profile of") :].split("\n\n")[:2]
    rows = {row[0]: (int(row[1]), float(row[3])) for row in map(str.split, calls.splitlines()[2:])}
    _, elapsed, inside, _ = map(float, ranks.splitlines()[1].split())
    return rows, elapsed, inside


def nested_slices(path):
    """The slices by the name of their track, after a check that they nest as Perfetto requires."""
    events = json.loads(path.read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    by_track = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            start = round(event["ts"] * 1000)
            by_track[event["tid"]].append((start, start + round(event["dur"] * 1000), event))
    found = defaultdict(list)
    for track, slices in by_track.items():
        ends, awaited_until = [], 0
        for start, end, event in sorted(slices, key=lambda each: (each[0], -each[1])):
            ends = [each for each in ends if each > start]
            assert start <= end <= min(ends, default=end), event
            ends.append(end)
            if event["name"].startswith("await") and end > start:
                assert start >= awaited_until, event
                awaited_until = end
            found[names[track]].append(event)
    return found


def test_awaits_are_charged_to_their_operations(launch, start, tmp_path):
    result = launch(WAYS, 1, options=OPTIONS).check()
    rows, elapsed, inside = read_profile(result.stderr)
    assert "await" not in rows
    assert sum(seconds for _, seconds in rows.values()) == pytest.approx(inside, abs=0.002)
    assert inside <= elapsed
    assert (rows["Irecv"][0], rows["Recv_init"][0], rows["Recv"][0]) == (22, 1, 3)

    slices = nested_slices(tmp_path / "run.json")
    awaits = {
        track: Counter(e["name"] for e in events if e["name"].startswith("await"))
        for track, events in slices.items()
    }
    counts = {"plain": 1, "gather": 8, "wait": 8, "wait_for": 1, "deadline": 1, "as_completed": 4}
    counts |= {f'member "{index}"': 1 for index in range(3)}
    expected = {track: {"await Irecv": count} for track, count in counts.items()}
    expected["persistent"] = {"await Recv_init": 2}
    expected["opening"] = {"await File.Iopen": 1, "await File.Iclose": 1}
    expected["elsewhere"] = {"await irecv": 1}
    assert {track: found for track, found in awaits.items() if found} == expected
    assert [event["name"] for event in slices["plain"]] == ["Irecv", "await Irecv"]

    def places(track):
        return {
            (e["args"]["line"], e["args"]["request"])
            for e in slices[track]
            if "request" in e["args"]
        }

    assert places("plain") == {("script0.py:14", "script0.py:12")}
    assert places("wait_for") == {("script0.py:22", "script0.py:12")}
    assert places("deadline") == {("script0.py:12", "script0.py:12")}
    assert places("opening") == {("script0.py:42", "script0.py:42")}
    assert start(BIN / "mpiaio", "plot", "run.json").finish().check().stdout == "run.png\n"


def test_awaits_that_never_end(launch, tmp_path):
    text = """
        import asyncio, os, time
        from mpiaio import MPI
        async def main():
            waiting = asyncio.gather(*(MPI.COMM_SELF.irecv(source=0) for _ in range(1500)))
            await asyncio.sleep(0.3)
            MPI.COMM_SELF.Abort(3)
        asyncio.run(main())
    """
    result = launch(text, 1, options=OPTIONS)
    rows, elapsed, _ = read_profile(result.stderr)
    assert rows["irecv"][0] == 1500 and 0.29 < rows["irecv"][1] <= elapsed  # it slept that long
    assert any(e["args"].get("unfinished") for e in nested_slices(tmp_path / "run.json")["Task-1"])


def test_many_tasks_take_bounded_memory_and_tracks(launch, tmp_path):
    text = """
        import asyncio, gc, sys
        from mpiaio import MPI
        async def short():
            await asyncio.gather(MPI.COMM_SELF.irecv(source=0), MPI.COMM_SELF.isend(0, 0))
        async def flood(rounds, name=lambda number: None):
            for round in range(rounds):
                numbers = range(50 * round, 50 * round + 50)
                await asyncio.gather(*(asyncio.create_task(short(), name=name(n)) for n in numbers))
            MPI.Pcontrol(2)  # which hands the waiting events on
            gc.collect()
            return sys.getallocatedblocks()
        async def main():
            print(-await flood(10) + await flood(100))
            await asyncio.create_task(short(), name="late")
            await flood(30, lambda number: chr(0x4E00 + number))
        asyncio.run(main())
    """
    assert int(launch(text, 1, options=OPTIONS).check().stdout) < 3000
    slices = nested_slices(tmp_path / "run.json")
    assert (
        len(slices) <= tracks.MOST_TASK_TRACKS + 3
        and "late" in slices
        and "more tasks" not in slices
    )
    tasks = [
        event["args"].get("task", track)
        for track, events in slices.items()
        for event in events
        if event["name"] == "irecv"
    ]
    assert len(set(tasks)) == len(tasks) == 7001 and "more tasks of short" not in tasks


@pytest.mark.parametrize("seed", range(20))
def test_shares_match_a_count_of_each_second(seed):
    chance, shares = random.Random(seed), TimeShares()
    opened, expected, found = [], Counter(), Counter()
    for now in range(1, 200):
        if opened and chance.random() < 0.48:
            thread, label, is_await = chance.choice(opened)
            if not is_await:  # calls return in the reverse of their order
                *_, (_, label, _) = (e for e in opened if e[0] == thread and not e[2])
            opened.reverse()
            opened.remove((thread, label, is_await))
            opened.reverse()
            shares.leave(thread, label, is_await, now)
        else:
            opened.append((chance.randrange(3), chance.choice("abc"), chance.random() < 0.7))
            shares.enter(*opened[-1], now)
        if chance.random() < 0.1:
            found.update(shares.take(now))
        second, threads = Counter(), {thread for thread, _, _ in opened}
        for thread in threads:
            own = [(label, is_await) for each, label, is_await in opened if each == thread]
            labels = [label for label, is_await in own if not is_await][-1:] or [e[0] for e in own]
            for label in labels:
                second[label] += 1 / len(threads) / len(labels)
        assert shares.fractions() == pytest.approx(second)
        expected.update(second)
    found.update(shares.take(200))
    assert +found == pytest.approx(expected) and shares.inside == pytest.approx(expected.total())


def test_plot_gives_concurrent_tasks_lanes():
    waiting = TraceSpan(0, "await irecv", 0, 10, track=1)
    within = TraceSpan(0, "Send", 4, 5, track=1)
    beside = TraceSpan(0, "await ibcast", 2, 6, track=2)
    after = TraceSpan(0, "Barrier", 11, 12, track=3)
    alone = TraceSpan(1, "Recv", 0, 10, track=1)
    assert lanes_of([after, alone, beside, within, waiting]) == {
        waiting: (0, 2),
        within: (0, 2),
        beside: (1, 2),
        after: (0, 2),
        alone: (0, 1),
    }
