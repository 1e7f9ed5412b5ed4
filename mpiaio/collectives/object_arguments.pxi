"""From the objects of a call that moves them to its `PreparedCall`. See objects.py."""


@cython.final
cdef class ObjectReader:
    """Unpickles the results of calls, and tells in an error who sent the object."""

    cdef object decode
    cdef tuple senders  # of each pickle; None if they come from all ranks in order

    def __init__(self, decode, tuple senders):
        self.decode, self.senders = decode, senders

    def one(self, list pickles not None, /):
        return self.read(pickles, 0) if pickles else None

    def all(self, list pickles not None, /):
        return [self.read(pickles, index) for index in range(len(pickles))]

    cdef inline read(self, list pickles, Py_ssize_t index):
        if (payload := pickles[index]) is None:
            return None
        try:
            return self.decode(payload)
        except Exception as error:
            sender = index if self.senders is None else self.senders[index]
            origin = f"the object that rank {sender} sent in a collective call"
            serializer.note_origin(error, origin)
            raise


@cython.final
cdef class ObjectCalls:
    cdef object encode, decode_one
    # These are bound once, rather than for each call.
    cdef object read_all
    cdef dict read_by_root
    cdef CollectiveCallBase bcast_call, gather_call, scatter_call, allgather_call, alltoall_call

    def __init__(self, encode, decode, bcast, gather, scatter, allgather, alltoall):
        self.encode, self.decode_one = encode, decode
        self.read_all, self.read_by_root = ObjectReader(decode, None).all, {}
        self.bcast_call, self.gather_call, self.scatter_call = bcast, gather, scatter
        self.allgather_call, self.alltoall_call = allgather, alltoall

    cdef read_from(self, root):
        root = PyNumber_Index(root)
        if (read := self.read_by_root.get(root)) is None:
            read = self.read_by_root[root] = ObjectReader(self.decode_one, (root,)).one
        return read

    cdef int add_each(
        self, PreparedCall prepared, objs, Py_ssize_t count, bint snapshot, Py_ssize_t kept
    ) except -1:
        cdef tuple items = (None,) * count if objs is None else tuple(objs)
        cdef Py_ssize_t index
        if len(items) != count:
            raise ValueError(f"expecting {count} items, one for each rank, but got {len(items)}")
        for index in range(count):
            prepared.add(self.encode(items[index], snapshot or index == kept))
        return 0

    cdef int add_outputs(self, PreparedCall prepared, Py_ssize_t count) except -1:
        """Add the slots whose objects make the result, as a list."""
        prepared.first_output, prepared.outputs = prepared.count, count
        prepared.decode = self.read_all
        for _ in range(count):
            prepared.add(None)
        return 0

    def bcast(self, context, obj, root, bint snapshot):
        cdef PreparedCall prepared = new_call(usable(context), 1)
        cdef Role role = prepared.coll.role_for(integer_of(root))
        prepared.add(self.encode(obj, snapshot or role.is_served) if role.is_root else None)
        prepared.outputs, prepared.decode = role.is_served, self.read_from(root)
        return prepared.moving(self.bcast_call, root, 0)

    def gather(self, context, obj, root, bint snapshot):
        cdef CollectiveContextBase coll = usable(context)
        cdef Role role = coll.role_for(integer_of(root))
        cdef PreparedCall prepared = new_call(coll, 1 + role.is_root * coll.partners)
        prepared.add(self.encode(obj, snapshot or role.is_root) if role.is_served else None)
        if role.is_root:
            self.add_outputs(prepared, coll.partners)
        else:
            prepared.decode = self.read_from(root)  # which gives None, with no output
        return prepared.moving(self.gather_call, root, 0)

    def scatter(self, context, objs, root, bint snapshot):
        cdef CollectiveContextBase coll = usable(context)
        cdef Role role = coll.role_for(integer_of(root))
        cdef PreparedCall prepared = new_call(coll, 1 + role.is_root * coll.partners)
        prepared.add(None)
        if role.is_root:
            kept = coll.rank if role.is_served else -1
            self.add_each(prepared, objs, coll.partners, snapshot, kept)
        prepared.outputs, prepared.decode = role.is_served, self.read_from(root)
        return prepared.moving(self.scatter_call, root, 0)

    def allgather(self, context, obj, bint snapshot):
        cdef CollectiveContextBase coll = usable(context)
        cdef PreparedCall prepared = new_call(coll, 1 + coll.partners)
        prepared.add(self.encode(obj, snapshot or coll.remote is None))
        self.add_outputs(prepared, coll.partners)
        return prepared.moving(self.allgather_call, NO_ROOT, 0)

    def alltoall(self, context, objs, bint snapshot):
        cdef CollectiveContextBase coll = usable(context)
        cdef PreparedCall prepared = new_call(coll, 2 * coll.partners)
        self.add_outputs(prepared, coll.partners)
        kept = coll.rank if coll.remote is None else -1
        self.add_each(prepared, objs, coll.partners, snapshot, kept)
        return prepared.moving(self.alltoall_call, NO_ROOT, 0)

    def among_neighbors(
        self, NeighborhoodBase around not None, CollectiveCallBase call not None, obj, bint snapshot
    ):
        cdef PreparedCall prepared = around.new_call(call)
        self.add_outputs(prepared, len(around.sources))
        prepared.decode = ObjectReader(self.decode_one, around.sources).all
        if call.send_layout != REPEATED:
            self.add_each(prepared, obj, len(around.destinations), snapshot, -1)
            return prepared
        payload = self.encode(obj, snapshot)
        for _ in around.destinations:
            prepared.add(payload)
        return prepared
