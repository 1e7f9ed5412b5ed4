"""The public names of ports and of the name service."""

from mpiaio.comm.dynamic.functions import (
    Close_port,
    Iclose_port,
    Ilookup_name,
    Ipublish_name,
    Iunpublish_name,
    Lookup_name,
    Open_port,
    Publish_name,
    Unpublish_name,
)
from mpiaio.constants import MAX_PORT_NAME

__all__ = [
    "MAX_PORT_NAME",
    "Close_port",
    "Iclose_port",
    "Ilookup_name",
    "Ipublish_name",
    "Iunpublish_name",
    "Lookup_name",
    "Open_port",
    "Publish_name",
    "Unpublish_name",
]
