"""An item's entry: its own docstring, filled out from the call it refers to and the glossary."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from mpiaio.manual import catalog, glossary
from mpiaio.manual.bindings import forms_of
from mpiaio.manual.docstrings import Docstring, Parameter, parse_docstring, parse_signature
from mpiaio.manual.standard import replaced_by, standard_names

# How a docstring begins that leaves the rest to another's.
_REFERENCE = re.compile(r"(Like |As |The same as |Return |See |Start |)`([\w.]+)`(.*)")
_ERROR_CLASS = re.compile(r"ERR_\w+")
_LINE_LENGTH = 76


@dataclass
class Entry:
    """Texts are Markdown with nothing but `code` in it."""

    name: str
    synopsis: str = ""
    paragraphs: list[str] = field(default_factory=list)
    parameters: dict[Parameter, str] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)
    result: str = ""
    errors: list[str] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)  # such as its I-form
    bindings: dict[str, str] = field(default_factory=dict)  # its prototypes, by language


@functools.cache
def entry(name: str) -> Entry:
    """The entry for an item or a constant of the catalog."""
    if name not in catalog.items():
        return _constant(name)
    item = catalog.items()[name]
    return _class(name, item) if isinstance(item, type) else _member(name)


def _constant(name: str) -> Entry:
    value, MPI = catalog.constants()[name], catalog.namespace()
    kind = type(value).__name__
    if name.startswith("ERR_"):
        text = f"An error class: {MPI.Get_error_string(value)}."
    else:
        text = f"A predefined `{kind}`." if kind in catalog.items() else "A constant."
    synopsis = f"{name} = {value}" if type(value) is int else f"{name}: {kind}"
    return Entry(name, synopsis, [text])


def _class(name: str, cls: type) -> Entry:
    if catalog.is_alias(name, cls):
        return Entry(name, f"{name} = {cls.__name__}", [f"Another name for `{cls.__name__}`."])
    docstring = parse_docstring(cls.__doc__)
    parents = catalog.lineage(name)[1:2]
    return Entry(
        name,
        f"class {name}" + "".join(f"({parent})" for parent in parents),
        docstring.paragraphs,
        {Parameter(key, "", ""): text for key, text in docstring.arguments.items()},
        docstring.attributes,
    )


def _member(name: str) -> Entry:
    item = catalog.items()[name]
    docstring, signature = parse_docstring(item.__doc__), parse_signature(item)
    returned = re.sub(r"\bSelf\b", catalog.split(name)[0], signature.result)
    model = _model(name, docstring)
    found = Entry(name, paragraphs=[*docstring.paragraphs, *_borrowed_prose(name, model)])
    found.facts = _facts(name)
    found.bindings = forms_of([*standard_names(name), *replaced_by(name)])
    if catalog.is_property(item):
        remark = "  # can be assigned" if signature.has_setter else ""
        found.synopsis = f"{name}: {returned}{remark}"
        return found
    found.synopsis = _synopsis(name, signature.parameters, returned)
    found.parameters = {
        parameter: _describe(name, parameter, docstring, model)
        for parameter in signature.parameters
        if parameter.name != "*"
    }
    found.result = _result(name, docstring, returned)
    found.errors = _errors(found, docstring, model)
    return found


def _model(name: str, docstring: Docstring) -> Entry | None:
    """The entry of the call that this one is a form of, or that its docstring begins with."""
    model = catalog.blocking_forms().get(name)
    if not model and docstring.paragraphs and (match := _REFERENCE.match(docstring.paragraphs[0])):
        scope, _, member = match[2].rpartition(".")
        owner = {"": catalog.split(name)[0], "MPI": "", "comm": "Comm"}.get(scope, scope)
        # "Return `a`, `b` and `c`" does not stand for `a`.
        if match[1] not in ("Return ", "") or match[3] == "." or member[0].isupper():
            model = catalog.resolve(owner, member)
    return entry(model) if model and model != name else None


def _borrowed_prose(name: str, model: Entry | None) -> list[str]:
    if model is None:
        return []
    first, *rest = model.paragraphs
    if name not in catalog.blocking_forms():
        rest = [text for text in rest if re.match(r"`[\w.]+`: ", text)]
    return [f"`{model.name}`: {first}", *rest]


def _synopsis(name: str, parameters: list[Parameter], returned: str) -> str:
    item = catalog.items()[name]
    heading = f"@{type(item).__name__}\n" if isinstance(item, classmethod | staticmethod) else ""
    line = f"{name}({', '.join(map(str, parameters))}) -> {returned}"
    if len(line) > _LINE_LENGTH and parameters:
        lines = "".join(f"    {parameter},\n" for parameter in parameters)
        line = f"{name}(\n{lines}) -> {returned}"
    return heading + line


def _describe(name: str, parameter: Parameter, docstring: Docstring, model: Entry | None) -> str:
    key = parameter.name.lstrip("*")
    # Another call's parameter of this name but of another type is no guide.
    inherited = {
        theirs.name: text
        for theirs, text in (model.parameters.items() if model else ())
        if theirs.annotation == parameter.annotation or name in catalog.blocking_forms()
    }
    shared = (glossary.PARAMETERS.get(scope, {}) for scope in _scopes(name))
    text = (
        docstring.arguments.get(key)
        or docstring.arguments.get(parameter.name)
        or glossary.PARAMETERS.get(name, {}).get(key)
        or inherited.get(parameter.name)
        or next((table[key] for table in shared if key in table), "")
    )
    form = glossary.BUFFER_FORMS.get(parameter.annotation.partition(" ")[0])
    return f"{text} {form}" if form and "[buffer" not in text and _is_used(text) else text


def _is_used(description: str) -> bool:
    return not description.startswith("Ignored")


def _scopes(name: str) -> list[str]:
    return [*catalog.lineage(catalog.split(name)[0]), ""]


def _result(name: str, docstring: Docstring, returned: str) -> str:
    awaited = re.fullmatch(r"\w*[Rr]equest\[(.+)\]", returned)
    if docstring.returns or not awaited:
        return docstring.returns or f"`{returned}`."
    request, value = "A request", awaited[1]
    if returned.startswith("Prequest"):
        request = "An inactive `Prequest`, for `Start`"
    blocking = catalog.items().get(catalog.blocking_forms().get(name, ""))
    detail = parse_docstring(blocking.__doc__).returns if blocking else ""
    return f"{request}. Awaiting it gives `{value}`. {detail}".rstrip()


def _errors(found: Entry, docstring: Docstring, model: Entry | None) -> list[str]:
    """Its own, then its model's, then the common ones: the first to explain a class counts."""
    errors = docstring.errors + _inherited_errors(found, model)
    explained = {name for text in errors if " " in text for name in _ERROR_CLASS.findall(text)}
    for text in _common_errors(found):
        error_class = _ERROR_CLASS.findall(text)[0]
        if error_class not in explained:
            explained.add(error_class)
            errors.append(text)
    return [text for text in dict.fromkeys(errors) if text.strip("`") not in explained]


