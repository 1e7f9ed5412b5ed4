"""Waiting for several requests, and ending them together. Each `states` lists `RequestState`s."""


cdef enum Ending:  # what a call does with the requests that it finds complete
    DESCRIBE_ONLY
    COLLECT
    COLLECT_OBJECTS


cdef enum:  # what `first_complete` gives in place of an index
    NONE_ACTIVE = -1
    ALL_PENDING = -2


@cython.final
cdef class WaitSet(Operation):
    cdef readonly list operations
    cdef readonly Py_ssize_t needed
    cdef Py_ssize_t first_pending

    def __init__(self, list operations not None, bint needs_all):
        self.operations, self.needed = operations, len(operations) if needs_all else 1

    cdef int resume(self, Operation child) except -1:
        # A child that completes while `wait` registers may be seen twice, so they are not counted.
        cdef bint is_over = self.needed == 1 or child.error is not None
        with cython.critical_section(self):
            while not is_over and (<Operation>self.operations[self.first_pending]).done:
                if (<Operation>self.operations[self.first_pending]).error is not None:
                    is_over = True
                elif self.first_pending + 1 == self.needed:
                    is_over = True
                else:
                    self.first_pending += 1
        if is_over:
            self.finish()
        return 0

    cpdef wait(self):
        cdef Operation operation
        try:
            for operation in self.operations:
                if not operation.done:
                    operation.report_to(self)
                if operation.done:
                    self.resume(operation)
            wait(self)
        finally:
            for operation in self.operations:
                operation.stop_reporting_to(self)


cdef check_waitable(list states, bint needs_all):
    """Raise if the wait could end only through a future of the loop that it would hold up."""
    cdef RequestState state
    cdef Operation operation
    refusal = None
    for state in states:
        if (operation := state.current_if_active()) is None:
            continue
        try:
            if state.generalized:
                operation.check_waitable()
        except RuntimeError as error:
            if needs_all:
                raise
            refusal = error
        else:
            if not needs_all:
                return
    if refusal is not None:
        raise refusal


cdef wait_for_states(list states, bint needs_all):
    cdef RequestState state
    cdef Operation operation
    cdef list pending = []
    cdef bint spins = needs_all  # most waits end while it does, and then need no listeners
    for state in states:
        if (operation := state.current_if_active()) is None:
            continue
        if spins and not operation.done:
            spins = poll_briefly(operation)
        if not operation.done:
            pending.append(operation)
        elif operation.error is not None or not needs_all:
            return
    if pending:
        check_waitable(states, needs_all)
        WaitSet(pending, needs_all).wait()


cdef wait_for_all(list states):
    """Wait until all are complete, or one has failed."""
    wait_for_states(states, True)


cdef bint all_complete(list states, bint or_failed) except -1:
    """Poll once, and tell whether all are complete. With `or_failed`, one failure is enough."""
    cdef RequestState state
    cdef Operation operation
    cdef bint complete = True
    poll()
    for state in states:
        if (operation := state.current_if_active()) is None:
            continue
        if not operation.done:
            complete = False
        elif or_failed and operation.error is not None:
            return True
    return complete


cdef Py_ssize_t first_complete(list states, bint block) except -3:
    """The index of a complete request, or `NONE_ACTIVE`, or without `block`, `ALL_PENDING`."""
    cdef RequestState state
    cdef Py_ssize_t index, found
    poll()
    while True:
        found = NONE_ACTIVE
        for index, state in enumerate(states):
            if state.is_pending():
                found = ALL_PENDING
            elif state.active:
                return index
        if found == NONE_ACTIVE or not block:
            return found
        wait_for_states(states, False)


cdef bint peek_all(list states, statuses) except -1:
    if not all_complete(states, False):
        return False
    describe_all(states, statuses)
    return True


cdef tuple end_any(list states, bint block, Ending ending, BaseStatus status):
    """The index of a complete request or `UNDEFINED`, whether a wait would be over, the object."""
    cdef Py_ssize_t index = first_complete(states, block)
    if index == ALL_PENDING:
        return constants.UNDEFINED, False, None
    if index == NONE_ACTIVE:
        fill_status(status, None)
        return constants.UNDEFINED, True, None
    cdef RequestState state = states[index]
    if ending == COLLECT_OBJECTS:
        return index, True, state.collect_object(status)
    if ending == COLLECT:
        state.collect(status)
    else:
        state.describe(status)
    return index, True, None


