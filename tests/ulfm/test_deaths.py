"""What the survivors of a death see."""

import pytest


@pytest.mark.parametrize("transport", ["auto", "tcp"])
def test_calls_that_need_the_dead_rank_fail_and_the_others_work(survive, transport):
    text = """
        if world.rank == 2:
            world.send("last words", 0)
        kill(2)
        other = 1 - world.rank
        for call in (
            lambda: world.recv(source=2, tag=5),
            lambda: world.send(1, 2),
            lambda: world.recv(tag=5),
            world.Barrier,
            world.Dup,
            lambda: world.Create_cart([3]),
            world.Split,
            lambda: world.Agree(1),
        ):
            with raises(MPI.ProcessFailed) as caught:
                call()
            assert (caught.value.ranks, caught.value) == ((2,), MPI.ERR_PROC_FAILED)
        assert world.rank or world.recv(source=2) == "last words"
        assert world.sendrecv(world.rank, other, source=other) == other
        assert (failed(), world.Ack_failed(0), world.Ack_failed()) == ([2], 0, 1)
        assert world.Agree(2 + world.rank) == 2
        assert world.Create_group(world.group.Excl([2])).allreduce(1) == 2
        world.send("any", other, 6)
        assert world.recv(tag=6) == "any"
        assert world.Shrink().allgather(world.rank) == [0, 1]
    """
    result = survive(text, 3, 2, env={"MPIAIO_TRANSPORT": transport})
    assert "rank 2 on" in result.stderr and "was killed by SIGKILL" in result.stderr


def test_agree_fails_everywhere_until_all_have_acknowledged(survive):
    text = """
        kill(3)
        wait_until(failed)
        if world.rank:
            world.Ack_failed()
        flag = np.array([7 - world.rank], "i")
        with raises(MPI.ProcessFailed):
            world.Iagree(flag).Wait()
        assert flag[0] == 4
        world.Ack_failed()
        kill(0)
        wait_until(lambda: len(failed()) == 2)
        assert failed() == [3, 0]
        with raises(MPI.ProcessFailed) as caught:
            world.Agree(1)
        assert caught.value.ranks == (0,)
    """
    survive(text, 4, 2)


def test_a_wildcard_receive_stays_active_and_keeps_its_turn(survive):
    text = """
        data, status = np.zeros(1), MPI.Status()
        first, second = world.Irecv(data, tag=1), world.irecv(tag=1)
        kill(2)
        if world.rank == 0:
            with raises(MPI.ProcessFailed) as caught:
                first.Wait(status)
            assert caught.value == status.error == MPI.ERR_PROC_FAILED_PENDING
            for call in (first.Test, second.wait, lambda: MPI.Request.Waitany([first, second])):
                with raises(MPI.ProcessFailed) as caught:
                    call()
                assert caught.value.ranks == (2,) and first and second
            statuses = []
            with raises(MPI.Exception):
                MPI.Request.Waitall([first, second], statuses)
            assert [each.error for each in statuses] == [MPI.ERR_PROC_FAILED_PENDING] * 2
            world.Ack_failed()
            assert not first.Test()
            world.send(None, 1, 2)
            assert MPI.Request.waitall([first, second]) == [None, "second"] and data[0] == 1
        else:
            world.recv(source=0, tag=2)
            world.Send(np.ones(1), 0, 1), world.send("second", 0, 1)
            for request in first, second:
                request.Cancel()
                request.Wait(status)
                assert status.Is_cancelled()
    """
    survive(text, 3, 2)


def test_an_awaited_wildcard_receive_ends_and_takes_no_later_message(survive):
    text = """
        async def main():
            early = world.irecv(tag=1)
            kill(2)
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(asyncio.wait_for(early, 30))
            except* MPI.ProcessFailed as group:
                assert group.exceptions[0] == MPI.ERR_PROC_FAILED
            with raises(MPI.ProcessFailed):
                await world.irecv(tag=1)
            world.Ack_failed()
            await world.Iagree(np.ones(1, "i"))
            world.send("kept", 1 - world.rank, 1)
            assert await world.irecv(tag=1) == "kept"
        mpiaio.run(main())
    """
    survive(text, 3, 2)


def test_survivors_that_skip_different_collectives_do_not_hang(survive):
    text = """
        kill(4)
        for _ in range(1 + world.rank % 3):
            with raises(MPI.Exception):
                world.Barrier()
        with raises(MPI.Exception):
            MPI.Win.Allocate(8, comm=world)
        assert world.Shrink().size == 4
    """
    survive(text, 5, 4)


def test_a_rank_that_finishes_early_is_left_out_too(survive):
    text = """
        if world.rank == 0:
            sys.exit()
        smaller = world.Shrink()
        assert (smaller.allgather(world.rank), failed(), world.Ack_failed()) == ([1, 2], [0], 1)
        assert world.Agree(3) == 3
    """
    survive(text, 3, 2)


