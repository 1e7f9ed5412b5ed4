"""Show where the ranks of a job and of those that it has spawned are, and what they wait for."""

import argparse
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from mpiaio.cli import daemons
from mpiaiod.wire import Message, Refusal

_AT_ONCE = 64


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "job",
        metavar="JOB",
        nargs="?",
        help="an id from `mpiaio ps`, or its beginning; not needed if there is one job",
    )


def _only_job(jobs: list[Message]) -> str:
    """The one job that is running, apart from the jobs that it has spawned."""
    running = {job["job"] for job in jobs}
    names = [str(job["job"]) for job in jobs if job["parent"] not in running]
    if not names:
        raise Refusal("no job is running on this host")
    if len(names) > 1:
        raise Refusal(f"there are several jobs: name one of {', '.join(names)}")
    return names[0]


def _descendants(parent: str, jobs: list[Message]) -> Iterator[Message]:
    for job in jobs:
        if job["parent"] == parent:
            yield job
            yield from _descendants(job["job"], jobs)


def _state_of(job: str) -> str | None:
    texts = (answer["text"] for answer in daemons.ask_all("inspect", job=job))
    return next(filter(None, texts), None)


def run(options: argparse.Namespace) -> int:
    jobs = daemons.jobs()
    first = _only_job(jobs) if options.job is None else daemons.find_job(options.job)
    headings = {first: f"job {first}"}
    for job in _descendants(first, jobs):
        headings[job["job"]] = f"job {job['job']}, spawned by job {job['parent']}"
    with ThreadPoolExecutor(_AT_ONCE) as pool:  # a rank that does not answer takes seconds
        states = dict(zip(headings.values(), pool.map(_state_of, headings), strict=True))
    if not any(states.values()):
        raise Refusal(f"job {first} has ended")
    text = "\n\n".join(f"{heading}\n\n{state}" for heading, state in states.items() if state)
    print(text.encode(errors="backslashreplace").decode())
    return 0
