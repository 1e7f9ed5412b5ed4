"""transport/libfabric.h declares libfabric's interface by hand. Compare it with the real one."""

import re
import subprocess
from pathlib import Path

from fabrics import need_libfabric

HEADER = Path(__file__).parents[2] / "mpiaio/transport/libfabric.h"
THEIRS = ["fabric", "fi_cm", "fi_domain", "fi_endpoint", "fi_eq", "fi_errno", "fi_rma"]
STRUCT = r"typedef struct \w* ?\{([^}]*)\} (\w+); */\* (\w+)(, whole)? \*/"


def fields_in(body):
    for declaration in re.sub(r"/\*.*?\*/", "", body).split(";")[:-1]:
        function = re.search(r"\(\*(\w+)\)", declaration)
        yield from (
            function.groups() if function else re.findall(r"(\w+)[]\d[]*(?:,|$)", declaration)
        )


def conditions(text):
    structs = re.findall(STRUCT, text)
    assert len(structs) == text.count("typedef struct")
    for body, ours, name, is_whole in structs:
        theirs = f"struct {name}"
        if is_whole:
            yield f"sizeof({ours}) {'>=' if 'reserved' in body else '=='} sizeof({theirs})"
        for field in set(fields_in(body)) - {"reserved"}:
            yield f"offsetof({ours}, {field}) == offsetof({theirs}, {field})"
            yield f"sizeof((({ours} *)0)->{field}) == sizeof((({theirs} *)0)->{field})"
    for name in set(re.findall(r"\bOFI_(\w+)", text)) - {"X"}:
        yield f"(uint64_t)OFI_{name} == (uint64_t)FI_{name}"


def test_each_field_and_constant_is_libfabrics():
    need_libfabric()
    checks = [f'_Static_assert({each}, "{each}");' for each in conditions(HEADER.read_text())]
    assert len(checks) > 250
    includes = [f"#include <rdma/{name}.h>" for name in THEIRS] + [f'#include "{HEADER}"']
    result = subprocess.run(
        ["cc", "-fsyntax-only", "-xc", "-"],
        input="\n".join(includes + checks),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert result.returncode == 0, result.stderr
