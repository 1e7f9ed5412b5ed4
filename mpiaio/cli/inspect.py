"""Show where each rank of a running job is, what it waits for, and its unmatched messages."""

import argparse

from mpiaio.cli import daemons
from mpiaiod.wire import Refusal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "job",
        metavar="JOB",
        nargs="?",
        help="an id from `mpiaio ps`, or its beginning; not needed if there is one job",
    )


def _only_job() -> str:
    names = [str(job["job"]) for job in daemons.jobs()]
    if not names:
        raise Refusal("no job is running on this host")
    if len(names) > 1:
        raise Refusal(f"there are several jobs: name one of {', '.join(names)}")
    return names[0]


def run(options: argparse.Namespace) -> int:
    job = _only_job() if options.job is None else daemons.find_job(options.job)
    texts = [answer["text"] for answer in daemons.ask_all("inspect", job=job) if answer["text"]]
    if not texts:
        raise Refusal(f"job {job} has ended")
    print(f"job {job}\n\n{texts[0]}".encode(errors="backslashreplace").decode())
    return 0
