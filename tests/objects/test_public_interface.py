"""The namespace as a whole: mpi4py's names and signatures, I-forms, and docstrings."""

import ast
import functools
import importlib.util
import inspect
import textwrap
from pathlib import Path

import pytest
from mpi_checks import unavailable

from mpiaio import MPI

# In MPI, "I" before a probe means "look now".
IRREGULAR_I_FORMS = {
    "Probe": "Iprobe_wait",
    "probe": "iprobe_wait",
    "Mprobe": "Improbe_wait",
    "mprobe": "improbe_wait",
}


def public_calls():
    """Each function and method once, as (its owner, its name, the callable)."""
    for name in dir(MPI):
        value = getattr(MPI, name)
        if name.startswith("_"):
            continue
        if inspect.isroutine(value):
            yield MPI, name, value
        elif inspect.isclass(value) and not issubclass(value, BaseException):
            for member, method in inspect.getmembers(value, inspect.isroutine):
                if not member.startswith("_"):
                    yield value, member, method


@functools.cache
def calls_in(function):
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call)]


def can_wait(function, owner, seen):
    """Whether it calls `block`, itself or through its module's functions or its class's methods."""
    function = inspect.unwrap(getattr(function, "__func__", function))
    if not inspect.isfunction(function) or function in seen:
        return False
    seen.add(function)
    for node in calls_in(function):
        match node:
            case ast.Call(ast.Name("block") | ast.Attribute(attr="block" | "run")):
                return True
            case ast.Call(ast.Name(name)):
                callee = function.__globals__.get(name)
            case ast.Call(ast.Attribute(ast.Name("self" | "cls"), name)):
                callee = getattr(owner, name, None)
            case _:
                continue
        module = getattr(callee, "__module__", None) or ""  # a compiled method has none
        if module.startswith("mpiaio") and can_wait(callee, owner, seen):
            return True
    return False


def i_form(name):
    regular = ("I" if name[0].isupper() else "i") + name.lower()
    return IRREGULAR_I_FORMS.get(name, regular)


def needs_no_i_form(owner, name):
    return (
        issubclass(owner if inspect.isclass(owner) else object, MPI.Request)  # awaited instead
        or name.lower() == "iprobe"  # only looks
        or name == "free"  # calls Free, Close or Finalize
        or name == "Clone"  # is Dup
        or name.endswith("_end")  # finishes what `_begin` started
    )


def test_every_call_that_can_wait_has_an_i_form():
    waiting = [
        (owner, name)
        for owner, name, call in public_calls()
        if not needs_no_i_form(owner, name) and can_wait(call, owner, set())
    ]
    assert {(MPI.Comm, "Split"), (MPI.Comm, "Barrier"), (MPI.Cartcomm, "Sub")} <= set(waiting)
    lacking = [f"{o.__name__}.{name}" for o, name in waiting if not hasattr(o, i_form(name))]
    assert not lacking


def test_an_i_form_takes_the_arguments_of_its_blocking_form():
    def parameters(call):
        found = inspect.signature(call).parameters.values()
        return [(p.name, p.default) for p in found if p.name != "status"]

    different = [
        f"{owner.__name__}.{name}"
        for owner, name, call in public_calls()
        if hasattr(owner, i_form(name))
        and parameters(call) != parameters(getattr(owner, i_form(name)))
    ]
    assert not different


def test_every_public_call_has_a_docstring():
    assert not [f"{o.__name__}.{name}" for o, name, call in public_calls() if not call.__doc__]


def declarations(body, owner, prefix=""):
    """What a stub declares: (the dotted name, our object or None, the node)."""
    for node in body:
        match node:
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.AnnAssign(ast.Name(name)):
                pass
            case ast.Assign([ast.Name(name)]):
                pass
            case _:
                continue
        yield prefix + name, getattr(owner, name, None), node
        if isinstance(node, ast.ClassDef) and hasattr(owner, name):
            yield from declarations(node.body, getattr(owner, name), f"{name}.")


@pytest.fixture(scope="module")
def mpi4py_declarations():
    spec = importlib.util.find_spec("mpi4py")
    if spec is None:
        unavailable("it needs mpi4py")
    stub = ast.parse(Path(spec.origin).with_name("MPI.pyi").read_text())
    return list(declarations(stub.body, MPI))


def test_we_have_every_name_of_mpi4py(mpi4py_declarations):
    missing = [name for name, ours, _ in mpi4py_declarations if ours is None]
    assert not missing


def stub_parameters(node):
    names = [argument.arg for argument in node.args.args]
    defaults = [eval(ast.unparse(default), vars(MPI)) for default in node.args.defaults]
    defaults = [inspect.Parameter.empty] * len(names) + defaults
    return list(zip(names, defaults[len(defaults) - len(names) :], strict=True))


def test_we_have_the_parameters_and_defaults_of_mpi4py(mpi4py_declarations):
    different = []
    for name, ours, node in mpi4py_declarations:
        if not isinstance(node, ast.FunctionDef) or not callable(ours) or "__" in name:
            continue
        theirs = [pair for pair in stub_parameters(node) if pair[0] not in ("self", "cls")]
        mine = [
            (p.name, p.default)
            for p in inspect.signature(ours).parameters.values()
            if p.kind is p.POSITIONAL_OR_KEYWORD and p.name != "self"
        ]
        for position, (parameter, default) in enumerate(theirs):
            accepted = mine[position] if position < len(mine) else (None, None)
            if accepted[0] != parameter or default not in (..., accepted[1]):
                different.append(f"{name}({parameter})")
    assert not different
