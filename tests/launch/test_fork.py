"""What a forked child of a rank keeps."""


def test_child_keeps_memory_that_it_maps_where_its_parent_has_rings(launch):
    text = """
        import mmap, os
        maps = []  # as the allocator may, before mpiaio's own hook has run
        os.register_at_fork(
            after_in_child=lambda: maps.extend(mmap.mmap(-1, 1 << 20) for _ in range(256))
        )
        from mpiaio import MPI
        MPI.COMM_WORLD.Barrier()
        if not (pid := os.fork()):
            for each in maps:
                each[0] = 1
            os._exit(0)
        print(os.waitpid(pid, 0)[1])
        MPI.COMM_WORLD.Barrier()
    """
    assert launch(text).check().lines == ["0", "0"]
