"""Results on their way to the program through one of asyncio's own futures.

A message is consumed when the program's own code has been given it. `gather` reads its requests
earlier than that: a turn of the loop before its task wakes, or much longer inside another gather.
A cancellation in between finds the gather done, reaches no request, and yet makes the task raise.
The same goes for `shield`, and for a task that runs nothing but `wait_for`.

So what they read is only held, and a `Relay` decides just before the future's first callback
whether it is consumed, goes back, or is passed on to the relay of an enclosing future.
"""


@cython.final
cdef class Relay:
    """The first done-callback of a future that takes requests' results towards the program.

    Only the thread of the future's loop touches this. It refers weakly to the future and to the
    program's requests, so that it can tell whether the program has kept them.
    """

    cdef object future_ref
    cdef list held  # for each result that was read: the request's state, and a weak reference
    cdef list inner  # the relays of children that are done, and hold results in their turn
    cdef list pending_inner  # those of children that came to hold results before they were done
    cdef Relay outer  # the relay in whose `pending_inner` this one is
    cdef list readers  # the future's callbacks that take its result, when this last looked
    cdef tuple waking  # a callback and its context that this runs, in place of the future
    cdef bint knows_all_readers, has_run

    def __init__(self, future):
        self.future_ref, self.held, self.inner, self.pending_inner = ref(future), [], [], []
        self.note_readers(future, list(future._callbacks or ()))
        # asyncio only appends callbacks, so the others are taken off to put this one first.
        entries = list(future._callbacks or ())
        for callback, _ in entries:
            future.remove_done_callback(callback)
        future.add_done_callback(self)
        for callback, context in entries:
            future.add_done_callback(callback, context=context)

    cdef note_readers(self, future, list entries):
        entries = [entry for entry in entries if role_of(entry[0]) != BOOKKEEPING]
        self.readers = [entry[0] for entry in entries]
        if self.waking is not None:
            self.readers.append(self.waking[0])
        elif len(entries) == 1 and task_woken_by(self.readers[0], future) is not None:
            # A lone task is woken from here, so that nothing comes between decision and waking.
            self.waking = entries[0]
            future.remove_done_callback(self.readers[0])

    cdef parent(self):
        """The future of asyncio's own that alone takes the result of this one, or None."""
        return future_fed_by(self.readers[0], self.future_ref()) if len(self.readers) == 1 else None

    cdef join_outer(self):
        """Have the futures above this one know that it holds results, before it is done.

        A gather raises with its first cancelled child, and its task may then receive again. What a
        slower child holds must have gone back by then, to stay ahead of later messages.
        """
        if (parent := self.parent()) is None or parent.done():
            return
        cdef Relay outer = relay_of(parent)
        if outer is not self.outer:
            self.outer = outer
            outer.pending_inner.append(self)
        outer.join_outer()

    cdef bint is_under_cancelled_future(self) except -1:
        if self.outer is not None and self.outer.is_under_cancelled_future():
            return True
        parent = self.parent() if self.outer is None else self.outer.future_ref()
        return parent is not None and was_cancelled(parent)

    def __call__(self, future):
        self.run(future)

    cdef run(self, future):
        if self.has_run:
            return
        self.has_run = True
        waking, self.waking = self.waking, None
        try:
            self.decide(future)
        finally:
            self.readers, self.pending_inner, self.outer = [], [], None
            if waking is not None:
                waking[1].run(waking[0], future)

    cdef decide(self, future):
        cdef bint has_failed = future._exception is not None
        if not (self.held or self.inner or self.pending_inner or has_failed):
            return
        if was_cancelled(future) or self.has_cancelled_reader(future):
            self.give_back()
        elif has_failed:
            self.consume_held()  # the error, which the program is given
            self.cancel_unreachable()
        else:
            self.pass_on(future)

    cdef bint has_cancelled_reader(self, future) except -1:
        if not (self.readers or self.knows_all_readers):
            return any([task._must_cancel for task in tasks_awaiting(future)])
        for reader in self.readers:
            if has_given_up(reader, future):
                return True
        return False

    cdef pass_on(self, future):
        """Leave the results to the relay of the future that takes them. If none, to the program."""
        if len(self.readers) > 1:
            return self.consume()
        self.join_outer()
        if self.is_under_cancelled_future():
            self.give_back()
            if self.outer is not None:  # which may have read the result already
                self.outer.show_cancelled()
        elif self.outer is not None and not self.outer.has_run:
            self.outer.inner.append(self)
        elif getattr(future, "_log_destroy_pending", True) or self.parent() is None:
            self.consume()
        else:  # a task that a gather made itself, and that has outlived the gather's failure
            self.cancel_unreachable()

    cdef list take_held(self):
        """All but the requests that the program has meanwhile read itself, or started again."""
        held, self.held = self.held, []
        return [child for child in held if (<RequestState>child[0]).relay is self]

    cdef list take_inner(self):
        inner, self.inner = self.inner, []
        return inner

    cdef consume_held(self):
        for state, _ in self.take_held():
            (<RequestState>state).consume()

    cdef consume(self):
        self.consume_held()
        for inner in self.take_inner():
            (<Relay>inner).consume()

    cdef bint give_back(self) except -1:
        """Do what the cancellation would have done earlier. True if a result has gone back."""
        cdef bint went_back = False
        future = self.future_ref()
        pending, self.pending_inner = self.pending_inner, []
        for inner in self.take_inner() + [each for each in pending if not (<Relay>each).has_run]:
            went_back |= (<Relay>inner).give_back()
        for state, _ in self.take_held():
            (<RequestState>state).mark_unread()
            if is_shield(future) or (<RequestState>state).cancel(None):
                went_back = True
        if is_gather(future) and future.done() and not was_cancelled(future):
            for child in future._children:  # some are pending if the gather has failed
                if child.cancel():
                    went_back = True
        if went_back:
            self.show_cancelled()
        return went_back

    cdef show_cancelled(self):
        """A result has gone back, so nobody must read it from the future too."""
        future = self.future_ref()
        if future is None or was_cancelled(future):
            return
        if future.done():
            cancel_although_done(future)
        elif is_gather(future):
            future.cancel()
            future._cancel_requested = True  # even if no child was left to cancel

    cdef cancel_unreachable(self):
        """For a future whose results nobody can read: cancel the requests that nobody has kept.

        asyncio lets the other children of a failed gather run on. Those that the program has kept
        do so here too, but any other would take a message that could never be read.
        """
        for state, request_ref in self.release_requests():
            if request_ref() is None and not (<RequestState>state).generalized:
                (<RequestState>state).cancel(None)

    cdef list release_requests(self):
        """Mark the requests unread, and drop the gathers' references to the program's handles."""
        cdef list released = []
        cdef Relay inner
        for inner in self.take_inner():
            if is_kept(inner.future_ref) or is_shield(inner.future_ref()):
                inner.consume()
            else:
                released += inner.release_requests()
        for state, request_ref in self.take_held():
            (<RequestState>state).mark_unread()
            released.append((state, request_ref))
        cdef list children = getattr(self.future_ref(), "_children", [])
        for index, child_ref in enumerate(list(map(ref, children))):
            if (state := state_of_future(children[index])) is not None:
                released.append((state, child_ref))
                children[index] = children[index]._another_handle()
                if child_ref() is not None:  # kept, and a later look must find it so again
                    children[index] = child_ref()
            elif is_gather(children[index]) and not (children[index].done() or is_kept(child_ref)):
                released += relay_of(children[index]).release_requests()
        return released


