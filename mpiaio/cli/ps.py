"""List the jobs on this host, and their ranks."""

import argparse
import json
import shlex

from mpiaio.cli import daemons
from mpiaio.cli.table import print_table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a JSON list of the jobs")


def run(options: argparse.Namespace) -> int:
    jobs = daemons.jobs()
    if options.json:
        print(json.dumps(jobs, indent=2))
        return 0
    print_table(
        ("JOB", "PARENT", "RANK", "HOST", "PID", "STATE", "COMMAND"),
        (
            (
                job["job"],
                job["parent"],
                *(rank[field] for field in ("rank", "host", "pid", "state")),
                shlex.join(rank.get("command", job["command"])),
            )
            for job in jobs
            for rank in job["ranks"]
        ),
    )
    return 0
