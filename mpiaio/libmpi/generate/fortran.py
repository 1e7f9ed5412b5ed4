"""mpif.h, the source of the module `mpi`, and the entry points of libmpifort."""

from collections.abc import Iterator
from itertools import product, starmap
from string import ascii_lowercase

from mpiaio.constants import F_ERROR, F_SOURCE, F_STATUS_SIZE, F_TAG, PREDEFINED_KEYS
from mpiaio.libmpi.generate import c, constants
from mpiaio.libmpi.table import ANY_TYPE, Parameter, Signature, signatures

_CALLBACKS = [
    f"MPI_{kind}{name}_FN"
    for kind in ("", "COMM_", "TYPE_", "WIN_")
    for name in ("DUP", "NULL_COPY", "NULL_DELETE")
] + ["MPI_CONVERSION_FN_NULL"]

# MPICH's common blocks, which library/fortran.h describes in C.
_SPECIAL_ARGUMENTS = """\
INTEGER MPI_BOTTOM, MPI_IN_PLACE
INTEGER MPI_STATUS_IGNORE(MPI_STATUS_SIZE)
INTEGER MPI_STATUSES_IGNORE(MPI_STATUS_SIZE,1)
INTEGER MPI_ERRCODES_IGNORE(1), MPI_BUFFER_AUTOMATIC(1)
INTEGER MPI_UNWEIGHTED(1), MPI_WEIGHTS_EMPTY(1)
CHARACTER(LEN=1) MPI_ARGVS_NULL(1,1), MPI_ARGV_NULL(1)
COMMON /MPIPRIV1/ MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE
COMMON /MPIPRIV2/ MPI_STATUSES_IGNORE, MPI_ERRCODES_IGNORE
COMMON /MPIPRIVC/ MPI_ARGVS_NULL, MPI_ARGV_NULL
COMMON /MPIFCMB5/ MPI_UNWEIGHTED
COMMON /MPIFCMB9/ MPI_WEIGHTS_EMPTY
COMMON /MPIFCMBA/ MPI_BUFFER_AUTOMATIC"""

# The specific procedures of MPI_SIZEOF: a type, and the bytes in one value.
_SIZED_TYPES = {
    **{
        f"{name}{size}": (f"{name}*{size}", size)
        for name in ("INTEGER", "LOGICAL")
        for size in (1, 2, 4, 8)
    },
    **{f"REAL{size}": (f"REAL*{size}", size) for size in (4, 8, 16)},
    **{f"COMPLEX{size}": (f"COMPLEX*{size}", size) for size in (8, 16, 32)},
    "CHARACTER": ("CHARACTER(LEN=*)", 1),
}
# Those of MPICH's module, which a prebuilt program calls.
_MPICH_SIZED_TYPES = ("i1", "i2", "i4", "i8", "l4", "r4", "r8", "cx8", "cx16", "ch1")


def fortran_signatures() -> list[Signature]:
    return [each for each in signatures() if each.language != "c"]


def _passed(signature: Signature) -> list[Parameter]:
    return [each for each in signature.parameters if each.kind.fortran]


def _has_ierror(signature: Signature) -> bool:
    return signature.result is None and "variadic" not in signature.flags


# ---- Declarations ----


def _integers() -> dict[str, int]:
    values = {name: value for name, value in constants.integers().items() if name[:2] != "F_"}
    for name in values:  # a string has no terminator, and the predefined keys are C's plus one
        values[name] += (values[name] in PREDEFINED_KEYS) - name.startswith("MAX_")
    values |= {
        name: (handle + 2**31) % 2**32 - 2**31 for name, handle in constants.handles().items()
    }
    values |= {"SOURCE": F_SOURCE + 1, "TAG": F_TAG + 1, "ERROR": F_ERROR + 1}
    values |= {"STATUS_SIZE": F_STATUS_SIZE, "INTEGER_KIND": 4}
    return values | dict.fromkeys(("ADDRESS_KIND", "COUNT_KIND", "OFFSET_KIND"), 8)