cdef Relay relay_of(future):
    """The relay of a pending future. It notes the callbacks, which a done future forgets."""
    cdef list entries = future._callbacks
    if not entries or type(entries[0][0]) is not Relay:
        return Relay(future)
    cdef Relay relay = entries[0][0]
    relay.note_readers(future, entries[1:])
    return relay


@cython.final
cdef class GatherCallback:
    """Stands in for the callback that `gather` adds to a request."""

    cdef object callback
    cdef bint was_put_off

    def __call__(self, request):
        gather = outer_of(self.callback)
        if gather is None or gather.done():
            self.callback(request)
            return
        cdef Relay relay = relay_of(gather)
        if not (relay.readers or self.was_put_off or request.cancelled()):
            # In `create_task(wait_for(gather(...)))` the task starts later in this turn. Were the
            # gather done by then, the task would take its result where no relay sees it.
            self.was_put_off = True
            gather.get_loop().call_soon(self, request)
            return
        self.callback(request)
        # Wake the task now: in another turn the program could both read the gather and cancel the
        # task. A failure keeps its place in the queue, behind the relays of children that are done.
        if relay.waking is not None and gather.done() and gather._exception is None:
            relay.run(gather)


# Each `caller` is a frame that `asyncio_caller` gave.
cdef add_relayed_callback(loop, request, RequestState state, callback, context):
    """`request.add_done_callback`, which gives a gather its relay."""
    cdef Operation operation = state.current()
    cdef AsyncioRole role = role_of(callback)
    if role == SHIELD_CALLBACK and operation is not None and operation.done:
        callback(request)  # `needs_callback` denied that it is done, but the shield may be so now
        return
    if role != GATHER_CALLBACK:
        add_done_callback_on(loop, request, state, callback, context)
        return
    cdef GatherCallback stand_in = GatherCallback.__new__(GatherCallback)
    stand_in.callback = callback
    # The waiter gets a handle of its own, so that it does not count as keeping the program's.
    request = request._another_handle()
    cdef DoneCallback waiter = add_done_callback_on(loop, request, state, stand_in, context)
    # Another child may fail while this request is pending, so the relay cannot wait for it.
    # `gather` makes its future last, which is why this is left to the loop's next turn.
    if waiter.driver is not None:
        waiter.driver.deferred.add((watch_gather, function_of(callback)))


