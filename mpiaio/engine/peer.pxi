"""One peer: its links, and its end."""


@cython.final
cdef class LinkOwner(Operation):
    """The owner of a link in the core, which holds a reference to this until the link has ended."""

    cdef Peer peer
    cdef Link link
    cdef Operation closure

    cdef int handle_event(self) except -1:
        Py_DECREF(self)  # the caller has a reference too
        with cython.critical_section(self.link):
            self.link.engine = NULL
        self.link.close()
        self.peer.links.remove(self.link)
        self.closure.finish()
        return 0


@cython.final
cdef class Peer:
    cdef core.Peer* core_peer
    cdef readonly str job
    cdef readonly int rank
    cdef public str node
    cdef public object card
    cdef public bint end_was_reported
    cdef str last_trouble
    cdef readonly list links
    cdef object __weakref__

    def __cinit__(self, str job not None, int rank, str node, int64_t budget):
        self.job, self.rank, self.node, self.links = job, rank, node, []
        self.core_peer = core.peer_new(engine, job.encode(), rank, budget)

    def __dealloc__(self):
        if self.core_peer != NULL:
            core.peer_release(self.core_peer)
            dispatch_later()

    def __repr__(self):
        return f"<rank {self.rank} of job {self.job}>"

    @property
    def gone(self):
        return core.peer_state(self.core_peer).gone

    @property
    def died(self):
        return core.peer_state(self.core_peer).died

    @property
    def said_goodbye(self):
        return core.peer_state(self.core_peer).said_goodbye

    @property
    def needs_link(self):
        return core.peer_state(self.core_peer).needs_link

    @property
    def has_unsent(self):
        return core.peer_state(self.core_peer).has_unsent

    @property
    def has_links(self):
        return core.peer_state(self.core_peer).has_links

    @property
    def is_closing(self):
        return core.peer_state(self.core_peer).is_closing

    @property
    def severed(self):
        return core.peer_state(self.core_peer).severed

    @property
    def in_use(self):
        return core.peer_state(self.core_peer).in_use

    @property
    def frames_received(self):
        return core.peer_state(self.core_peer).frames_received

    @property
    def trouble(self):
        return self.last_trouble

    @trouble.setter
    def trouble(self, str text):
        self.last_trouble = text
        cdef bytes encoded = (text or "").encode("utf-8", "replace")
        core.peer_set_trouble(self.core_peer, <const char*>encoded if encoded else NULL)

    def set_job_continues(self):
        core.peer_set_job_continues(self.core_peer)

    def attach(self, Link link not None, Operation closure not None):
        if link.link == NULL or link.engine != NULL:
            raise ValueError("the link is closed, or is attached already")
        cdef LinkOwner owner = LinkOwner.__new__(LinkOwner)
        owner.peer, owner.link, owner.closure = self, link, closure
        link.engine, link.attached_in = self.core_peer.engine, getpid()
        self.links.append(link)
        Py_INCREF(owner)
        cdef int error = core.peer_attach(
            self.core_peer, link.link, <void*>owner, type(link) is SelfLink
        )
        if error:
            Py_DECREF(owner)
            self.links.remove(link)
            link.engine = NULL
            link.close()
            raise OSError(error, os.strerror(error))
        dispatch(False)

    def detach(self):
        core.peer_detach(self.core_peer)
        dispatch(False)

    def hold_links(self, bint holding):
        core.peer_hold_links(self.core_peer, holding)
        dispatch_later()

    def push_payloads(self):
        core.peer_push_payloads(self.core_peer)
        dispatch(False)

    def say_goodbye(self):
        core.peer_say_goodbye(self.core_peer)
        dispatch(False)

    def end(self, bint died):
        core.peer_end(self.core_peer, died)
        dispatch(False)
