"""Type maps, buffer arguments, packing and reduction operations."""
