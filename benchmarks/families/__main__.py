"""Times the chosen cases on one rank. Rank 0 prints their microseconds as JSON."""

import contextlib
import importlib
import json
import pkgutil
import sys

from measurements import time_step

import families

for module in pkgutil.iter_modules(families.__path__):
    if module.name != "__main__":
        importlib.import_module(f"families.{module.name}")

seconds, prefixes = float(sys.argv[2]), tuple(sys.argv[3:]) or ""
microseconds = {}
for name, steps in families.CASES.items():
    if name.startswith(prefixes):
        with contextlib.contextmanager(steps)() as step:
            microseconds[name] = time_step(families.MPI, families.world, step, seconds) * 1e6
if families.rank == 0:
    print(json.dumps(microseconds))
