"""A call's forms in C and Fortran, from the table that libmpi is generated from."""

import textwrap
from collections.abc import Iterable

from mpiaio.libmpi.generate import c, fortran
from mpiaio.libmpi.table import Signature, signatures

_WIDTH = 76


def _wrapped(text: str, indent: str = "") -> str:
    """Lines end only between parameters."""
    wrapper = textwrap.TextWrapper(_WIDTH, indent, indent + "    ", break_long_words=False)
    return wrapper.fill(text.replace(" ", "\0").replace(",\0", ", ")).replace("\0", " ")


def _in_fortran(signature: Signature) -> str:
    names: dict[str, list[str]] = {}  # by type
    for declaration in fortran.declarations(signature):
        fortran_type, _, name = declaration.replace("DOUBLE ", "DOUBLE\0").partition(" ")
        names.setdefault(fortran_type, []).append(name)
    result = f"{signature.result.fortran} " if signature.result else ""
    heading = f"{result}{signature.name.upper()}({', '.join(fortran.argument_names(signature))})"
    lines = [_wrapped(f"{kind} {', '.join(each)}", "  ") for kind, each in names.items()]
    return "\n".join([_wrapped(heading), *lines])


def forms_of(standard_names: Iterable[str]) -> dict[str, str]:
    """By language. They include the large-count forms."""
    wanted = {name + suffix for name in standard_names for suffix in ("", "_c", "_x")}
    found = [each for each in signatures() if each.name in wanted]
    forms = {
        "C": [_wrapped(c.prototype(each)) for each in found if each.language != "fortran"],
        "Fortran": [_in_fortran(each) for each in found if each.language != "c"],
    }
    return {language: "\n".join(texts) for language, texts in forms.items() if texts}
