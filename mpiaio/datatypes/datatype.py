"""The Datatype class."""

from typing import Any, Self

from mpiaio import errors
from mpiaio._binding import TypeContents, TypeState
from mpiaio.constants import COMBINER_NAMED
from mpiaio.datatypes import combiners
from mpiaio.datatypes.constructors import TypeConstructors
from mpiaio.datatypes.named import CODES, NULL_STATE, Scalar
from mpiaio.datatypes.packing import Packing

_Contents = tuple[list[int], list[int], list[int], list["Datatype"]]


class Datatype(TypeConstructors, Packing, null=NULL_STATE, error=errors.ERR_TYPE):
    """A description of where an item's values lie in memory, and what kind of values they are."""

    __slots__ = ()

    def __new__(cls, datatype: "Datatype | None" = None) -> Self:
        return super().__new__(cls, datatype)

    def Commit(self) -> Self:
        """Allow the type to be used on data, and return it."""
        self._live().is_committed = True
        return self

    def Free(self) -> None:
        """Make this handle null. Operations in flight, and types made from it, are unaffected.

        Raises:
            Exception: `ERR_TYPE` if it is null or named.
        """
        state = self._freeable()
        if state.drop_handle():
            if state.attributes:
                self._delete_attributes()
            self._release()
        else:
            self._make_null()

    def Get_size(self) -> int:
        """Return the number of bytes of data in one item, without its gaps."""
        return self.size

    def Get_extent(self) -> tuple[int, int]:
        """Return the lower bound and the extent."""
        return self.lb, self.extent

    @property
    def ub(self) -> int:
        """The upper bound: `lb + extent`."""
        return self.lb + self.extent

    def Get_true_extent(self) -> tuple[int, int]:
        """Return the lower bound and the extent of the data itself, ignoring any resizing."""
        typerep = self._live().typerep
        return typerep.low, typerep.high - typerep.low

    @property
    def true_extent(self) -> int:
        """The number of bytes from an item's lowest byte of data to its highest."""
        typerep = self._live().typerep
        return typerep.high - typerep.low

    @property
    def true_lb(self) -> int:
        """The displacement of an item's lowest byte of data."""
        return self._live().typerep.low

    @property
    def true_ub(self) -> int:
        """The displacement just past an item's highest byte of data."""
        return self._live().typerep.high

    def Get_envelope(self) -> tuple[int, int, int, int, int]:
        """Return the lengths of the four lists of `Get_contents`, and the combiner."""
        contents = self._live().contents
        return contents.combiner.envelope(contents) if contents else (0, 0, 0, 0, COMBINER_NAMED)

    @property
    def envelope(self) -> tuple[int, int, int, int, int]:
        """See `Get_envelope`."""
        return self.Get_envelope()

    @property
    def combiner(self) -> int:
        """The `COMBINER_` constant of the constructor that made the type."""
        contents = self._live().contents
        return COMBINER_NAMED if contents is None else contents.combiner.number

    def Get_contents(self) -> _Contents:
        """Return the constructor's arguments, as integers, addresses, large counts and types.

        Raises:
            Exception: `ERR_TYPE` for a named type.
        """
        contents = self._live().contents
        if contents is None:
            raise self._error(f"{self.name} is a named type, so no constructor made it")
        combiner = contents.combiner
        integers, counts = contents.numbers(combiner.integers), contents.numbers(combiner.counts)
        return integers, [], counts, [*map(another_handle, contents.inputs)]

    @property
    def contents(self) -> _Contents:
        """See `Get_contents`."""
        return self.Get_contents()

    def decode(self) -> tuple["Datatype", str, dict[str, Any]]:
        """Return the type that this one was made from, the combiner's name, and the arguments."""
        contents = self._live().contents
        if contents is None:
            return self, "NAMED", {}
        return _decoded(contents, [*map(another_handle, contents.inputs)])

    def _reduce_created(self) -> tuple[Any, ...]:
        contents = self._state.contents
        assert contents is not None
        return _datatype_create, _decoded(contents, [*map(Datatype._wrap, contents.inputs)])

    @property
    def is_named(self) -> bool:
        """Whether the type is one of the constants in `MPI`."""
        return self._live().contents is None

    @property
    def is_predefined(self) -> bool:
        """Whether the type is null, named, or from one of the `Create_f90_` calls."""
        contents = self._state.contents
        return contents is None or contents.combiner in combiners.FORTRAN_KINDS

    def _scalar(self) -> Scalar | None:
        """The kind of value of an elementary type, or of a copy of one."""
        state = self._state
        while state.contents and state.contents.combiner is combiners.DUP:
            (state,) = state.contents.inputs
        if state.contents and state.contents.combiner in combiners.FORTRAN_KINDS:
            ((_, state),) = state.parts
        return state.scalar

    def tocode(self) -> str:
        """Return the NumPy type code of an elementary type.

        Raises:
            ValueError: For any other type.
        """
        code = _typecode(self)
        if code is None:
            raise ValueError(f"{self!r} has no type code")
        return code

    @classmethod
    def fromcode(cls, code: str) -> "Datatype":
        """Return the named type for a NumPy type code, such as `"d"` or `"i4"`.

        Raises:
            ValueError: If there is none.
        """
        if code not in CODES:
            raise ValueError(f"no MPI datatype has the type code {code!r}")
        datatype: Datatype = CODES[code].committed_type().datatype
        return datatype

    @property
    def typestr(self) -> str:
        """NumPy's type string, such as `"f8"`; `"V"` and the extent if there is none."""
        scalar = self._scalar()
        return scalar.typestr if scalar else f"V{max(self.extent, 0)}" if self else ""

    @property
    def typechar(self) -> str:
        """NumPy's letter for the type, such as `"d"`; `"V"` if there is none."""
        scalar = self._scalar()
        return scalar.typechar if scalar else "V" if self else ""


def another_handle(state: TypeState) -> Datatype:
    """A handle for the program to free, which leaves the type alive for the others."""
    state.add_handle()
    return Datatype._wrap(state)


def _decoded(
    contents: TypeContents, inputs: list[Datatype]
) -> tuple[Datatype, str, dict[str, Any]]:
    combiner = contents.combiner
    parameters = combiner.keywords(contents.arguments)
    if combiner.has_many_inputs:
        return Datatype(), combiner.name, {**parameters, "datatypes": inputs}
    return inputs[0] if inputs else Datatype(), combiner.name, parameters


def _datatype_create(
    datatype: Datatype, combiner: str, params: dict[str, Any], free: bool = False
) -> Datatype:
    """Make and commit the type that `Datatype.decode` described."""
    created: Datatype = getattr(datatype, f"Create_{combiner.lower()}")(**params)
    if free:
        for old in params.get("datatypes", [datatype]):
            old.free()
    return created.Commit()


def _datatype_decode(
    datatype: Datatype, mark: bool = False
) -> tuple[Datatype, str, dict[str, Any]]:
    """`Datatype.decode`. Types need no `mark` to be reclaimed."""
    return datatype.decode()


def _typecode(datatype: Datatype) -> str | None:
    """The NumPy type code of an elementary type."""
    scalar = datatype._scalar()
    return (scalar.code or None) if scalar else None


def _typealign(datatype: Datatype) -> int | None:
    """The alignment of an elementary or pair type."""
    is_pair = datatype._state.element is datatype._state
    return datatype._state.alignment if is_pair or datatype._scalar() else None
