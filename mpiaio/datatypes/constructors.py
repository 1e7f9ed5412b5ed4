"""The calls that make datatypes."""

from collections.abc import Sequence
from operator import index
from typing import Any, Final, Self

from mpiaio import errors
from mpiaio._binding import BaseDatatype, TypeState, make_type
from mpiaio.constants import (
    ORDER_C,
    TYPECLASS_COMPLEX,
    TYPECLASS_INTEGER,
    TYPECLASS_LOGICAL,
    TYPECLASS_REAL,
)
from mpiaio.datatypes import combiners
from mpiaio.datatypes.named import NAMED, NULL_STATE, PAIR_VALUES
from mpiaio.objects.attributes import Attributes

_TYPECLASSES: Final = {
    TYPECLASS_REAL: "REAL",
    TYPECLASS_INTEGER: "INTEGER",
    TYPECLASS_COMPLEX: "COMPLEX",
    TYPECLASS_LOGICAL: "LOGICAL",
}

# The same arguments give the same Fortran type.
_fortran_types: dict[tuple[Any, ...], TypeState] = {}


class TypeConstructors(Attributes[TypeState], BaseDatatype):
    __slots__ = ()

    def Dup(self) -> Self:
        """Make a copy, committed if this type is, with the attributes whose keys say so."""
        duplicate = self._derive(combiners.DUP)
        state = self._state
        duplicate._state.is_committed = state.is_committed
        if state.attributes:
            self._copy_attributes(duplicate)
        return duplicate

    Create_dup = Dup

    def Create_contiguous(self, count: int) -> Self:
        """Make a type of `count` items in a row."""
        return self._derive(combiners.CONTIGUOUS, count)

    def Create_vector(self, count: int, blocklength: int, stride: int) -> Self:
        """Make a type of `count` blocks of `blocklength` items that start `stride` items apart."""
        return self._derive(combiners.VECTOR, count, blocklength, stride)

    def Create_hvector(self, count: int, blocklength: int, stride: int) -> Self:
        """Like `Create_vector`, with the stride in bytes."""
        return self._derive(combiners.HVECTOR, count, blocklength, stride)

    def Create_indexed(self, blocklengths: Sequence[int], displacements: Sequence[int]) -> Self:
        """Make a type of blocks, each with its own length and displacement, both in items."""
        return self._derive(combiners.INDEXED, blocklengths, displacements)

    def Create_hindexed(self, blocklengths: Sequence[int], displacements: Sequence[int]) -> Self:
        """Like `Create_indexed`, with the displacements in bytes."""
        return self._derive(combiners.HINDEXED, blocklengths, displacements)

    def Create_indexed_block(self, blocklength: int, displacements: Sequence[int]) -> Self:
        """Make a type of blocks of one length, each at its own displacement in items."""
        return self._derive(combiners.INDEXED_BLOCK, blocklength, displacements)

    def Create_hindexed_block(self, blocklength: int, displacements: Sequence[int]) -> Self:
        """Like `Create_indexed_block`, with the displacements in bytes."""
        return self._derive(combiners.HINDEXED_BLOCK, blocklength, displacements)

    @classmethod
    def Create_struct(
        cls,
        blocklengths: Sequence[int],
        displacements: Sequence[int],
        datatypes: Sequence["TypeConstructors"],
    ) -> Self:
        """Make a type of blocks, each with its own length, displacement in bytes, and type.

        The extent is padded as a C compiler would pad it, unless a member was resized.
        """
        olds = tuple(map(cls._state_of, datatypes))
        return cls._wrap(make_type(combiners.STRUCT, (blocklengths, displacements), olds))

    def Create_subarray(
        self,
        sizes: Sequence[int],
        subsizes: Sequence[int],
        starts: Sequence[int],
        order: int = ORDER_C,
    ) -> Self:
        """Make a type for a box within an array. Its extent is the whole array's.

        Args:
            sizes: The array's shape.
            subsizes: The box's shape.
            starts: The index of the box's first item.
            order: `ORDER_C` or `ORDER_FORTRAN`.

        Raises:
            Exception: `ERR_ARG` if the box does not fit in the array.
        """
        return self._derive(combiners.SUBARRAY, sizes, subsizes, starts, order)

    def Create_darray(
        self,
        size: int,
        rank: int,
        gsizes: Sequence[int],
        distribs: Sequence[int],
        dargs: Sequence[int],
        psizes: Sequence[int],
        order: int = ORDER_C,
    ) -> Self:
        """Make a type for one rank's share of an array that is dealt over a grid of ranks.

        Args:
            size: The number of ranks.
            rank: The rank whose share it is.
            gsizes: The array's shape.
            distribs: For each dimension, `DISTRIBUTE_BLOCK`, `DISTRIBUTE_CYCLIC` or
                `DISTRIBUTE_NONE`.
            dargs: For each dimension, the block length or `DISTRIBUTE_DFLT_DARG`.
            psizes: The grid's shape. Ranks fill it in C order.
            order: The array's order, `ORDER_C` or `ORDER_FORTRAN`.

        Raises:
            Exception: `ERR_ARG` if the grid or the blocks do not fit.
        """
        return self._derive(combiners.DARRAY, size, rank, gsizes, distribs, dargs, psizes, order)

    def Create_resized(self, lb: int, extent: int) -> Self:
        """Make a type with the same data, and another lower bound and extent, in bytes."""
        return self._derive(combiners.RESIZED, lb, extent)

    Resized = Create_resized

    @classmethod
    def Get_value_index(cls, value: "TypeConstructors", index: "TypeConstructors") -> Self:
        """Return the pair type for `MINLOC` and `MAXLOC`, or `DATATYPE_NULL` if there is none."""
        value_state, index_state = cls._state_of(value), cls._state_of(index)
        if value_state.scalar and index_state.scalar:
            for name in PAIR_VALUES:
                wanted = NAMED[name].signature, NAMED["INT"].signature
                if (value_state.signature, index_state.signature) == wanted:
                    return cls._wrap(NAMED[f"{name}_INT"])
        return cls._wrap(NULL_STATE)

    @classmethod
    def _fortran_type(cls, combiner: combiners.Combiner, *arguments: int) -> Self:
        key = (combiner, *map(index, arguments))
        if key not in _fortran_types:
            state = make_type(combiner, arguments, ())
            state.is_committed = True
            _fortran_types.setdefault(key, state)
        return cls._wrap(_fortran_types[key])

    @classmethod
    def Create_f90_integer(cls, r: int) -> Self:
        """Return the smallest Fortran integer type that holds `r` decimal digits."""
        return cls._fortran_type(combiners.F90_INTEGER, r)

    @classmethod
    def Create_f90_real(cls, p: int, r: int) -> Self:
        """Return the smallest Fortran real type with `p` digits and decimal exponents to `r`."""
        return cls._fortran_type(combiners.F90_REAL, p, r)

    @classmethod
    def Create_f90_complex(cls, p: int, r: int) -> Self:
        """Like `Create_f90_real`, for complex numbers."""
        return cls._fortran_type(combiners.F90_COMPLEX, p, r)

    @classmethod
    def Match_size(cls, typeclass: int, size: int) -> Self:
        """Return the Fortran type of a class, such as `TYPECLASS_REAL`, that has `size` bytes.

        Raises:
            Exception: `ERR_ARG` if there is none.
        """
        name = f"{_TYPECLASSES.get(index(typeclass))}{index(size)}"
        if name not in NAMED:
            detail = f"type class {typeclass} has no type of {size} bytes"
            raise errors.MPIError(errors.ERR_ARG, detail)
        return cls._wrap(NAMED[name])
