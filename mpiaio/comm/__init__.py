"""Groups, communicators, topologies, spawn and connect."""
