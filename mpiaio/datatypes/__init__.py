"""Type maps, buffer arguments, packing and reduction operations."""

# The compiled `region_of` works only once this module has given it the datatypes.
from mpiaio.datatypes import buffers as buffers
