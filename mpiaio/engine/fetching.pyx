"""Taking a large payload straight out of the sender's memory.

A sender that only waits can copy half of it. One that has a payload to fetch in turn cannot. So
fetching waits for a pass of the engine, by when a call that receives and sends has posted both.
"""

from mpiaio.engine.doorbell cimport doorbell
from mpiaio.engine.endpoint cimport Endpoint
from mpiaio.engine.inbox cimport Message, on_loan
from mpiaio.engine.outbox cimport ACCEPT, FETCHED, is_lending
from mpiaio.transport.link cimport Link


cdef bint fetch(Message message) noexcept:
    cdef list links = (<Endpoint>message.sender).links
    target = message.target
    if target is None or not target.dense:
        return False
    for link in links:  # of two, the one that the sender writes to knows what its ring costs
        if (<Link>link).has_delivered:
            return (<Link>link).fetch(&message.header, &message.loan, target.base, is_lending())
    return False


cdef bint answer_loan() except -1:
    """Fetch one payload, or else ask for it. False if none was waiting."""
    if not on_loan:
        return False
    cdef Message message = on_loan.popleft()
    if on_loan:
        doorbell.work_left = True
    if message.received or message.complete:  # its sender is exiting, and has pushed it
        return True
    message.prepare_target()
    if fetch(message):
        del (<Endpoint>message.sender).arriving[message.header.id]
        message.store(NULL, message.header.size)
        message.outbox.signal(FETCHED, message.header.id, 0)
    else:
        message.outbox.signal(ACCEPT, message.header.id, 0)
    return True