def watch_gather(callback):
    cdef Relay relay
    if (gather := outer_of(callback)) is not None:
        relay = relay_of(gather)
        if gather.done():  # a child had failed before the call
            relay.run(gather)


cdef bint hold_in_relay(request, RequestState state, caller) except -1:
    """If the caller reads the request for a future of asyncio's own, hold the result for that."""
    cdef AsyncioRole role = role_of_frame(caller)
    if role == GATHER_CALLBACK or role == SHIELD_CALLBACK:
        future = frame_variable(caller, "outer")
    else:
        future = task_rooted_at(caller)
    # With no callback, only the program's own reference to the future leads to the result.
    if future is None or future.done() or not future._callbacks:
        return False
    cdef Relay relay = relay_of(future)
    relay.knows_all_readers = True  # the future is about to complete
    # Python 3.11's `wait_for` answers a cancellation with the result, if there is one by then. As a
    # task it may so return, and a gather above it may raise, before this relay runs.
    if relay.waking is None:
        relay.join_outer()
    if role == NO_ROLE and relay.is_under_cancelled_future() and state.cancel(None):
        raise state.cancelled_error()
    if state.relay is None:
        state.hold_for(relay)
        relay.held.append((state, ref(request)))
    return state.relay is relay


cdef bint needs_callback(RequestState state, caller) except -1:
    """Whether a complete request must tell the caller that it is not done, to get a callback.

    `shield` would return a done request as it is, unprotected. From Python 3.12 on, `gather` would
    read it within its own call.
    """
    cdef AsyncioRole role = role_of_frame(caller)
    if role != GATHER_CALL:
        return role == SHIELD_CALL and state.is_unread()
    # Within the call no relay can tell who will get the results, unless the program awaits them at
    # once. Nor would any see a child fail, unless that child is a pending request.
    if not is_awaited_at_once(caller) or state.failure() is not None:
        return True
    for argument in neighbours_in(caller):
        if state_of_future(argument) is None:
            return True
    return False


cdef await_through_relay(request, RequestState state, caller):
    """An iterator that awaits the request through a gather, and so through a relay, or None.

    From Python 3.12 on, `wait_for` awaits the request itself. If `wait_for` is a task's whole
    coroutine, the program is given the result only later, when it reads that task.
    """
    if state.is_unread() and task_rooted_at(caller) is not None:
        return await_gathered(request)
    return None


def await_gathered(request):
    (result,) = yield from asyncio_module().gather(request).__await__()
    return result


cdef note_cancelled_child(caller):
    """Make a gather raise for a request that was cancelled after it had been counted as done.

    `gather` is about to put a `CancelledError` among its results, as if the program had asked for
    errors there.
    """
    if role_of_frame(caller) == GATHER_CALLBACK and not frame_variable(caller, "return_exceptions"):
        frame_variable(caller, "outer")._cancel_requested = True
