"""Objects of every kind that can be pickled, and what each one means in the constants' names.

`python stored_objects.py FILE` stores them. pickles-0.1.0.json.gz is the output of release 0.1.0.
"""

import base64
import gzip
import json
import operator
import pickle
import sys

import numpy as np

from mpiaio import MPI

ERROR_NAMES = [name for name in dir(MPI) if name.startswith("ERR_") or name == "SUCCESS"]
RANK_NAMES = ["ANY_SOURCE", "PROC_NULL", "ROOT", "UNDEFINED"]


def status(source, error):
    made = MPI.Status()
    made.source, made.tag, made.error, made.count, made.cancelled = source, 7, error, 1 << 33, True
    return made


def datatypes():
    block, cyclic, none = MPI.DISTRIBUTE_BLOCK, MPI.DISTRIBUTE_CYCLIC, MPI.DISTRIBUTE_NONE
    default = MPI.DISTRIBUTE_DFLT_DARG
    vector = MPI.INT.Create_vector(2, 3, 4)
    return [
        MPI.INT.Dup(),
        vector.Create_contiguous(2),
        MPI.INT.Create_hvector(2, 3, 40),
        MPI.INT.Create_indexed([1, 2], [0, 4]),
        MPI.INT.Create_hindexed([1, 2], [0, 16]),
        MPI.INT.Create_indexed_block(2, [0, 4]),
        MPI.INT.Create_hindexed_block(2, [0, 16]),
        MPI.Datatype.Create_struct([1, 2], [0, 64], [vector, MPI.DOUBLE_INT]),
        MPI.INT.Create_subarray([4, 5], [2, 3], [1, 0], MPI.ORDER_C),
        MPI.INT.Create_subarray([4, 5], [2, 3], [1, 0], MPI.ORDER_FORTRAN),
        MPI.INT.Create_darray(
            4, 1, [4, 6, 2], [block, cyclic, none], [default, 2, default], [2, 2, 1], MPI.ORDER_F
        ),
        vector.Create_resized(-4, 100),
        MPI.Datatype.Create_f90_integer(9),
        MPI.Datatype.Create_f90_real(6, MPI.UNDEFINED),
        MPI.Datatype.Create_f90_complex(15, 300),
    ]


def objects():
    constants = {name: getattr(MPI, name) for name in dir(MPI) if name.isupper()}
    try:
        MPI.COMM_SELF.Send([bytearray(4), 2, MPI.INT], 0)
    except ValueError as error:
        value_error = error
    return {
        **{name: value for name, value in constants.items() if type(value) is not int},
        **{name: MPI.Exception(getattr(MPI, name), "why") for name in ERROR_NAMES},
        **{f"status with {name}": status(3, getattr(MPI, name)) for name in ERROR_NAMES},
        **{f"status from {name}": status(getattr(MPI, name), 0) for name in RANK_NAMES},
        **{f"datatype {number}": datatype for number, datatype in enumerate(datatypes())},
        "added error": MPI.Exception(MPI.ERR_LASTCODE + 2),
        "value error": value_error,
        "empty status": MPI.Status(),
        "info": MPI.Info.Create({"key": "value"}),
        "op": MPI.Op.Create(operator.add, commute=True),
        "aliases": [MPI.Intracomm(MPI.COMM_WORLD), MPI.Group(MPI.GROUP_EMPTY), MPI.Op(MPI.SUM)],
        "nulls": [MPI.Cartcomm(), MPI.Group(), MPI.Prequest(), MPI.Win(), MPI.File()],
    }


def meaning(obj):
    """A value that is equal for objects that mean the same."""
    if isinstance(obj, list):
        return [meaning(item) for item in obj]
    if isinstance(obj, MPI.Exception):
        return type(obj), obj.error_code, str(obj), vars(obj)
    if isinstance(obj, MPI.Datatype) and obj and not obj.is_named:
        integers, _, counts, inputs = obj.contents
        return obj.combiner, obj.size, obj.Get_extent(), integers, counts, meaning(inputs)
    if isinstance(obj, MPI.Info) and obj and obj != MPI.INFO_ENV:
        return obj.items()
    if isinstance(obj, MPI.Op) and not obj.is_predefined:
        return obj.is_commutative, obj._state.function
    return type(obj), obj


def large_message():
    return [status(MPI.PROC_NULL, MPI.ERR_TRUNCATE), np.zeros(1 << 14)]


def store(path):
    everything = objects()
    pickles = {f"protocol {number}": pickle.dumps(everything, number) for number in (2, 5)}
    pickles["MPI.pickle"] = MPI.pickle.dumps(everything)
    request, probed = MPI.COMM_SELF.isend(large_message(), 0), MPI.Status()
    MPI.COMM_SELF.Probe(status=probed)
    pickles["message"] = bytearray(probed.count)
    MPI.COMM_SELF.Recv(pickles["message"])
    request.wait()
    with gzip.open(path, "wt") as file:
        json.dump({name: base64.b64encode(data).decode() for name, data in pickles.items()}, file)


if __name__ == "__main__":
    store(sys.argv[1])
