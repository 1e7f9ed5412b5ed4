"""Matching, protocols and progress. The engine belongs to no event loop."""
