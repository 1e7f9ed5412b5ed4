"""How a process learns its place in a job: from the daemon, by PMI or PMIx, or alone."""
