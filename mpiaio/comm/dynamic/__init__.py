"""Jobs that start, find and leave each other while they run."""
