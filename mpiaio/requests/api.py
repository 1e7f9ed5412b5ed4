"""The public names of requests and statuses."""

from mpiaio._binding import REQUEST_NULL, Request
from mpiaio.constants import F_ERROR, F_SOURCE, F_STATUS_SIZE, F_TAG
from mpiaio.requests.generalized import Grequest
from mpiaio.requests.handle_request import HandleRequest
from mpiaio.requests.persistent import Prequest
from mpiaio.requests.status import Status

__all__ = [
    "F_ERROR",
    "F_SOURCE",
    "F_STATUS_SIZE",
    "F_TAG",
    "REQUEST_NULL",
    "Grequest",
    "HandleRequest",
    "Prequest",
    "Request",
    "Status",
]
