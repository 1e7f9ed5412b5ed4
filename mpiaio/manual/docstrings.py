"""Reading a function's Google-style docstring, and its signature as it is written."""

import ast
import functools
import inspect
import re
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_origin

_HEADING = re.compile(r"^(Args|Attributes|Returns|Raises):\n", re.MULTILINE)
_CLAUSE_END = re.compile(r"[;.] (?=`ERR_)")
_NAMES_ONLY = re.compile(r"`\w+`(, `\w+`)*")


class Docstring(NamedTuple):
    paragraphs: list[str]
    arguments: dict[str, str]
    attributes: dict[str, str]
    returns: str
    errors: list[str]  # each begins with an error class or an exception's name


class Parameter(NamedTuple):
    name: str  # with its stars
    annotation: str
    default: str

    def __str__(self) -> str:
        text = f"{self.name}: {self.annotation}" if self.annotation else self.name
        return f"{text} = {self.default}" if self.default else text


class PythonSignature(NamedTuple):
    parameters: list[Parameter]
    result: str
    has_setter: bool


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _items(section: str) -> list[tuple[str, str]]:
    """The `name: text` pairs of a section. Deeper lines continue an item."""
    items = re.split(r"\n(?=\S)", textwrap.dedent(section).strip())
    parts = (item.partition(":") for item in items if item)
    return [(name, _one_line(text)) for name, _, text in parts]


def _errors(section: str) -> list[str]:
    errors = []
    for exception, text in _items(section):
        if exception != "Exception":
            errors.append(f"`{exception}`: {text}")
            continue
        for clause in _CLAUSE_END.split(text.removesuffix(".")):
            errors += clause.split(", ") if _NAMES_ONLY.fullmatch(clause) else [f"{clause}."]
    return errors


def parse_docstring(text: str | None) -> Docstring:
    prose, *rest = _HEADING.split(inspect.cleandoc(text or ""))
    sections = dict(zip(rest[::2], rest[1::2], strict=True))
    return Docstring(
        [_one_line(paragraph) for paragraph in prose.split("\n\n") if paragraph.strip()],
        dict(_items(sections.get("Args", ""))),
        dict(_items(sections.get("Attributes", ""))),
        _one_line(sections.get("Returns", "")),
        _errors(sections.get("Raises", "")),
    )


def _annotation(node: ast.expr | None, scope: Mapping[str, object]) -> str:
    """As it is written, but with private aliases spelled out, since nobody can look them up."""

    def spell_out(name: re.Match[str]) -> str:
        value = scope.get(name[0])
        if get_origin(value) is None:
            return name[0]
        return re.sub(r"\b([a-z_]+\.)+|ForwardRef\(('\w+')\)", r"\2", str(value)).replace("'", "")

    if node is None:
        return ""
    is_quoted = isinstance(node, ast.Constant) and isinstance(node.value, str)
    text = ast.literal_eval(node) if is_quoted else ast.unparse(node)
    return re.sub(r"\b_\w+", spell_out, re.sub(r"\b_?T(_co)?\b", "T", text))


@functools.cache
def _stub_functions() -> list[tuple[str, ast.FunctionDef]]:
    """The functions and methods in the extension module's stubs, each with its qualified name."""
    root = Path(__file__).parents[2]
    functions = []
    for part in ast.parse((root / "mpiaio/_binding.pyi").read_text()).body:
        assert isinstance(part, ast.ImportFrom) and part.module
        stub = ast.parse((root / f"{part.module.replace('.', '/')}.pyi").read_text())
        scopes = {
            f"{node.name}.": node.body for node in stub.body if isinstance(node, ast.ClassDef)
        }
        for prefix, body in {"": stub.body, **scopes}.items():
            functions += [(prefix + f.name, f) for f in body if isinstance(f, ast.FunctionDef)]
    return functions


def _definition(item: Any) -> tuple[ast.FunctionDef, Mapping[str, object], bool]:
    """An item's `def`, the globals that it names, and whether it is a property with a setter."""
    function: Any = item.fget if isinstance(item, property) else getattr(item, "__func__", item)
    function = inspect.unwrap(function)
    if inspect.isfunction(function):
        node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        assert isinstance(node, ast.FunctionDef)
        return node, function.__globals__, getattr(item, "fset", None) is not None
    # A compiled one has its annotations in a stub, where a setter follows its getter, and where
    # the members of `BaseRequest` are those of `Request`.
    wanted = function.__qualname__.replace("BaseRequest.", "Request.")
    first, *others = [node for name, node in _stub_functions() if name == wanted]
    return first, {}, bool(others)


def parse_signature(item: object) -> PythonSignature:
    """From the source, where a default is still `ANY_SOURCE` and not a number."""
    node, scope, has_setter = _definition(item)
    declared = node.args

    def parameter(argument: ast.arg, default: ast.expr | None = None, stars: str = "") -> Parameter:
        text = "" if default is None else ast.unparse(default)
        return Parameter(stars + argument.arg, _annotation(argument.annotation, scope), text)

    positional = [*declared.posonlyargs, *declared.args]
    defaults = [None] * (len(positional) - len(declared.defaults)) + declared.defaults
    parameters = list(map(parameter, positional, defaults))
    if declared.vararg:
        parameters.append(parameter(declared.vararg, stars="*"))
    elif declared.kwonlyargs:
        parameters.append(Parameter("*", "", ""))
    parameters += map(parameter, declared.kwonlyargs, declared.kw_defaults)
    if declared.kwarg:
        parameters.append(parameter(declared.kwarg, stars="**"))
    return PythonSignature(
        [found for found in parameters if found.name not in ("self", "cls")],
        _annotation(node.returns, scope),
        has_setter,
    )