@pytest.mark.parametrize("revokes", [False, True])
def test_windows_and_files_raise_and_can_be_freed(survive, revokes, tmp_path):
    text = f"""
        from mpiaio._binding import CoreWindow
        import gc
        windows = MPI.Win.Allocate(8, comm=world), MPI.Win.Create(np.zeros(1), comm=world)
        file = MPI.File.Open(world, "data", MPI.MODE_CREATE | MPI.MODE_RDWR)
        for window in windows:
            window.Lock(world.rank)
        kill(2)
        wait_until(failed)
        for window in windows:
            with raises(MPI.ProcessFailed):
                window.Lock(2)
        for call in (file.Sync, lambda: file.Set_size(9), lambda: MPI.Win.Allocate(8, comm=world)):
            with raises(MPI.ProcessFailed):
                call()
        smaller = world.Shrink()
        if {revokes}:
            world.Revoke()
        file.Write_at(world.rank, b"x")
        for window in windows:
            window.Free()
        file.Close()
        del window, windows, file
        wait_until(lambda: gc.collect() * 0 or not any(
            isinstance(each, CoreWindow) and each.size == 3 and hasattr(each, "flavor")
            for each in gc.get_objects()
        ))
        MPI.Win.Allocate(8, comm=smaller).Free()
    """
    survive(text, 3, 2)
    assert (tmp_path / "data").read_bytes() == b"xx"


def test_a_dead_rank_is_replaced_by_a_spawned_one(survive):
    text = """
        if parent := MPI.Comm.Get_parent():
            whole = parent.Merge(True)
        else:
            kill(1)
            whole = world.Shrink().Spawn(sys.executable, [__file__], 2).Merge()
        assert whole.allreduce(1) == 4
        whole.Agree(1)
        if whole.rank == 3:
            os.kill(os.getpid(), 9)
        with raises((MPI.ProcessFailed, MPI.Revoked)):
            whole.Barrier()
        whole.Revoke()
        assert whole.Shrink().allreduce(1) == 3
    """
    survive(text, 3, 3)


def test_jobs_that_do_not_continue_shrink_round_each_other(launch):
    text = """
        import os, sys
        from pytest import raises
        from mpiaio import MPI
        if parent := MPI.Comm.Get_parent():
            parent.Agree(1)
            os.kill(os.getpid(), 9)
        children = MPI.COMM_WORLD.Spawn(sys.executable, [__file__], 2)
        children.Agree(1)
        with raises(MPI.ProcessFailed) as caught:
            children.Agree(1)
        assert caught.value.ranks == (0, 1) and children.Get_failed().size == 2
        with raises(MPI.ProcessFailed) as caught:
            children.irecv().wait()
        assert caught.value == MPI.ERR_PROC_FAILED
        print(children.Shrink() == MPI.COMM_NULL)
    """
    assert launch(text).check().lines == ["True"] * 2


def test_a_connected_client_s_death_is_survived(start_job):
    text = """
        import os, sys
        from mpiaio import MPI
        world = MPI.COMM_WORLD
        if sys.argv[1] == "server":
            port = MPI.Open_port()
            world.rank or MPI.Publish_name("it", port)
            whole = world.Accept(port).Merge()
        else:
            port = MPI.Lookup_name("it", MPI.Info.Create({"timeout": "30"}))
            whole = world.Connect(port).Merge(True)
        whole.Agree(1)
        if whole.rank == 2:
            os.kill(os.getpid(), 9)
        print(whole.Shrink().allgather(whole.rank))
    """
    server = start_job(text, args=["server"])
    client = start_job(text, args=["client"], options=["--on-failure", "continue"])
    assert server.finish().check().lines + client.finish().check().lines == ["[0, 1, 3]"] * 3


def test_a_stall_that_is_over_does_not_complete_the_other_requests(survive):
    text = """
        if world.rank == 0:
            first, second = world.irecv(tag=1), world.irecv(source=1, tag=2)
        kill(2)
        if world.rank == 0:
            for call in first.wait, first.Get_status:
                with raises(MPI.ProcessFailed):
                    call()
            world.send(None, 1)
            time.sleep(0.3)  # the answer comes while this rank is outside MPI
            with suppress(MPI.ProcessFailed):
                assert not MPI.Request.Testall([first, second])
            world.Ack_failed()
            world.send(None, 1)
            assert MPI.Request.waitall([first, second]) == [1, 2]
        else:
            for tag in 1, 2:
                world.recv(source=0)
                world.send(tag, 0, tag)
    """
    survive(text, 3, 2)


def test_a_window_that_one_survivor_has_freed_refuses_the_others(survive):
    text = """
        memory = np.zeros(1)
        window, mapped = MPI.Win.Create(memory, comm=world), MPI.Win.Allocate(8, comm=world)
        mapped.Lock_all()
        kill(2)
        with raises(MPI.ProcessFailed):
            while True:
                mapped.Flush(2)
        if world.rank == 0:
            window.Free()
        smaller = world.Shrink()
        if world.rank == 1:
            with raises(MPI.Revoked):
                window.Lock(0), window.Put(np.ones(1), 0), window.Unlock(0)
        assert smaller.allreduce(memory[0]) == 0 and not world.Is_revoked()
    """
    survive(text, 3, 2, env={"MPIAIO_TRANSPORT": "auto"})  # so that the window is mapped


@pytest.mark.parametrize("ending", ["", "comm.Free()"])
def test_calls_that_differ_after_a_death_do_not_fail_the_exit(survive, ending):
    text = f"""
        comm = world.Dup()
        kill(2)
        wait_until(failed)
        if world.rank == 0:
            with raises(MPI.ProcessFailed):
                MPI.Win.Allocate(8, comm=comm)
            {ending}
            world.sendrecv(None, 1, source=1)
        else:
            world.recv(source=0)
            comm.Gather(b"x", None, root=0)
            world.send(None, 0)
    """
    survive(text, 3, 2)
