"""Links that carry frames: to this process, through shared memory, over TCP."""