def _inherited_errors(found: Entry, model: Entry | None) -> list[str]:
    if model is None:
        return []
    if found.name in catalog.blocking_forms():
        return model.errors
    if ", but" in found.paragraphs[0]:
        return []
    # What the model says of a parameter that this call lacks, or of buffers, does not apply.
    names = {parameter.name for parameter in found.parameters}
    absent = {parameter.name for parameter in model.parameters} - names
    if not _takes_buffers(found) and _takes_buffers(model):
        absent |= {"count", "truncate"}
    unfit = {f"ERR_{word.upper()}" for word in absent}
    return [text for text in model.errors if not unfit & set(_ERROR_CLASS.findall(text))]


def _takes_buffers(found: Entry) -> bool:
    return any(
        "BufSpec" in parameter.annotation and _is_used(text)
        for parameter, text in found.parameters.items()
    )


def _common_errors(found: Entry) -> list[str]:
    scopes, member = _scopes(found.name), catalog.split(found.name)[1]
    errors = [
        table[parameter.name]
        for table in (glossary.PARAMETER_ERRORS.get(scope, {}) for scope in scopes)
        for parameter in found.parameters
        if parameter.name in table
    ]
    if _takes_buffers(found):
        errors.append(glossary.BUFFER_ERROR)
    can_wait = "Comm" in scopes and catalog.i_form(found.name) is not None
    if can_wait and not member.endswith("_buffer") and not member.startswith("Dup"):
        errors.append(glossary.WAITING_ERROR)
    if catalog.is_method(catalog.items()[found.name]) and (member[0].isupper() or can_wait):
        errors += [glossary.NULL_ERRORS[scope] for scope in scopes if scope in glossary.NULL_ERRORS]
    return errors


def _facts(name: str) -> dict[str, str]:
    twin = catalog.other_case(name)
    blocking = catalog.blocking_forms().get(name)
    is_lowercase = catalog.split(name)[1][0].islower()
    related: dict[str, Sequence[str | None]] = {
        "Standard name": standard_names(name),
        "Replaces": replaced_by(name),
        "Blocking form": [blocking],
        "I-form": [catalog.i_form(blocking or name)],
        "Persistent form": [catalog.persistent_form(blocking or name)],
        "For buffers" if is_lowercase else "For objects": [twin],
    }
    return {
        label: ", ".join(f"`{other}`" for other in others)
        for label, others in related.items()
        if any(others) and name not in others
    }
