"""The one table through which a lower layer calls a higher one.

Imports run one way, and `mpiaio._binding` imports no code that depends on it. Where it still
has to call up, the call has a slot here. `environment/wiring.py` fills every slot, once, while
`mpiaio.MPI` is imported, so no slot may be called while another module is being imported.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Final, NoReturn

if TYPE_CHECKING:
    from pickle import PickleBuffer

    from mpiaio._binding import BufferDescriptor, CommittedType, Peer, Reduction
    from mpiaio.comm.comm import Intracomm
    from mpiaio.datatypes.datatype import Datatype
    from mpiaio.datatypes.exposure import Exposed
    from mpiaio.datatypes.memory import buffer
    from mpiaio.datatypes.op import Op
    from mpiaio.errors import MPIError
    from mpiaio.requests.status import Status


class Callbacks:
    """One slot for each upward call."""

    # What the parser of buffer arguments leaves to datatypes/buffers.py.
    as_datatype: "Callable[[object], Datatype]"
    expose_argument: "Callable[[object, bool], Exposed]"
    type_for: "Callable[[Exposed, object, bool], CommittedType]"
    check_labels: "Callable[[list[BufferDescriptor], Exposed], None]"
    # The committed type of plain bytes, and those of the one-letter buffer formats by letter.
    buffer_formats: "Callable[[], tuple[CommittedType, dict[str, CommittedType]]]"
    # `MPI.BYTE`, which is the datatype of the buffers that the library allocates for itself.
    byte_datatype: "Callable[[], Datatype]"
    # Makes an `MPI.buffer` of an out-of-band part of a pickle.
    wrap_buffer: "Callable[[PickleBuffer], buffer]"
    # `MPI.Status`, whose methods need the datatypes.
    status_class: "type[Status]"

    # The arguments of collectives: `MPI.IN_PLACE`, `MPI.BOTTOM`, and the checks.
    in_place: object
    bottom: object
    reduction_on: "Callable[[Op, BufferDescriptor, bool], Reduction]"
    check_operand: "Callable[[Op, BufferDescriptor], None]"
    check_copy: Callable[[str, int, str, int], None]
    check_fortran_blocks: "Callable[[BufferDescriptor, BufferDescriptor | None, int], None]"
    describe_contents: Callable[[int], str]

    # Notes that an error goes to the program, and not to a step of the library's own. Returns it.
    deliver_error: Callable[[BaseException], BaseException]
    # `MPI.COMM_SELF`, whose handler gets the errors of no object, and the way to end the job.
    comm_self: "Intracomm"
    abort: Callable[[int], NoReturn]

    # The `Peer` for a job's rank.
    find_peer: "Callable[[str, int], Peer]"
    # Opens a link to a peer, unless it has one or that is under way.
    connect: "Callable[[Peer], None]"
    # Receives from ANY_SOURCE are posted that only this process could still send to.
    receives_stranded: "Callable[[], None]"
    # These word the errors that the core reports as numbers.
    calls_differ: "Callable[[tuple[int, int, int, int], tuple[int, int, int, int]], MPIError]"
    contents_differ: "Callable[[str, int, str, int], MPIError]"
    wrong_reduction: "Callable[[str, str, int], MPIError]"


callbacks: Final = Callbacks()
