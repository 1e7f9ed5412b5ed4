"""Deadlock reports, `inspect`, profiles and traces of compiled ranks."""

import json
import re

from compiling import in_main
from launching import BIN, LAUNCHER, wait_until

STUCK = """
    MPI_Request request;
    MPI_Barrier(WORLD), puts("ready"), fflush(stdout);
    if (rank) MPI_Recv(0, 0, MPI_INT, 0, 7, WORLD, MPI_STATUS_IGNORE);
    else MPI_Irecv(0, 0, MPI_INT, 1, 8, WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
"""
WAITS = (
    r"rank 1 waits in Recv at \S*program.c:\d+: receive from rank 0, tag 7",
    r"rank 0 waits in Wait at \S*program.c:\d+: receive from rank 1, tag 8",
)


def test_a_deadlock_is_reported_with_each_ranks_line(run_main):
    result = run_main(STUCK, env={"MPIAIO_DEADLOCK_SECONDS": "0.3"})
    assert result.status == 1 and "deadlock" in result.stderr
    assert all(re.search(wait, result.stderr) for wait in WAITS), result.stderr


def test_a_rank_that_computes_is_no_deadlock(run_main):
    body = "MPI_Barrier(WORLD);\nif (rank) sleep(2);\nMPI_Barrier(WORLD);"
    assert run_main(body, env={"MPIAIO_DEADLOCK_SECONDS": "0.3"}).check().stderr == ""


def test_inspect(build, start):
    job = start(*LAUNCHER, "-n", 2, build(in_main(STUCK)), env={"MPIAIO_DEADLOCK_SECONDS": "0"})
    assert [job.line(), job.line()] == ["ready", "ready"]

    def shows_both():
        shown = start(BIN / "mpiaio", "inspect").finish().stdout
        return all(re.search(wait, shown) for wait in WAITS)

    wait_until(shows_both, 30)


def test_a_profile_and_a_trace_have_the_hot_calls(run_main, tmp_path):
    body = """
        double values[4] = {0};
        for (int round = 0; round < 5; round++)
            MPI_Allreduce(MPI_IN_PLACE, values, 4, MPI_DOUBLE, MPI_SUM, WORLD);
    """
    result = run_main(body, options=["--profile", "--trace", "trace.json"]).check()
    assert re.search(r"^Allreduce +10 +320 ", result.stderr, re.MULTILINE), result.stderr
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    lines = [event["args"]["line"] for event in events if event["name"] == "Allreduce"]
    assert len(lines) == 10 and all("program" in line for line in lines)
