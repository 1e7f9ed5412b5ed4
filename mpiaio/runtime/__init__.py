"""The start and the end of a rank, and its connections."""
