"""The daemon. It acts on one node; what concerns a whole job is decided by that job's launcher."""