cdef tuple end_some(list states, bint block, Ending ending, statuses):
    """The indices of the complete requests, and their objects. Both are None if none is active."""
    cdef RequestState state
    cdef Py_ssize_t index
    cdef list indices = [], complete = []
    if first_complete(states, block) == NONE_ACTIVE:
        return None, None
    for index, state in enumerate(states):
        if state.active and not state.is_pending():
            indices.append(index)
            complete.append(state)
    if ending == COLLECT_OBJECTS:
        return indices, collect_objects(complete, statuses)
    if ending == COLLECT:
        collect_all(complete, statuses)
    else:
        describe_all(complete, statuses)
    return indices, None


cdef list status_slots(statuses, Py_ssize_t count):
    """Where each of `count` statuses goes. A list that is too short grows."""
    if statuses is None:
        return None
    if isinstance(statuses, list):
        statuses.extend([new_status() for _ in range(count - len(statuses))])
    cdef list slots = [<BaseStatus?>each if each is not None else None for each in statuses[:count]]
    return slots + [None] * (count - len(slots))


cdef describe_all(list states, statuses):
    cdef list slots = status_slots(statuses, len(states))
    cdef Py_ssize_t index
    for index in range(len(states)):
        (<RequestState>states[index]).describe(None if slots is None else slots[index])


cdef object stall_among(list states, list slots):
    """The error of a stalled receive, if that is why a wait for all of these has returned early.

    The stall may be over by now. No request is ended then, so the call can simply be made again.
    """
    cdef RequestState state
    cdef Operation operation
    cdef BaseStatus status
    cdef list codes = []
    cdef bint is_incomplete = False
    stall = None
    for state in states:
        codes.append(errors.ERR_PENDING if state.active else errors.SUCCESS)
        if (operation := state.current_if_active()) is None:
            continue
        if has_stalled(operation):
            stall = (<Receive>operation).last_stall()
            if (<Receive>operation).current_stall() is not None:
                codes[len(codes) - 1], is_incomplete = errors.ERR_PROC_FAILED_PENDING, True
                continue
        if not operation.done:
            is_incomplete = True
        elif operation.error is not None:
            return None
    if stall is None or not is_incomplete:
        return None
    for status, code in zip(slots or (), codes):
        if status is not None:
            fill_status(status, None)
            status._error = code
    return stall


cdef end_complete(list states, statuses):
    """End every complete request, and return the first error, or None."""
    cdef list slots = status_slots(statuses, len(states))
    cdef RequestState state
    cdef BaseStatus status = None
    cdef Py_ssize_t index
    if some_receive_has_stalled and (stall := stall_among(states, slots)) is not None:
        return callbacks.deliver_error(stall)
    failure = None
    for index, state in enumerate(states):
        if slots is not None:
            status = <BaseStatus>slots[index]
        try:
            if not state.is_pending():
                state.collect(status)
            elif status is not None:
                fill_status(status, None)
                status._error = errors.ERR_PENDING
        except Exception as error:
            if failure is None or failure == errors.ERR_PROC_FAILED_PENDING:
                failure = error
    return failure


cdef raise_for_several(failure, bint has_statuses):
    if has_statuses:
        raise errors.MPIError(errors.ERR_IN_STATUS, str(failure)) from failure
    raise failure


cdef collect_all(list states, statuses):
    """End every complete request, and then raise if one failed."""
    if (failure := end_complete(states, statuses)) is not None:
        raise_for_several(failure, statuses is not None)


cdef list collect_objects(list states, statuses):
    """Like `collect_all`, and give the objects. A request that was not active gives None."""
    cdef list operations = [(<RequestState>state).current_if_active() for state in states]
    cdef Operation operation
    cdef bint only_decoding_failed = False, has_failed = False
    # Unpickle first, so that an interrupt in there leaves all of the requests active.
    for operation in operations:
        if operation is None or not operation.done:
            continue
        if operation.error is not None:
            has_failed = True
        else:
            operation.decode_value()
            only_decoding_failed |= operation.error is not None
    if (failure := end_complete(states, statuses)) is not None:
        only_decoding_failed &= not has_failed  # that is no MPI error, so it is raised as it is
        raise_for_several(failure, statuses is not None and not only_decoding_failed)
    return [None if operation is None else operation.result() for operation in operations]
