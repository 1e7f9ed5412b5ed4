"""The public names of groups, communicators and topologies."""

from mpiaio.comm.comm import COMM_NULL, Comm
from mpiaio.comm.dims import Compute_dims
from mpiaio.comm.group import GROUP_EMPTY, GROUP_NULL, Group
from mpiaio.comm.hardware import Get_hw_resource_info
from mpiaio.comm.intercomm import Intercomm
from mpiaio.comm.intracomm import COMM_SELF, COMM_WORLD, Intracomm
from mpiaio.comm.topocomm import Cartcomm, Distgraphcomm, Graphcomm, Topocomm
from mpiaio.constants import (
    APPNUM,
    CART,
    COMM_TYPE_HW_GUIDED,
    COMM_TYPE_HW_UNGUIDED,
    COMM_TYPE_RESOURCE_GUIDED,
    COMM_TYPE_SHARED,
    CONGRUENT,
    DIST_GRAPH,
    GRAPH,
    IDENT,
    IO,
    LASTUSEDCODE,
    MAX_STRINGTAG_LEN,
    SIMILAR,
    TAG_UB,
    UNEQUAL,
    UNIVERSE_SIZE,
    UNWEIGHTED,
    WEIGHTS_EMPTY,
    WTIME_IS_GLOBAL,
)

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
