"""End a job, and the jobs that it spawned and is still connected to."""

import argparse
import time

from mpiaio.cli import daemons
from mpiaiod.wire import Refusal

TIMEOUT_SECONDS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", metavar="JOB", help="an id from `mpiaio ps`, or its beginning")


def _is_running(name: str) -> bool:
    ranks = (rank for job in daemons.jobs() if job["job"] == name for rank in job["ranks"])
    return any(rank["state"] == "running" for rank in ranks)


def run(options: argparse.Namespace) -> int:
    job = daemons.find_job(options.job)
    daemons.ask_all("kill", job=job)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while _is_running(job):
        if time.monotonic() > deadline:
            raise Refusal(f"job {job} has been killed, but has not ended after {TIMEOUT_SECONDS} s")
        time.sleep(0.05)
    return 0
