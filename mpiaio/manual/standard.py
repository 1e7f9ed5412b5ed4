"""The names that the MPI standard gives to the calls: a rule, and the exceptions to it."""

import functools
import re

from mpiaio.manual import catalog

# By rule, `Win.Lock` is MPI_Win_lock. Messages and collectives have no class in their name.
_PREFIXES = {"Datatype": "Type", "Exception": None, "Pickle": None, "buffer": None}
_COMMUNICATION = re.compile(
    r"i?([bprs]?send|p?recv|m?probe|barrier|bcast|neighbor|all|gather|scatter|reduce|(ex)?scan)"
)
_UNPREFIXED = {
    "Comm": "Abort",
    "Datatype": "Pack Pack_external Pack_external_size Pack_size Unpack Unpack_external",
    "Intracomm": "Cart_map Graph_map",
    "Op": "Reduce_local",
    "Prequest": "Parrived Pready Pready_list Pready_range Start Startall",
    "Request": "Cancel Test Testall Testany Testsome Wait Waitall Waitany Waitsome",
    "Status": "Get_count Get_elements",
    "Win": "Accumulate Compare_and_swap Fetch_and_op Get Get_accumulate Put "
    "Raccumulate Rget Rget_accumulate Rput",
}
_CONVERSIONS = {"py2f": "c2f", "f2py": "f2c", "toint": "toint", "fromint": "fromint"}
# The standard's I-forms, beside those of messages and collectives. The others are mpiaio's.
_STANDARD_I_FORM = re.compile(r"i(dup.*|flush_buffer|(read|write)(_at)?(_all|_shared)?)")

# The calls of ULFM, which is not in the standard yet. Their names begin with "MPIX_".
_EXTENSIONS = "Ack_failed Agree Get_failed Iagree Is_revoked Ishrink Revoke Shrink"

# Without "MPI_". Some calls stand for several of the standard's, and some for none.
_IRREGULAR = {
    "Attach_buffer": "Buffer_attach",
    "Cartcomm.Get_cart_rank": "Cart_rank",
    "Cartcomm.Get_coords": "Cart_coords",
    "Cartcomm.Get_dim": "Cartdim_get",
    "Cartcomm.Get_topo": "Cart_get",
    "Cartcomm.Shift": "Cart_shift",
    "Cartcomm.Sub": "Cart_sub",
    "Comm.Clone": "",
    "Comm.Get_group": "Comm_group",
    "Comm.Get_rank": "Comm_rank",
    "Comm.Get_size": "Comm_size",
    "Comm.Get_topology": "Topo_test",
    "Comm.Improbe_wait": "",
    "Comm.Iprobe_wait": "",
    "Comm.Is_inter": "Comm_test_inter",
    "Comm.Is_intra": "",
    "Compute_dims": "Dims_create",
    "Datatype.Create_contiguous": "Type_contiguous",
    "Datatype.Create_dup": "",
    "Datatype.Create_indexed": "Type_indexed",
    "Datatype.Create_vector": "Type_vector",
    "Datatype.Get_size": "Type_size",
    "Datatype.Resized": "",
    "Detach_buffer": "Buffer_detach",
    "Distgraphcomm.Get_dist_neighbors": "Dist_graph_neighbors",
    "Distgraphcomm.Get_dist_neighbors_count": "Dist_graph_neighbors_count",
    "Flush_buffer": "Buffer_flush",
    "Get_abi_fortran_info": "Abi_get_fortran_info",
    "Get_abi_info": "Abi_get_info",
    "Get_abi_version": "Abi_get_version",
    "Get_error_class": "Error_class",
    "Get_error_string": "Error_string",
    "Graphcomm.Get_dims": "Graphdims_get",
    "Graphcomm.Get_neighbors": "Graph_neighbors",
    "Graphcomm.Get_neighbors_count": "Graph_neighbors_count",
    "Graphcomm.Get_topo": "Graph_get",
    "Group.Create_from_session_pset": "Group_from_session_pset",
    "Group.Dup": "",
    "Group.Get_rank": "Group_rank",
    "Group.Get_size": "Group_size",
    "Group.Intersect": "",
    "Iflush_buffer": "Buffer_iflush",
    "Info.Get": "Info_get Info_get_string Info_get_valuelen",
    "Intercomm.Create_from_groups": "Intercomm_create_from_groups",
    "Intercomm.Get_remote_group": "Comm_remote_group",
    "Intercomm.Get_remote_size": "Comm_remote_size",
    "Intercomm.Merge": "Intercomm_merge",
    "Intracomm.Create_cart": "Cart_create",
    "Intracomm.Create_dist_graph": "Dist_graph_create",
    "Intracomm.Create_dist_graph_adjacent": "Dist_graph_create_adjacent",
    "Intracomm.Create_graph": "Graph_create",
    "Intracomm.Create_intercomm": "Intercomm_create",
    "Is_finalized": "Finalized",
    "Is_initialized": "Initialized",
    "Message.Iprobe": "Improbe",
    "Message.Irecv": "Imrecv",
    "Message.Probe": "Mprobe",
    "Message.Recv": "Mrecv",
    "Op.Is_commutative": "Op_commutative",
    "Session.Create_group": "Group_from_session_pset",
    "Status.Is_cancelled": "Test_cancelled",
}

