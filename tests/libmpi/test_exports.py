"""What the libraries export and the headers declare, against the table and the Python API."""

import re
import subprocess
import sys
from pathlib import Path

from compiling import C_PROLOGUE

from mpiaio.libmpi import BUILT, LIB
from mpiaio.libmpi.table import signatures
from mpiaio.manual import catalog
from mpiaio.manual.standard import standard_names

ROOT = Path(__file__).parents[2]
IN_C = {each.name for each in signatures() if each.language != "fortran"}
IN_FORTRAN = {each.name for each in signatures() if each.language != "c"}
GENERIC = {"MPI_Sizeof"}  # only the Fortran module has it
UNSUPPORTED = {each.name for each in signatures() if "unsupported" in each.flags}


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def exports(library):
    lines = output_of("nm", "--dynamic", "--defined-only", Path(LIB, library)).splitlines()
    return {line.split()[-1] for line in lines}


def test_every_entry_point_of_mpi_2_is_there():
    rows = (ROOT / "tests/manual/entry_points.tsv").read_text().splitlines()[1:]
    assert len(rows) == 306
    assert {row.split("\t")[0] for row in rows} - (IN_C - UNSUPPORTED) == GENERIC


def test_every_call_of_the_python_api_is_there():
    names = {name for item in catalog.items() for name in standard_names(item)}
    assert len(names) > 400
    assert {name for name in names if not name.isupper()} - IN_C == GENERIC


def test_each_name_has_its_profiling_twin():
    assert {prefix + name for name in IN_C for prefix in ("", "P")} <= exports("libmpi.so.12")


def test_fortran_has_each_name_in_four_manglings():
    names = {prefix + name.lower() for name in IN_FORTRAN for prefix in ("", "p")}
    mangled = {each for name in names for each in (name, f"{name}_", f"{name}__", name.upper())}
    assert mangled <= exports("libmpifort.so.12")


def test_libmpi_never_calls_its_own_names_and_needs_no_symbol_of_pythons():
    relocated = re.findall(
        r"\w+", output_of("readelf", "--wide", "--relocs", f"{LIB}/libmpi.so.12")
    )
    assert "dlsym" in relocated
    assert [name for name in relocated if name in IN_C or name.startswith(("Py", "_Py"))] == []


def test_each_expression_of_the_table_names_only_what_exists():
    """Most rows run only in MPICH's test suite, so a misspelt name would pass the other tests."""
    text = f"""
import ast, builtins, symtable, types
from mpiaio.libmpi.built import calls

source = open({f"{BUILT}/calls.py"!r}).read()
for function in symtable.symtable(source, "calls", "exec").get_children():
    for name in (each.get_name() for each in function.get_symbols() if each.is_global()):
        assert hasattr(calls, name) or hasattr(builtins, name), (function.get_name(), name)
for node in ast.walk(ast.parse(source)):
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        owner = getattr(calls, node.value.id, None)
        if isinstance(owner, (type, types.ModuleType)):
            assert hasattr(owner, node.attr), ast.unparse(node)
print("ok")
"""
    assert output_of(sys.executable, "-c", text) == "ok\n"


def test_what_is_lacking_links_and_says_so(run_main):
    declarations = "".join(f"int {name}();" for name in UNSUPPORTED)
    calls = "".join(f"CHECK({name}() == MPI_ERR_UNSUPPORTED_OPERATION);" for name in UNSUPPORTED)
    run_main(calls, None, before=declarations).check()


def test_the_manual_lists_what_is_lacking():
    page = (ROOT / "docs/compiled.md").read_text()
    for name in UNSUPPORTED:
        assert ("`MPI_T_`" if name.startswith("MPI_T_") else f"`{name}`") in page


def test_the_header_is_clean_in_every_dialect(build):
    text = C_PROLOGUE + "int main(void) { return rank + size + MPI_Get_version(&rank, &size); }"
    strict = "-Wall", "-Wextra", "-Wpedantic", "-Werror"
    for standard, name in ("c99", "old.c"), ("c17", "new.c"), ("c++11", "plus.cc"):
        build(text, f"-std={standard}", *strict, name=name)