def _constants() -> Iterator[str]:
    for name, value in _integers().items():
        yield f"INTEGER{'(KIND=8)' * (name == 'DISPLACEMENT_CURRENT')} MPI_{name}"
        yield f"PARAMETER (MPI_{name}={value})"
    for name in constants.EXTENSIONS:
        yield f"INTEGER MPIX_{name}"
        yield f"PARAMETER (MPIX_{name}={constants.integers()[name]})"
    for name in ("SUBARRAYS_SUPPORTED", "ASYNC_PROTECTS_NONBLOCKING"):
        yield f"LOGICAL MPI_{name}"
        yield f"PARAMETER (MPI_{name}=.FALSE.)"
    yield from _SPECIAL_ARGUMENTS.splitlines()
    yield from (f"EXTERNAL {name}" for name in _CALLBACKS)


def header() -> str:
    """Each line is valid in both fixed and free form."""
    lines = [*_constants()]
    for signature in fortran_signatures():
        if signature.result:
            names = f"{signature.name.upper()}, P{signature.name.upper()}"
            lines += f"EXTERNAL {names}", f"{signature.result.fortran} {names}"
    return "! mpiaio's Fortran interface.\n" + "".join(f"      {line}\n" for line in lines)


def declaration(parameter: Parameter) -> str:
    name, kind = parameter.name.upper(), parameter.kind_name
    if kind == "status":
        shape = "(MPI_STATUS_SIZE, *)" if parameter.is_array else "(MPI_STATUS_SIZE)"
    else:
        is_list = parameter.is_array or parameter.kind.fortran == ANY_TYPE
        shapes = {"ranges": "(3, *)", "argvs": "(COUNT, *)", "argv": "(*)", "commands": "(*)"}
        shape = shapes.get(kind, "(*)" * is_list)
    return f"{parameter.kind.fortran} {name}{shape}"


def argument_names(signature: Signature) -> list[str]:
    return [each.name.upper() for each in _passed(signature)] + ["IERROR"] * _has_ierror(signature)


def declarations(signature: Signature) -> list[str]:
    return [*map(declaration, _passed(signature))] + ["INTEGER IERROR"] * _has_ierror(signature)


def _interface(signature: Signature, prefix: str) -> Iterator[str]:
    name, procedure = (
        prefix + signature.name.upper(),
        "FUNCTION" if signature.result else "SUBROUTINE",
    )
    yield f"{procedure} {name}( &\n    " + ", &\n    ".join(argument_names(signature)) + ")"
    yield "  IMPORT"
    for each in _passed(signature):
        if each.kind.fortran == ANY_TYPE:  # any type, kind and rank, for each family of compilers
            yield f"  !GCC$ ATTRIBUTES NO_ARG_CHECK :: {each.name}"
            yield f"  !DEC$ ATTRIBUTES NO_ARG_CHECK :: {each.name}"
            yield f"  !DIR$ IGNORE_TKR {each.name}"
    yield from (f"  {line.replace(ANY_TYPE, 'INTEGER')}" for line in declarations(signature))
    if signature.result:
        yield f"  {signature.result.fortran} {name}"
    yield f"END {procedure}"


def module() -> str:
    lines = ["MODULE MPI", "IMPLICIT NONE", *_constants(), "INTERFACE"]
    for prefix in ("", "P"):
        lines += (line for each in fortran_signatures() for line in _interface(each, prefix))
    lines += "END INTERFACE", "INTERFACE MPI_SIZEOF"
    for name, (fortran_type, _) in _SIZED_TYPES.items():
        lines.append(f"SUBROUTINE MPIAIO_SIZEOF_{name}(X, SIZE, IERROR)")
        lines += f"  {fortran_type} X(..)", "  INTEGER SIZE, IERROR", "END SUBROUTINE"
    return "\n".join([*lines, "END INTERFACE", "END MODULE", ""])


# ---- Entry points ----


