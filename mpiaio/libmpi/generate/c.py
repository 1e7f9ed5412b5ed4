"""mpi.h, and the entry points of libmpi."""

from collections.abc import Iterator
from pathlib import Path
from string import Template

from mpiaio import __version__
from mpiaio.constants import UNWEIGHTED, WEIGHTS_EMPTY
from mpiaio.libmpi.generate import constants
from mpiaio.libmpi.table import Parameter, Signature, signatures

LIBRARY_SOURCE = Path(__file__).parents[1] / "library"

_FREEING = ("_free", "_free_keyval", "Free_mem", "Finalize", "_finalize", "_close", "_delete_attr")


def _declaration(parameter: Parameter) -> str:
    kind, name = parameter.kind, parameter.name
    if parameter.kind_name == "ranges":
        return f"int {name}[][3]"
    if not parameter.is_address:
        return f"{kind.c} {name}"
    const = "const " if kind.is_const and not parameter.intent else ""
    is_list = parameter.kind.c.endswith("*") and parameter.kind_name != "main_argv"
    # Given an array's brackets, GCC would warn that MPI_STATUSES_IGNORE has no room.
    is_list |= parameter.is_array and parameter.kind_name != "status"
    text = f"{const}{kind.c} {name}[]" if is_list else f"{const}{kind.c} *{name}"
    return text.replace("* ", "*")


def prototype(signature: Signature, prefix: str = "") -> str:
    parameters = [*map(_declaration, signature.parameters)]
    parameters += ["..."] * ("variadic" in signature.flags)
    result = signature.result.c if signature.result else "int"
    return f"{result} {prefix}{signature.symbol}({', '.join(parameters) or 'void'})"


def _constants() -> Iterator[str]:
    yield f'#define MPIAIO_VERSION "{__version__}"'
    for name, value in constants.integers().items():
        yield f"#define MPI_{name} {value if value >= 0 else f'({value})'}"
    for name in constants.EXTENSIONS:
        yield f"#define MPIX_{name} MPI_{name}"
    for name, handle in constants.handles().items():
        yield f"#define MPI_{name} (({constants.c_type_of(name, handle)}){handle:#010x})"


def header() -> str:
    """What mpiaio lacks is left out, so that a program's configuration does without it."""
    declared = [s for s in signatures() if s.language != "fortran" and "unsupported" not in s.flags]
    prototypes = [f"{prototype(each, prefix)};" for prefix in ("", "P") for each in declared]
    template = Template((LIBRARY_SOURCE / "mpi.h.in").read_text())
    return template.substitute(constants="\n".join(_constants()), prototypes="\n".join(prototypes))


def _word(parameter: Parameter) -> str:
    name = parameter.name
    if parameter.kind_name == "weights":
        special = f"{name} == MPI_UNWEIGHTED ? {UNWEIGHTED} : {name} == MPI_WEIGHTS_EMPTY"
        return f"{special} ? {WEIGHTS_EMPTY} : (intptr_t){name}"
    return f"(intptr_t){name}"


def _body(signature: Signature) -> str:
    parameters, flags = signature.parameters, signature.flags
    names = ", ".join(each.name for each in parameters)
    if "unsupported" in flags:
        return "return MPI_ERR_UNSUPPORTED_OPERATION;"
    if "local" in flags:
        return f"return local_{signature.name.partition('_')[2]}({names});"
    if "cast" in flags:
        assert signature.result
        return f"return ({signature.result.c})(intptr_t){names};"
    need = "FREES" if signature.name.endswith(_FREEING) else "NEEDS_RUNTIME"
    return (
        f'static EntryPoint entry = {{.name = "{signature.symbol}", .arity = {len(parameters)}}};\n'
        f"    const int64_t words[] = {{{', '.join(map(_word, parameters)) or '0'}}};\n"
        f"    return enter(&entry, {'ASKS' if 'always' in flags else need}, words, "
        "__builtin_return_address(0));"
    )


def entry_points() -> str:
    """An MPI_ name is a weak alias of its PMPI_ twin, so that a tool can define it."""
    parts = ['#include "local.h"\n#include "runtime.h"']
    for signature in signatures():
        prefix = "" if signature.language == "fortran" else "P"
        parts.append(f"EXPORTED {prototype(signature, prefix)} {{\n    {_body(signature)}\n}}")
        if prefix:
            alias = f'__attribute__((weak, alias("P{signature.name}")))'
            parts.append(f"EXPORTED {prototype(signature)} {alias};")
    return "\n\n".join(parts) + "\n"
