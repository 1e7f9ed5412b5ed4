"""Runs stubtest on the extension module and on the stubs that its own stub re-exports.

stubtest checks a name only in the stub that defines it. Those have no module, so the extension
module stands in for each. The stubs leave out what no Python code uses.
"""

import re
import sys
from pathlib import Path

from mypy import stubtest

from mpiaio import _binding

parts = re.findall(r"^from (\S+) import", Path("mpiaio/_binding.pyi").read_text(), re.MULTILINE)
sys.modules.update(dict.fromkeys(parts, _binding))
lenient = ["--ignore-missing-stub", "--ignore-disjoint-bases"]
options = ["--mypy-config-file", "pyproject.toml", "--allowlist", ".ci/stubtest-allowlist"]
arguments = [_binding.__name__, *parts, *lenient, *options, *sys.argv[1:]]
sys.exit(stubtest.test_stubs(stubtest.parse_options(arguments)))
