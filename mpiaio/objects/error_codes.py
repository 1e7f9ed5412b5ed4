"""Looking up error codes, and adding the program's own."""

import itertools
import operator

from mpiaio import errors
from mpiaio.errors import class_of_code, string_of_code
from mpiaio.objects.text import text_of

_unused_codes = itertools.count(errors.ERR_LASTCODE + 1)


def last_used_class() -> int:
    return max(class_of_code.copy().values())  # another thread may be adding one


def _bad_argument(detail: str) -> errors.MPIError:
    return errors.MPIError(errors.ERR_ARG, detail)


def _class_of(code: int) -> int:
    if operator.index(code) not in class_of_code:
        raise _bad_argument(f"{code} is not an error code")
    return class_of_code[code]


def _class_of_added(code: int) -> int:
    if operator.index(code) <= errors.ERR_LASTCODE:
        raise _bad_argument(f"error code {code} was not added by the program")
    return _class_of(code)


def _remove(code: int) -> None:
    if code in string_of_code:
        raise _bad_argument(f"error code {code} still has a string")
    del class_of_code[code]


def Get_error_class(errorcode: int) -> int:
    """Return the class of an error code."""
    return _class_of(errorcode)


def Get_error_string(errorcode: int) -> str:
    """Return the description of an error code."""
    _class_of(errorcode)
    return string_of_code.get(operator.index(errorcode), "")


def Add_error_class() -> int:
    """Add an error class to this process, and return it."""
    errorclass = next(_unused_codes)
    class_of_code[errorclass] = errorclass
    return errorclass


def Add_error_code(errorclass: int) -> int:
    """Add an error code to a class, and return it."""
    if _class_of(errorclass) != errorclass:
        raise _bad_argument(f"{errorclass} is an error code, not a class")
    errorcode = next(_unused_codes)
    class_of_code[errorcode] = errorclass
    return errorcode


def Add_error_string(errorcode: int, string: str) -> None:
    """Describe an added error code or class."""
    _class_of_added(errorcode)
    string_of_code[errorcode] = text_of(string, "an error string")


def Remove_error_class(errorclass: int) -> None:
    """Remove an added error class, which must have no codes and no string left."""
    if _class_of_added(errorclass) != errorclass:
        raise _bad_argument(f"{errorclass} is an error code, not a class")
    if operator.countOf(class_of_code.copy().values(), errorclass) > 1:
        raise _bad_argument(f"error class {errorclass} still has codes")
    _remove(errorclass)


def Remove_error_code(errorcode: int) -> None:
    """Remove an added error code, which must have no string left."""
    if _class_of_added(errorcode) == errorcode:
        raise _bad_argument(f"{errorcode} is an error class, not a code")
    _remove(errorcode)


def Remove_error_string(errorcode: int) -> None:
    """Remove the description of an added error code or class."""
    _class_of_added(errorcode)
    string_of_code.pop(errorcode, None)
