"""List the published names, with their owners and ports."""

import argparse
import json

from mpiaio.cli import daemons
from mpiaio.cli.table import print_table

_FIELDS = ("name", "job", "rank", "port")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a JSON list of the names")


def run(options: argparse.Namespace) -> int:
    entries = (entry for answer in daemons.ask_all("names") for entry in answer["names"])
    rows = sorted({tuple(entry[field] for field in _FIELDS) for entry in entries})
    if options.json:
        print(json.dumps([dict(zip(_FIELDS, row, strict=True)) for row in rows], indent=2))
    else:
        print_table([field.upper() for field in _FIELDS], rows)
    return 0
