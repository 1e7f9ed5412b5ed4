"""The solver that shrinks, and the service on a pool."""

import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import pytest
from launching import LAUNCHER, is_alive, state_of, wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_solver_gets_the_same_result_through_two_deaths(start):
    command = [*LAUNCHER, "--on-failure", "continue", "-n", 4, EXAMPLES / "shrinking_solver.py"]
    [solved] = start(*command).finish().check().lines
    lines = start(*command, "--kill", 2, 0).finish().check().lines
    assert lines == [solved, "stage 1 again, on 3 ranks", "stage 2 again, on 2 ranks"]
    assert float(solved.split()[-1]) < 1e-5


def processor_ticks(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11])


@pytest.mark.parametrize(
    "launcher", [[sys.executable], [*LAUNCHER, "-n", 1]], ids=["plain", "launched"]
)
def test_the_service_survives_a_killed_worker_and_drains(start, launcher):
    service = start(*launcher, EXAMPLES / "pool_service.py", "--port", 0, "--workers", 1)
    port = int(service.line().split()[-1])

    def get(path):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("GET", path)
        with connection.getresponse() as response:
            return response.status, json.load(response)

    def begin_long_request():
        [worker] = wait_until(lambda: get("/workers")[1], 30)
        wait_until(lambda: state_of(worker) == "S")
        idle = processor_ticks(worker)
        reply = clients.submit(get, "/primes/400000")
        wait_until(lambda: processor_ticks(worker) > idle + 2)
        return worker, reply

    with ThreadPoolExecutor() as clients:
        assert get("/primes/100") == (200, 25) and get("/primes/x")[0] == 404
        worker, reply = begin_long_request()
        os.kill(worker, signal.SIGKILL)
        assert reply.result() == (200, 33860)
        worker, reply = begin_long_request()
        service.signal(signal.SIGTERM)
        assert reply.result() == (200, 33860)
    assert service.finish().check().stdout == "drained\n" and not is_alive(worker)