# The MPI-1 names that MPI-2 replaced: the standard's replacement, and the one here.
REPLACED = {
    "MPI_Address": ("MPI_Get_address", "Get_address"),
    "MPI_Attr_delete": ("MPI_Comm_delete_attr", "Comm.Delete_attr"),
    "MPI_Attr_get": ("MPI_Comm_get_attr", "Comm.Get_attr"),
    "MPI_Attr_put": ("MPI_Comm_set_attr", "Comm.Set_attr"),
    "MPI_Errhandler_create": ("MPI_Comm_create_errhandler", "Comm.Create_errhandler"),
    "MPI_Errhandler_get": ("MPI_Comm_get_errhandler", "Comm.Get_errhandler"),
    "MPI_Errhandler_set": ("MPI_Comm_set_errhandler", "Comm.Set_errhandler"),
    "MPI_Keyval_create": ("MPI_Comm_create_keyval", "Comm.Create_keyval"),
    "MPI_Keyval_free": ("MPI_Comm_free_keyval", "Comm.Free_keyval"),
    "MPI_Type_extent": ("MPI_Type_get_extent", "Datatype.Get_extent"),
    "MPI_Type_hindexed": ("MPI_Type_create_hindexed", "Datatype.Create_hindexed"),
    "MPI_Type_hvector": ("MPI_Type_create_hvector", "Datatype.Create_hvector"),
    "MPI_Type_lb": ("MPI_Type_get_extent", "Datatype.lb"),
    "MPI_Type_struct": ("MPI_Type_create_struct", "Datatype.Create_struct"),
    "MPI_Type_ub": ("MPI_Type_get_extent", "Datatype.ub"),
}


def _by_rule(name: str) -> str:
    owner, member = catalog.split(name)
    is_comm = "Comm" in catalog.lineage(owner)
    prefix = "Comm" if is_comm else _PREFIXES.get(owner, owner)
    if member in _CONVERSIONS:
        return f"{prefix}_{_CONVERSIONS[member]}"
    if prefix is None or member[0].islower() or isinstance(catalog.items()[name], type | property):
        return ""
    if is_comm and _COMMUNICATION.match(member.lower()):
        return member
    if name in catalog.blocking_forms() and not _STANDARD_I_FORM.fullmatch(member.lower()):
        return ""
    if not owner or member in _UNPREFIXED.get(owner, "").split():
        return member
    return f"{prefix}_{member.lower()}"


def standard_names(name: str) -> list[str]:
    """Those of one item of the catalog: usually one, and none for what mpi4py or mpiaio added."""
    owner, member = catalog.split(name)
    if owner == "Comm" and member in _EXTENSIONS.split():
        return [f"MPIX_Comm_{member.lower()}"]
    words = _IRREGULAR[name] if name in _IRREGULAR else _by_rule(name)
    return [f"MPI_{word}" for word in words.split()]


def replaced_by(name: str) -> list[str]:
    """The MPI-1 names whose place an item of the catalog has taken."""
    return [old for old, (_, new) in REPLACED.items() if new == name]


@functools.cache
def calls_by_standard_name() -> dict[str, list[str]]:
    calls: dict[str, list[str]] = {}
    for name in catalog.items():
        for standard in standard_names(name):
            calls.setdefault(standard, []).append(name)
    return calls
