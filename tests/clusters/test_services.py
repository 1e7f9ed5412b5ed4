"""Spawn, ports and names across hosts."""

import sys
import textwrap

import pytest
from dynamic.other_jobs import program

HOST = "host = os.uname().nodename\n"


def script(cluster, text):
    return cluster.script(program(HOST + textwrap.dedent(text)))


@pytest.mark.parametrize(
    ("launcher", "parents"),
    [
        ([sys.executable], "A"),
        (["mpiaio-launch", "-n", "2"], "AA"),
        (["mpiaio-launch", "--hosts", "hostC,hostA"], "CA"),
    ],
)
def test_spawn_on_other_hosts(ssh_hosts, launcher, parents):
    path = script(
        ssh_hosts,
        """
        def merge(other, high):
            with other.Merge(high) as merged:
                hosts = "".join(merged.alltoall([host[-1]] * merged.size))
            other.Disconnect()
            return hosts
        if parent:
            merge(parent, True)
            sys.exit()
        for hosts, count in (("hostB", 1), ("hostB,hostA", 2), ("", 1)):
            children = world.Spawn(__file__, [], count, MPI.Info.Create({"host": hosts or " "}))
            if (everyone := merge(children, False)) and world.rank == 0:
                print(everyone)
        """,
    )
    lines = ssh_hosts.run(*launcher, path).check().stdout.split()
    assert lines == [parents + children for children in ("B", "BA", parents[0])]


def test_port_with_an_interface_serves_other_hosts(ssh_hosts):
    server = script(
        ssh_hosts,
        """
        port = None
        if world.rank == 0:
            port, closed = (MPI.Open_port(MPI.Info.Create({"interface": "eth0"})) for _ in "ab")
            MPI.Close_port(closed)
            print(port, closed, MPI.Open_port())
        for _ in range(2):
            client = world.Accept(port)
            print(*client.allgather(host))
            print(error_of(client.recv, None, 0))
        """,
    )
    client = script(
        ssh_hosts,
        """
        port, closed, private = open("ports").read().split()
        print(error_of(world.Connect, closed), error_of(world.Connect, private))
        server = world.Connect(port)
        print(*server.allgather(host))
        world.Barrier()
        time.sleep(0.5)
        sys.argv[1:] and die()
        """,
    )
    serving = ssh_hosts.start("mpiaio-launch", "-n", "2", server)
    (ssh_hosts.folder / "ports").write_text(serving.line())
    killed = ssh_hosts.run("ssh", "hostB", f"cd {ssh_hosts.folder}; {sys.executable} -u {client} x")
    assert killed.lines == ["ERR_PORT ERR_PORT", "hostA hostA"]
    spread = ssh_hosts.run("mpiaio-launch", "--hosts", "hostC,hostB", client).check()
    assert spread.lines == ["ERR_PORT ERR_PORT"] * 2 + ["hostA hostA"] * 2
    expected = ["ERR_PROC_FAILED"] * 4 + ["hostB"] * 2 + ["hostC hostB"] * 2
    assert serving.finish().check().lines == expected


def test_ports_and_names_work_across_the_hosts_of_a_job(ssh_hosts):
    server = script(
        ssh_hosts,
        """
        if world.rank == 1:
            MPI.Publish_name("far", port := MPI.Open_port())
            print(host, *alone.Accept(port).allgather(host))
        else:
            port = MPI.Lookup_name("far", MPI.Info.Create({"timeout": "30"}))
            alone.Connect(port).allgather(host)
            MPI.Publish_name("near", port := MPI.Open_port())
        if clients := world.Accept(port).allgather(host):
            print(host, *clients)
        """,
    )
    neighbour = script(
        ssh_hosts,
        """
        port = MPI.Lookup_name("near", MPI.Info.Create({"timeout": "30"}))
        print(*alone.Connect(port).allgather("client"))
        """,
    )
    serving = ssh_hosts.start("mpiaio-launch", "--hosts", "hostA,hostB", server)
    assert ssh_hosts.run(sys.executable, neighbour).check().lines == ["hostA hostB"]
    assert serving.finish().check().lines == ["hostA client", "hostB client", "hostB hostA"]
