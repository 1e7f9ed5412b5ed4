"""The one table through which a lower layer calls a higher one.

Imports run one way, and compiled code imports no Python code that depends on it. Where it still
has to call up, the call has a slot here. `environment/wiring.py` fills every slot, once, while
`mpiaio.MPI` is imported, so no slot may be called while another module is being imported.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from pickle import PickleBuffer

    from mpiaio.datatypes.datatype import Datatype
    from mpiaio.datatypes.memory import buffer
    from mpiaio.datatypes.region import Item, Region
    from mpiaio.engine.endpoint import Endpoint
    from mpiaio.errors import MPIError


class Callbacks:
    """One slot for each upward call."""

    # Parses a buffer argument that `parsing.region_of` does not know. The flag asks for writing.
    parse_buffer: "Callable[[object, bool], Region]"
    # The committed type of plain bytes, and those of the one-letter buffer formats by letter.
    buffer_formats: "Callable[[], tuple[Item, dict[str, Item]]]"
    # `MPI.BYTE`, which is the datatype of the buffers that the library allocates for itself.
    byte_datatype: "Callable[[], Datatype]"
    # Makes an `MPI.buffer` of an out-of-band part of a pickle.
    wrap_buffer: "Callable[[PickleBuffer], buffer]"

    # The endpoint of a job's rank.
    find_peer: "Callable[[str, int], Endpoint]"
    # Opens a link to a peer, unless it has one or that is under way.
    connect: "Callable[[Endpoint], None]"
    # Receives from ANY_SOURCE are posted that only this process could still send to.
    receives_stranded: "Callable[[], None]"
    # These word the errors that the core reports as numbers.
    calls_differ: "Callable[[tuple[int, int, int, int], tuple[int, int, int, int]], MPIError]"
    contents_differ: "Callable[[str, int, str, int], MPIError]"
    wrong_reduction: "Callable[[str, str, int], MPIError]"


callbacks: Final = Callbacks()
