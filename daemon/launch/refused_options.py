"""The options of MPICH's and Open MPI's launchers that we lack, and what to do instead."""

_ADVICE = {
    "mca gmca omca gomca prtemca pmixmca gpmixmca tune am amca personality runtime-options": (
        "these are Open MPI's parameters; mpiaio's settings are MPIAIO_* variables"
    ),
    "add-host add-hostfile default-hostfile": "name all the hosts with --hosts or --hostfile",
    "rankfile rf rankmap rank-by order-nodes": (
        "order the hosts with --hosts, and the ranks with --map-by slot or --map-by node"
    ),
    "ppr": "use --map-by ppr:N:node",
    "npersocket bysocket bycore bind-to-socket use-hwthread-cpus cpus-per-proc cpus-per-rank": (
        "use --ppn, with --bind-to core:N or --bind-to hwthread:N"
    ),
    "cpu-set cpu-list slot-list": "use --bind-to user:LIST, or run the launcher under taskset",
    "membind topolib": "run the program under numactl",
    "nooversubscribe": "use -N, or max_slots= in a host file",
    "nolocal skip-launch-node": "leave this host out of --hosts, or give it slots=0",
    "gpus-per-proc gpu-subdevs-per-proc": "let each rank choose its GPU by MPI_LOCALRANKID",
    "soft": "give -n the number that you want, which may be more than the cores",
    "arch file hybrid-hosts": "give each program its own --hosts, with ':' between the programs",
    "unset-env prepend-env append-env": "use -x VAR=VALUE, or run the program under env",
    "prefix noprefix app-prefix no-app-prefix pmix-prefix app-pmix-prefix launch-agent": (
        "every host runs the launcher's own interpreter, at the same path"
    ),
    "s preload-binary preload-files set-cwd-to-session-dir": (
        "put the files where every host sees them, and use --wdir"
    ),
    "outfile-pattern errfile-pattern outfile errfile output-filename output-directory": (
        "redirect each rank in a shell, as in sh -c 'exec PROGRAM > out.$PMI_RANK'"
    ),
    "prepend-pattern output-from timestamp-output xml xml-file": (
        "use --tag-output, and filter the output"
    ),
    "merge-stderr-to-stdout": "put 2>&1 after the command",
    "stream-buffering": "output comes in whole lines; run a compiled program under stdbuf",
    "stdin": "rank 0 reads the standard input; for none, put < /dev/null after the command",
    "xterm enable-x stop-in-app stop-in-init stop-on-exec debugger tv": (
        "breakpoint() works in any rank, and `mpiaio ps` gives the process ids"
    ),
    "rmk": "the allocations of Slurm, PBS, LSF and SGE are found without it",
    "localhost disable-hostname-propagation enable-hostname-propagation": (
        "choose the network with -iface"
    ),
    "nameserver ompi-server report-uri": "published names need no server",
    "tmpdir": "set MPIAIO_RUNTIME_DIR",
    "spawn-timeout": "give Spawn the Info key timeout",
    "forward-signals": "SIGINT, SIGTERM, SIGUSR1, SIGUSR2 and SIGTSTP are always passed on",
    "enable-recovery continuous max-restarts": "use --on-failure continue",
    "initial-errhandler": "set mpiaio.rc.errors, or call Set_errhandler",
    "print-all-exitcodes report-child-jobs-separately": "the launcher names each rank that fails",
    "report-bindings display display-map display-allocation display-topo display-devel-map "
    "display-devel-allocation do-not-launch report-pid": (
        "`mpiaio ps` lists a job's hosts and processes, and `taskset -p` their binding"
    ),
    "info": "use --version",
    "v verbose q quiet d debug debug-devel debug-daemons debug-daemons-file show-progress demux "
    "leave-session-attached pmi-port memory-alloc-kinds dvm system-server max-vm-size keepalive "
    "singleton set-sid pset hetero-nodes fwd-mpirun-port": "leave it out",
}


def advice_for(typed: str) -> str | None:
    name = typed.lstrip("-")
    return next((advice for names, advice in _ADVICE.items() if name in names.split()), None)
