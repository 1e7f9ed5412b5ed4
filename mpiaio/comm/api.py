"""The public names of groups, communicators and topologies."""

from mpiaio.comm.comm import (
    APPNUM,
    COMM_NULL,
    IO,
    LASTUSEDCODE,
    TAG_UB,
    UNIVERSE_SIZE,
    WTIME_IS_GLOBAL,
    Comm,
)
from mpiaio.comm.dims import Compute_dims
from mpiaio.comm.group import CONGRUENT, GROUP_EMPTY, GROUP_NULL, IDENT, SIMILAR, UNEQUAL, Group
from mpiaio.comm.hardware import (
    COMM_TYPE_HW_GUIDED,
    COMM_TYPE_HW_UNGUIDED,
    COMM_TYPE_RESOURCE_GUIDED,
    COMM_TYPE_SHARED,
    Get_hw_resource_info,
)
from mpiaio.comm.intercomm import Intercomm
from mpiaio.comm.intracomm import COMM_SELF, COMM_WORLD, MAX_STRINGTAG_LEN, Intracomm
from mpiaio.comm.topocomm import Cartcomm, Distgraphcomm, Graphcomm, Topocomm
from mpiaio.comm.topology import CART, DIST_GRAPH, GRAPH, UNWEIGHTED, WEIGHTS_EMPTY

__all__ = [
    "APPNUM",
    "CART",
    "COMM_NULL",
    "COMM_SELF",
    "COMM_TYPE_HW_GUIDED",
    "COMM_TYPE_HW_UNGUIDED",
    "COMM_TYPE_RESOURCE_GUIDED",
    "COMM_TYPE_SHARED",
    "COMM_WORLD",
    "CONGRUENT",
    "DIST_GRAPH",
    "GRAPH",
    "GROUP_EMPTY",
    "GROUP_NULL",
    "IDENT",
    "IO",
    "LASTUSEDCODE",
    "MAX_STRINGTAG_LEN",
    "SIMILAR",
    "TAG_UB",
    "UNEQUAL",
    "UNIVERSE_SIZE",
    "UNWEIGHTED",
    "WEIGHTS_EMPTY",
    "WTIME_IS_GLOBAL",
    "Cartcomm",
    "Comm",
    "Compute_dims",
    "Distgraphcomm",
    "Get_hw_resource_info",
    "Graphcomm",
    "Group",
    "Intercomm",
    "Intracomm",
    "Topocomm",
]
