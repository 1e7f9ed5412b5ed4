"""`--trace`, `--profile` and `mpiaio plot`."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest
from launching import BIN

from mpiaio.cli.drawing import draw
from mpiaio.cli.traces import read_traces

SAMPLE = Path(__file__).with_name("trace-format-1.json")

TALKING = """\
import asyncio, time
import numpy as np
from mpiaio import MPI
comm = MPI.COMM_WORLD
data = np.zeros(100)
async def main():
    await asyncio.gather(comm.irecv(source=1 - comm.rank), comm.isend("hi", 1 - comm.rank))
if comm.rank == 0:
    time.sleep(0.4)
    for tag in (1, 1, 1, 2):
        comm.Send(data, 1, tag)
else:
    comm.Recv(data, 0, 2)
    MPI.Pcontrol(0)
    comm.Recv(data, 0, 1)
    MPI.Pcontrol(1)
    comm.Recv(data)
    comm.Mprobe().Recv(data)
comm.Allreduce(MPI.IN_PLACE, data)
asyncio.run(main())
MPI.Finalize()
"""


def events_of(path, phase="X"):
    return [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == phase]


def test_trace_and_profile(launch, start, tmp_path):
    result = launch(TALKING, options=["--trace", "run.json", "--profile"]).check()
    trace = tmp_path / "run.json"
    slices = events_of(trace)
    counts = Counter((event["pid"], event["name"]) for event in slices)
    assert (counts[0, "Send"], counts[1, "Recv"], counts[0, "Recv"]) == (4, 3, 0)
    assert counts[0, "Allreduce"] == counts[1, "isend"] == counts[1, "Finalize"] == 1

    def slice_at(end):
        around = (s for s in slices if s["ts"] <= end["ts"] <= s["ts"] + s["dur"])
        (found,) = [s for s in around if (s["pid"], s["tid"]) == (end["pid"], end["tid"])]
        return found

    starts = {event["id"]: event for event in events_of(trace, "s")}
    arrows = [(starts[end["id"]], end) for end in events_of(trace, "f")]
    assert len(starts) == 6 and len(arrows) == 5
    for begin, end in arrows:
        assert begin["pid"] != end["pid"] and begin["ts"] < end["ts"] and slice_at(end)
    sends = [event for event in slices if event["name"] == "Send"]
    assert [
        sends.index(slice_at(begin)) for begin, _ in arrows if begin["args"]["bytes"] == 800
    ] == [3, 1, 2]

    rows = {line.split()[0]: line.split()[1:] for line in result.stderr.splitlines() if line}
    assert rows["Send"][:2] == ["4", "3200"] and rows["Allreduce"][:2] == ["2", "1600"]
    assert float(rows["Recv"][2]) > 0.2
    assert re.search(r"imbalance: rank 0 spent \d+% more", result.stderr)

    assert start(BIN / "mpiaio", "plot", "run.json").finish().check().stdout == "run.png\n"
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("failure", ["1 / 0", "time.sleep(0.5); os.kill(os.getpid(), 9)"])
def test_failed_job_leaves_its_trace(launch, tmp_path, runtime_dir, failure):
    text = f"""
        import os, time
        from mpiaio import MPI
        MPI.COMM_WORLD.Barrier()
        if MPI.COMM_WORLD.rank:
            {failure}
        MPI.COMM_WORLD.recv()
    """
    assert launch(text, options=["--trace", "run.json"]).status != 0
    found = {(e["pid"], e["name"]): e["args"] for e in events_of(tmp_path / "run.json")}
    assert set(found) == {(0, "Barrier"), (1, "Barrier"), (0, "recv")}
    assert found[0, "recv"] == {"line": "script0.py:7", "unfinished": True}
    assert {path.name for path in tmp_path.iterdir()} == {"script0.py", "run.json"}


def test_memory_stays_bounded(launch, tmp_path):
    text = """
        import sys
        from mpiaio import MPI
        def talk(tags):
            for tag in tags:
                MPI.COMM_WORLD.sendrecv(None, 0, tag)
            return sys.getallocatedblocks()
        print(-talk(range(2000)) + talk(range(2000, 30000)))
    """
    assert int(launch(text, 1, options=["--trace", "run.json"]).check().stdout) < 10000
    assert len(events_of(tmp_path / "run.json", "f")) == 30000


def test_events_of_one_call_may_fill_several_messages(launch, tmp_path):
    text = """
        from mpiaio import MPI
        from mpiaio.profiling import recorder
        from mpiaiod import wire
        recorder.BATCH, recorder.LARGEST_BATCH, wire.MAX_FRAME = 10, 100, 30_000
        MPI.Prequest.Startall([MPI.COMM_WORLD.Send_init(b"", 0) for _ in range(1000)])
    """
    launch(text, 1, options=["--trace", "run.json"]).check()
    assert len(events_of(tmp_path / "run.json", "s")) == 1000


def test_without_a_launcher(launch, tmp_path):
    text = """
        import os, subprocess, sys
        from mpiaio import MPI
        MPI.COMM_WORLD.Barrier()
        subprocess.run([sys.executable, "-c", "from mpiaio import MPI; MPI.Wtime()"], check=True)
        os.wait() if os.fork() else MPI.Wtick()
    """
    result = launch(text, None, env={"MPIAIO_TRACE": "run.json", "MPIAIO_PROFILE": "1"}).check()
    assert [event["name"] for event in events_of(tmp_path / "run.json")] == ["Barrier"]
    assert result.stderr.count("profile of rank 0") == 1


def test_trace_that_cannot_be_written(launch, start, script, tmp_path):
    for path, cause in (("no/such.json", "No such file"), (".", "it is not a regular file")):
        result = launch("print('ran')", options=["--trace", path])
        assert (result.status, result.stdout) == (1, "")
        assert f"cannot write the trace {path}: {cause}" in result.stderr
    text = """
        import resource, signal
        from mpiaio import MPI
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        for _ in range(5000):
            MPI.Wtime()
    """
    result = launch(text, None, env={"MPIAIO_TRACE": "run.json"}).check()
    assert "the trace run.json ends here" in result.stderr
    assert 0 < len(events_of(tmp_path / "run.json")) < 5000


def test_first_format_is_still_read():
    trace = read_traces([str(SAMPLE)])
    assert trace.ranks == [0, 1]
    assert Counter(call.name for call in trace.calls)["Send"] == 4
    assert [t.nbytes for t in trace.messages if t.sender == 0][:3] == [800] * 3
    assert trace.requests
    legend = draw(trace, None, None).axes[0].get_legend()
    assert {"await", "Send", "message"} <= {text.get_text() for text in legend.get_texts()}


def test_plot_refuses_other_files(start, tmp_path):
    later = SAMPLE.read_text().replace('"format": 1', '"format": 99')
    cases = {"{": "not JSON", "[]": "not a trace that mpiaio wrote", later: "needs a later mpiaio"}
    for content, complaint in cases.items():
        (tmp_path / "bad.json").write_text(content)
        result = start(BIN / "mpiaio", "plot", "bad.json").finish()
        assert result.status == 1 and complaint in result.stderr
