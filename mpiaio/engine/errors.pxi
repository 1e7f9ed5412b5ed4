"""The core's failures as exceptions, and exceptions as failures."""

RELAYED = "the collective failed on"
cdef str CURE_FOR_TASKS = ". Give each task a communicator of its own, with Dup(key=...)"

cdef dict CLASS_OF_CAUSE = {
    core.CAUSE_PEER_GONE: errors.ERR_PROC_FAILED,
    core.CAUSE_NO_MEMORY: errors.ERR_NO_MEM,
    core.CAUSE_TRUNCATED: errors.ERR_TRUNCATE,
    core.CAUSE_OVERWRITTEN: errors.ERR_BUFFER,
    core.CAUSE_STOPPED: errors.ERR_OTHER,
    core.CAUSE_DEVICE: errors.ERR_OTHER,
    core.CAUSE_REVOKED: errors.ERR_REVOKED,
    core.CAUSE_NOT_ATTACHED: errors.ERR_RMA_RANGE,
    core.CAUSE_BYTE_ORDERS_DIFFER: errors.ERR_TYPE,
}


cdef tuple party_of(core.Party party):
    return party.rank, party.world_rank, party.signature, party.contents


cdef object error_of(const core.Failure* failure):
    if failure.cause == core.CAUSE_CALLS_DIFFER:
        error = callbacks.calls_differ(party_of(failure.ours), party_of(failure.theirs))
        if failure.theirs.is_task:
            error = errors.MPIError(error.error_class, error.detail + CURE_FOR_TASKS)
    elif failure.cause == core.CAUSE_CROSSED:
        text = failure.text.decode("utf-8", "replace")
        error = errors.MPIError(errors.ERR_NOT_SAME, text + CURE_FOR_TASKS)
    elif failure.cause == core.CAUSE_CONTENTS_CLASH:
        error = callbacks.contents_differ(
            f"sending rank {failure.theirs.rank}", failure.theirs.contents,
            f"receiving rank {failure.ours.rank}", failure.ours.contents,
        )
    elif failure.cause == core.CAUSE_ACCESS_CLASH:
        error = callbacks.contents_differ(
            f"origin rank {failure.ours.rank}", failure.ours.contents,
            f"the window of rank {failure.theirs.rank}", failure.theirs.contents,
        )
    elif failure.cause == core.CAUSE_MISLABELLED:
        op, element = failure.text.decode("utf-8", "replace").split(" ", 1)
        error = callbacks.wrong_reduction(op, element, failure.theirs.contents)
    else:
        error_class = CLASS_OF_CAUSE.get(failure.cause, failure.error_class)
        error = errors.MPIError(error_class, failure.text.decode("utf-8", "replace"))
    if failure.reporter < 0 or error.detail.startswith(RELAYED):
        return error
    return errors.MPIError(error.error_class, f"{RELAYED} rank {failure.reporter}: {error.detail}")


cdef object take_error(core.Failure* failure):
    """For a failure that the caller has a reference to, or NULL."""
    try:
        return None if failure == NULL else error_of(failure)
    finally:
        core.failure_release(failure)


cdef tuple ranks_gone(tuple peers, error):
    """Those that are known to have died, and those whose end the error tells of."""
    cdef Peer peer
    named = errors.processes_named(error.detail)
    return tuple(
        [rank for rank, peer in enumerate(peers) if peer.died or (peer.job, peer.rank) in named]
    )


cdef core.Failure* failure_of(error) except NULL:
    """The caller releases it."""
    is_mpi_error = isinstance(error, errors.MPIError)
    cdef int error_class = error.error_class if is_mpi_error else errors.ERR_OTHER
    cdef bytes text = (error.detail if is_mpi_error else repr(error)).encode("utf-8", "replace")
    cdef core.Failure* failure = core.failure_new(core.CAUSE_DESCRIBED, "%s", <const char*>text)
    failure.error_class = error_class
    return failure