class _Wrapper:
    """The C statements that turn one Fortran call into a C call."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.formals = [f"void *{each.name}" for each in _passed(signature)]
        self.formals += ["int *ierror"] * _has_ierror(signature)
        self.before: list[str] = []
        self.after: list[str] = []
        self.arguments = [*map(self._argument, signature.parameters)]

    def _temporary(self, parameter: Parameter, value: str) -> str:
        self.before.append(f"void *{parameter.name}_in_c = {value};")
        self.after.append(f"free({parameter.name}_in_c);")
        return f"{parameter.name}_in_c"

    def _string(self, parameter: Parameter) -> str:
        name, kind = parameter.name, parameter.kind_name
        self.formals.append(f"int {name}_length")
        if parameter.intent:
            self.after.append(f"fill_string({name}, {name}_length, {name}_in_c);")
            return self._temporary(parameter, f"c_room({name}_length)")
        count = ", *(int *)count" * (kind in ("commands", "argvs"))
        value = f"c_{kind}({name}, {name}_length{count})"
        if parameter.is_raw:  # it counts only at the root, and has no blank end elsewhere
            value = f"is_root(comm, root) ? {value} : NULL"
        return self._temporary(parameter, value)

    def _argument(self, parameter: Parameter) -> str:
        name, kind = parameter.name, parameter.kind_name
        value = f"*({parameter.kind.c} *){name}"
        if not parameter.kind.fortran:
            return "0"
        if parameter.kind.fortran.startswith("CHARACTER"):
            return self._string(parameter)
        if kind in ("buffer", "status", "weights", "errcodes", "procedure"):
            return f"c_{kind}({name})"
        if kind == "detached":
            self.before.append(f"(void){name};")
            return "&(void *){0}"
        if kind == "file":
            self.before.append(f"MPI_File {name}_in_c = (MPI_File)(intptr_t)*(int *){name};")
            self.after += [f"*(int *){name} = (intptr_t){name}_in_c;"] * bool(parameter.intent)
            return f"{'&' * bool(parameter.intent)}{name}_in_c"
        if kind in ("limit", "capacity"):
            text = next(
                each.name for each in self.signature.parameters if name in (each.length or "")
            )
            limit = f"({value} < {text}_length ? {value} : {text}_length)"
            if kind == "limit":
                return limit
            self.before.append(f"int given = {value} > 0 ? {limit} + 1 : {value}, needed = given;")
            self.after.append(
                f"if (needed != given || *(char *){text}_in_c != NOT_WRITTEN) {value} = needed - 1;"
            )
            return "&needed"
        if kind == "index":
            count = f"*(int *){parameter.length}" if parameter.is_array else "1"
            self.before.append(f"{count if parameter.is_array else value} = MPI_UNDEFINED;")
            self.after.append(f"count_from_one({name}, {count});")
        return name if parameter.is_address else value

    def definition(self, prefix: str, suffix: str) -> str:
        signature = self.signature
        is_in_c = signature.language != "fortran"
        call = f"{prefix * is_in_c}{signature.symbol}({', '.join(self.arguments)})"
        if signature.result:
            statements = [f"return {call};"]
        else:
            site = "mpiaio_thread_state.fortran_site = "
            statements = [*self.before, f"{'*ierror = ' * _has_ierror(signature)}{call};"]
            if "local" not in signature.flags:
                statements.insert(-1, f"{site}__builtin_return_address(0);")
            statements += self.after
        name = (prefix + signature.name + suffix).lower()
        head = f"{signature.result.c if signature.result else 'void'} {name}_"
        return (
            f"EXPORTED __attribute__((weak)) {head}({', '.join(self.formals) or 'void'}) {{\n"
            + "".join(f"    {statement}\n" for statement in statements)
            + f'}}\nMANGLINGS({name}, "{name.upper()}");'
        )


def entry_points() -> str:
    """Each mpi_ name calls C's MPI_ name, so a tool that is written for C sees Fortran's calls."""
    parts = ['#include "fortran.h"']
    for signature in fortran_signatures():
        if signature.language == "fortran":
            parts.append(f"EXPORTED {c.prototype(signature)};")
        # The standard names a second procedure, for a `baseptr` of TYPE(C_PTR).
        suffixes = [""] + ["_cptr" for each in signature.parameters if each.name == "baseptr"]
        parts += starmap(_Wrapper(signature).definition, product(("", "P"), suffixes))
    sizes = {f"mpiaio_sizeof_{name.lower()}_": size for name, (_, size) in _SIZED_TYPES.items()}
    for name, shape in product(_MPICH_SIZED_TYPES, ("", "v")):
        sizes[f"__mpi_sizeofs_MOD_mpi_sizeof_{name}{shape}"] = int(name.lstrip(ascii_lowercase))
    for name, size in sizes.items():
        head = f"void {name}(void *x, int *size, int *ierror)"
        parts.append(f"EXPORTED {head} {{ (void)x, *size = {size}, *ierror = MPI_SUCCESS; }}")
    return "\n\n".join(parts) + "\n"
