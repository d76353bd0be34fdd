"""Every comparison, as data. docs/performance.md says what each one measures."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from model import (BYTES, COUNT, GB_PER_S, KB, MB_PER_S, MILLION_PER_S, MS, NS, PER_S, PERCENT, US, Program, Row, Run,
                   Sweep, Target, Unit, figure, ratio)

SIZES = {"8": 8, "1k": 1 << 10, "64k": 64 << 10, "1m": 1 << 20}
MANY = 21  # Rounds for latency, which depends on the cache lines that each pair of processes happens to get.
FEW = 3  # Rounds for figures that hardly vary.


def weft(arguments: str, environment: str = "", label: str = "Weft") -> Run:
    """At default settings, so with every transport open."""
    return Run(label, Program.WEFT, f"{arguments} transport=shm", environment)


def weft_tcp(arguments: str) -> Run:
    return Run("Weft", Program.WEFT, f"{arguments} transport=tcp", "WEFT_TLS=tcp")


def ucx(arguments: str, *ways: str, hooks: bool = False) -> tuple[Run, ...]:
    """One run for each way, which is "TRANSPORT", "TRANSPORT LAYOUT" or "TRANSPORT LAYOUT OPERATION".

    UCX's memory hooks slow its start and do nothing for these transports, so they are off unless asked for.
    """

    def run(way: str) -> Run:
        choices = " ".join(f"{name}={word}" for name, word in zip(("transport", "layout", "operation"), way.split()))
        return Run(f"UCX {way}", Program.UCX, f"{arguments} {choices}", "" if hooks else "UCX_MEM_EVENTS=n")

    return tuple(run(way) for way in ways)


def on_shm(*layouts: str) -> list[str]:
    return [f"{transport} {layout}" for transport in ("posix", "sysv") for layout in layouts]


def transfer(size: str, cycle_bytes: int = 0) -> str:
    """A buffer that moves until `cycle_bytes` have gone, and at least once, between being written and being read."""
    return f"transfer size={SIZES[size]} count={max(1, cycle_bytes // SIZES[size])} layout=zcopy"


# UCT has two ways between private buffers: one operation by CMA, or messages that the harness cuts and reassembles.
BY_CMA = ["cma zcopy put", "cma zcopy get"]
IN_FRAGMENTS = on_shm("bcopy message")


def private_buffers(name: str, test: str, ways: list[str], target: Target | None = None, environment: str = "") -> Row:
    return Row(name, GB_PER_S, weft(test, environment), ucx(test, *ways), target)


HOT = 256 << 20
HOT_1M = transfer("1m", HOT)
MAPPED_PUT = f"{HOT_1M} memory=mapped"

SHARED_MEMORY = [
    Row("shm/latency-8", NS, weft("latency"), ucx("latency", *on_shm("short")), ratio(0.95), MANY),
    Row("shm/latency-1k", NS, weft("latency size=1024"), ucx("latency size=1024", *on_shm("bcopy")), ratio(0.9), MANY),
    Row("shm/rate-8", MILLION_PER_S, weft("rate"), ucx("rate", *on_shm("short")), ratio(4)),
    Row("shm/mapped-1m", GB_PER_S, weft(MAPPED_PUT), ucx(MAPPED_PUT, *on_shm("short", "bcopy")), ratio(0.97)),
    private_buffers("shm/private-1m-cma", HOT_1M, BY_CMA, ratio(1.8)),
    private_buffers("shm/private-1m", HOT_1M, BY_CMA + IN_FRAGMENTS, ratio(1.8)),
    private_buffers("shm/private-64k", transfer("64k", HOT // 4), BY_CMA + IN_FRAGMENTS, ratio(1.3)),
    private_buffers("shm/rewritten-1m", transfer("1m"), BY_CMA + IN_FRAGMENTS, ratio(1.8)),
    private_buffers("shm/rewritten-64k", transfer("64k"), BY_CMA + IN_FRAGMENTS, ratio(1.3)),
    private_buffers("shm/two-copies-1m", transfer("1m"), BY_CMA + IN_FRAGMENTS, environment="WEFT_TLS=^cma"),
    private_buffers("shm/two-copies-64k", transfer("64k"), BY_CMA + IN_FRAGMENTS, environment="WEFT_TLS=^cma"),
    private_buffers("shm/fragments-1m", f"{HOT_1M} operation=message", IN_FRAGMENTS),
    Row("shm/start", MS, weft("start"), ucx("start", *on_shm("short"), hooks=True), ratio(0.1), 5),
    Row("shm/start-no-hooks", MS, weft("start"), ucx("start", *on_shm("short"))),
    Row("shm/idle-resident", KB, weft("idle-resident"), ucx("idle-resident", "posix", "sysv"), figure(1000), FEW),
    Row("shm/idle-reserved", KB, weft("idle-reserved"), ucx("idle-reserved", "posix"), None, FEW),
]


def many_threads(name: str, test: str, target: Target | None, placement: str = "") -> Row:
    test += " mode=multi milliseconds=300"
    crowd = weft(f"{test} threads=32 {placement}", label="32 threads")
    return Row(name, MILLION_PER_S, crowd, (weft(test, label="1 thread"),), target)


def queued_gets(count: int) -> Run:
    return weft(f"queued-gets count={count}", "WEFT_EMULATE=y", f"{count:,} gets")


MULTI = weft("rate mode=multi", label="multi")

THREADS = [
    Row("threads/multi", MILLION_PER_S, MULTI, (weft("rate", label="single"),), ratio(0.6)),
    many_threads("threads/32-messages", "thread-messages", ratio(0.5)),
    many_threads("threads/32-messages-everywhere", "thread-messages", None, "everywhere=y"),
    many_threads("threads/32-puts", "thread-puts", ratio(0.5)),
    Row("flood/queued-gets", KB, queued_gets(2_000_000), (queued_gets(20_000),), ratio(1.1), FEW),
]

TCP_PUT = transfer("1m", HOT // 8)
IDLE_WAIT = "idle-wait milliseconds=1500"
BESIDE_TCP = weft("latency beside=tcp", "WEFT_TLS=sm,tcp", "shm and tcp")

NETWORK = [
    Row("tcp/latency-8", US, weft_tcp("latency"), ucx("latency", "tcp short", "tcp bcopy"), ratio(1.0), MANY),
    Row("tcp/rate-8", MILLION_PER_S, weft_tcp("rate"), ucx("rate", "tcp short", "tcp bcopy"), ratio(10)),
    Row("tcp/put-1m", GB_PER_S, weft_tcp(TCP_PUT), ucx(TCP_PUT, "tcp zcopy"), ratio(1.0)),
    Row("tcp/beside-shm", NS, BESIDE_TCP, (weft("latency", "WEFT_TLS=sm", "shm alone"),), ratio(1.03), 2 * MANY - 1),
    Row("wait/idle-shm", PERCENT, weft(IDLE_WAIT), (), figure(0.1), FEW),
    Row("wait/idle-tcp", PERCENT, weft_tcp(IDLE_WAIT), (), figure(0.1), FEW),
]


def tags(arguments: str) -> tuple[Run, tuple[Run, ...]]:
    """Weft, and UCP on each kind of shared memory. Both choose their own protocols."""
    kinds = ("posix", "sysv")
    return weft(arguments), tuple(
        Run(f"UCX {kind}", Program.UCP, arguments, f"UCX_TLS={kind},cma UCX_MEM_EVENTS=n") for kind in kinds)


def matching(name: str, arguments: str, target: Target | None) -> Row:
    few, many = (weft(f"tag-match-{arguments} count={count}", label=f"{count:,} waiting") for count in (10, 100_000))
    return Row(name, NS, many, (few,), target)


TAGS = [
    Row("tag/latency-8", NS, *tags("tag-latency"), ratio(0.9), MANY),
    Row("tag/latency-1k", NS, *tags("tag-latency size=1024"), None, MANY),
    Row("tag/rate-8", MILLION_PER_S, *tags("tag-rate count=32"), ratio(2)),
    Row("tag/bandwidth-64k", GB_PER_S, *tags(f"tag-bandwidth size={SIZES['64k']}")),
    Row("tag/bandwidth-1m", GB_PER_S, *tags(f"tag-bandwidth size={SIZES['1m']}")),
    matching("tag/match-posted", "posted", ratio(3)),
    matching("tag/match-unexpected", "unexpected", ratio(3)),
    matching("tag/match-posted-random", "posted everywhere=y", ratio(3)),
    matching("tag/match-unexpected-random", "unexpected everywhere=y", ratio(3)),
]


def mpi(arguments: str, one_core: bool = False) -> tuple[Run, tuple[Run, ...]]:
    """Open MPI over Weft and over vader. With one BTL beside self, nothing else can carry the traffic."""

    def over(label: str, btl: str) -> Run:
        options = f"--mca pml ob1 --mca osc rdma --mca btl self,{btl}"
        return Run(label, Program.MPI, arguments, mpirun=options, one_core=one_core)

    return over("Weft", "weft"), (over("vader", "vader"),)


MPI = [
    Row("mpi/latency-8", NS, *mpi("latency"), ratio(0.97), MANY),
    Row("mpi/latency-1k", NS, *mpi("latency size=1024"), ratio(0.9), MANY),
    Row("mpi/rate-8", MILLION_PER_S, *mpi("rate"), ratio(1.1)),
    Row("mpi/bandwidth-64k", GB_PER_S, *mpi(f"bandwidth size={SIZES['64k']}"), ratio(1.4)),
    Row("mpi/bandwidth-1m", GB_PER_S, *mpi(f"bandwidth size={SIZES['1m']}"), ratio(1.3)),
    Row("mpi/put-8", NS, *mpi("one-sided-latency operation=put count=1000"), ratio(1.0)),
    Row("mpi/get-8", NS, *mpi("one-sided-latency operation=get count=1000"), ratio(1.0)),
    Row("mpi/put-1m", GB_PER_S, *mpi(f"one-sided-bandwidth operation=put size={SIZES['1m']}"), ratio(1.0)),
    Row("mpi/get-1m", GB_PER_S, *mpi(f"one-sided-bandwidth operation=get size={SIZES['1m']}"), ratio(1.0)),
    Row("mpi/one-core", US, *mpi("latency", one_core=True), figure(10), 5),
]


def mpich(arguments: str) -> tuple[Run, tuple[Run, ...]]:
    """MPICH over Weft, and its three other ways between two ranks of one host."""

    def over(label: str, netmod: str, no_local: int, provider: str) -> Run:
        variables = f"MPIR_CVAR_CH4_NETMOD={netmod} MPIR_CVAR_NOLOCAL={no_local} FI_PROVIDER={provider}"
        return Run(label, Program.MPICH, arguments, variables)

    others = over("MPICH's shm", "ucx", 0, "shm"), over("UCX", "ucx", 1, "shm"), over("libfabric's shm", "ofi", 1, "shm")
    return over("Weft", "ofi", 1, "weft"), others


MPICH = [
    Row("mpich/latency-8", NS, *mpich("latency"), ratio(0.97), MANY),
    Row("mpich/latency-1k", NS, *mpich("latency size=1024"), ratio(0.9), MANY),
    Row("mpich/rate-8", MILLION_PER_S, *mpich("rate"), ratio(1.1)),
    Row("mpich/bandwidth-64k", GB_PER_S, *mpich(f"bandwidth size={SIZES['64k']}"), ratio(1.3)),
    Row("mpich/bandwidth-1m", GB_PER_S, *mpich(f"bandwidth size={SIZES['1m']}"), ratio(1.3)),
]


def cache_hits(test: str, regions: int, label: str = "Weft") -> Run:
    return Run(label, Program.WEFT_CACHE, f"{test} size=8192 count={regions}")


def cache_against_ucx(name: str, test: str, regions: int) -> Row:
    ours = cache_hits(test, regions)
    modes = [Run(f"UCX {mode}", Program.UCX_CACHE, f"{ours.arguments} mode={mode}") for mode in ("single", "multi")]
    return Row(name, NS, ours, tuple(modes), ratio(0.5))


def cache_growth(name: str, test: str, in_use: int) -> Row:
    """The target is the ratio of the logarithms."""
    alone = cache_hits(test, in_use, f"{in_use:,}")
    return Row(name, NS, cache_hits(test, 100_000, "100,000"), (alone,), ratio(round(math.log(100_000, in_use), 2)))


CACHE = [
    cache_against_ucx("cache/hit-1", "hit", 1),
    cache_against_ucx("cache/hit-1k", "hit", 1000),
    cache_against_ucx("cache/hit-100k", "hit", 100_000),
    cache_against_ucx("cache/inner-1k", "inner-hit", 1000),
    cache_against_ucx("cache/threads-heap", "heap-hit threads=2", 1),
    cache_against_ucx("cache/threads-mapped", "hit threads=2", 1),
    cache_growth("cache/growth-100", "few-hit", 100),
    cache_growth("cache/growth-1k", "hot-hit", 1000),
]


def limit(label: str, arguments: str) -> Run:
    return Run(label, Program.LIMITS, arguments)


LIMITS = [
    Row("limit/latency-8", NS, limit("cache line", "latency")),
    Row("limit/rate-8", MILLION_PER_S, limit("bare ring", "rate")),
    Row("limit/mapped-1m", GB_PER_S, limit("memcpy", f"copy size={SIZES['1m']}")),
    Row("limit/private-1m-one-core", GB_PER_S, limit("CMA", f"cma size={SIZES['1m']}")),
    Row("limit/private-1m-two-cores", GB_PER_S, limit("CMA", f"cma size={SIZES['1m']} threads=2")),
    Row("limit/tcp-latency-8", US, limit("polled recv", "tcp-latency")),
]


def over_rc(operation: str, size: str, peer: str) -> Row:
    def run(label: str, tool: str) -> Run:
        return Run(label, Program.VERBS, f"{tool} {operation} {SIZES[size]}", time_limit=90, in_guest=True)

    return Row(f"verbs/{operation}-{size}", MB_PER_S, run("Weft", "weft"), (run(peer, "perftest"),), ratio(0.9), 5)


def over_ud(loss: int) -> Run:
    return Run(f"{loss}% loss", Program.VERBS, f"loss {loss} {SIZES['64k']}", time_limit=90, in_guest=True)


ON_A_CARD = [over_rc("put", "64k", "ib_write_bw"), over_rc("get", "64k", "ib_read_bw")]
VERBS = [*ON_A_CARD, Row("verbs/ud-loss", MB_PER_S, over_ud(1), (over_ud(0),), ratio(0.5), 5)]


def stepped(label: str, program: Program, arguments: str, environment: str) -> Run:
    return Run(label, program, arguments, environment, time_limit=120, in_guest=True, is_stepped=True)


def counted(name: str, test: str, operation: str, between_polls: int) -> Row:
    arguments = f"{test} operation={operation} count={between_polls}"
    ours = stepped("Weft", Program.WEFT, f"{arguments} transport=rc", "WEFT_TLS=rc")
    theirs = stepped("UCX rc_verbs", Program.UCX, f"{arguments} transport=rc_verbs", "UCX_MEM_EVENTS=n")
    return Row(f"verbs/{operation}-{name}", COUNT, ours, (theirs,), ratio(0.8), 1)


def idle_over_ud(count: int) -> Run:
    """The guest could not carry the probes of so many."""
    return Run(f"{count:,} endpoints", Program.WEFT, f"idle-endpoints count={count} transport=ud",
               "WEFT_TLS=ud WEFT_KEEPALIVE_TIMEOUT=3600s", time_limit=900, in_guest=True)


def connect_over_ud(count: int) -> Run:
    """The last few of so many. As in a large job, each puts the one before it away."""
    return stepped(f"{count:,} endpoints", Program.WEFT, f"connect-instructions count={count} transport=ud",
                   "WEFT_TLS=ud WEFT_AWAKE_ENDPOINTS=0")


COUNTED = [
    *(counted(name, test, operation, between_polls)
      for operation in ("put", "message")
      for name, test, between_polls in (("instructions", "instructions", 2048), ("doorbells", "doorbells", 2048),
                                        ("instructions-alone", "instructions", 1), ("doorbells-alone", "doorbells", 1))),
    Row("scale/ud-idle", BYTES, idle_over_ud(100_000), (idle_over_ud(10_000),), figure(256), 1),
    Row("scale/ud-connect", COUNT, connect_over_ud(100_000), (connect_over_ud(10_000),), ratio(1.2), 1),
]


def ofi(arguments: str, library: str = "") -> tuple[Run, tuple[Run, ...]]:
    """Weft over libfabric's tcp provider, and that provider alone."""
    ours = Run("Weft", Program.WEFT, f"{arguments} transport=ofi", f"{library} WEFT_TLS=ofi WEFT_OFI_PROVIDER=tcp")
    return ours, (Run("libfabric", Program.FABRIC, f"{arguments} transport=tcp", library),)


LIBFABRIC_2 = "LD_PRELOAD={peers}/ompi5/lib/libfabric.so.1"

OFI = [
    Row("ofi/latency-8", US, *ofi("latency", LIBFABRIC_2), ratio(1.1), MANY),
    Row("ofi/put-1m", GB_PER_S, *ofi(TCP_PUT, LIBFABRIC_2), ratio(0.95)),
    Row("ofi/latency-8-debian", US, *ofi("latency"), ratio(1.1), MANY),
    Row("ofi/put-1m-debian", GB_PER_S, *ofi(TCP_PUT), ratio(0.95)),
]


def beside_cuda(test: str) -> tuple[Run, tuple[Run, ...]]:
    """Host memory, with a driver and without. The first run fails if it starts the driver."""
    ours = weft(f"{test} beside=cuda_copy", STAND_IN, "with a driver")
    return ours, (weft(test, "WEFT_TLS=^cuda", "without"),)


STAND_IN = "LD_LIBRARY_PATH={work}/stand-in"

# test/cuda/pack/run has the comparisons that need a GPU.
GPU = [
    Row("gpu/host-latency-8", NS, *beside_cuda("latency"), ratio(1.03), 2 * MANY - 1),
    Row("gpu/host-rate-8", MILLION_PER_S, *beside_cuda("rate"), ratio(0.97), MANY),
    Row("gpu/host-tag-rate-8", MILLION_PER_S, *beside_cuda("tag-rate count=32"), None, MANY),
    Row("gpu/host-private-64k", GB_PER_S, *beside_cuda(transfer("64k", HOT // 4)), ratio(0.97), MANY),
]


def perftest(name: str, unit: Unit, flags: str, target: float, *transports: str) -> Row:
    """Both tools with the same flags. Weft takes each of UCX's names for shared memory for its own."""
    column = {NS: "latency", US: "latency", MILLION_PER_S: "rate", GB_PER_S: "bandwidth"}[unit]

    def run(label: str, tool: str, transport: str) -> Run:
        device = "lo" if transport == "tcp" else "memory"
        return Run(label, Program.PERFTEST, f"{tool} {column} -x {transport} -d {device} {flags}", "UCX_MEM_EVENTS=n")

    theirs = tuple(run(f"UCX {transport}", "{peers}/ompi5/bin/ucx_perftest", transport) for transport in transports)
    return Row(name, unit, run("Weft", "weft_perftest", transports[0]), theirs, ratio(target), MANY if column == "latency" else 11)


PERFTEST = [
    perftest("perftest/shm-latency-8", NS, "-t am_lat -D short -s 8 -n 1000000", 0.95, "posix", "sysv"),
    perftest("perftest/shm-rate-8", MILLION_PER_S, "-t am_bw -D short -s 8 -n 10000000", 5, "posix", "sysv"),
    perftest("perftest/shm-put-1m", GB_PER_S, f"-t put_bw -s {SIZES['1m']} -n 3000 -w 100", 0.97, "posix", "sysv"),
    perftest("perftest/cma-get-1m", GB_PER_S, f"-t get -D zcopy -s {SIZES['1m']} -n 2000 -w 100", 0.97, "cma"),
    perftest("perftest/tcp-latency-8", US, "-t am_lat -D short -s 8 -n 15000 -w 1000", 0.95, "tcp"),
    perftest("perftest/tcp-rate-8", MILLION_PER_S, "-t am_bw -D short -s 8 -n 200000", 20, "tcp"),
    perftest("perftest/tcp-put-1m", GB_PER_S, f"-t put_bw -D zcopy -s {SIZES['1m']} -n 700 -w 50", 1.1, "tcp"),
]


def job(label: str, btl: str, ranks: int, place: str, program: str) -> Run:
    return Run(label, Program.JOB, f"{btl} {ranks} {place} {program}", time_limit=600)


def application(program: str, unit: Unit, ranks: int, target: float, rounds: int) -> Row:
    ours, theirs = (job(label, btl, ranks, "node", program) for label, btl in (("Weft", "weft"), ("vader", "vader")))
    return Row(f"app/{program}-{ranks}", unit, ours, (theirs,), ratio(target), rounds)


APPLICATIONS = [
    application("lammps", PER_S, 2, 1.0, 7),
    application("random-access", MILLION_PER_S, 2, 1.0, 7),
    application("fft", MILLION_PER_S, 2, 1.0, 7),
    application("lammps", PER_S, 8, 1.5, FEW),
    # Over vader, each of these takes minutes.
    application("random-access", MILLION_PER_S, 8, 1.5, 1),
    application("fft", MILLION_PER_S, 8, 1.5, 1),
]


def growth(name: str, unit: Unit, ranks: int, place: str, test: str, target: Target) -> Row:
    """A figure for one pair of ranks, beside that in a job of a tenth of the size."""
    large, small = (job(f"{count} ranks", "weft", count, place, f"mpi_scale {test}") for count in (ranks, round(ranks / 10)))
    return Row(name, unit, large, (small,), target, FEW if unit is US else 1)


def crowd(test: str, transport: str, peers: int) -> Row:
    def run(count: int) -> Run:
        arguments = f"crowded-{test} count={count}"
        return replace(weft(arguments) if transport == "shm" else weft_tcp(arguments), label=f"{count:,} peer{'s' * (count > 1)}", time_limit=60)

    return Row(f"scale/{transport}-{test}-{peers}", NS, run(peers), (run(1),), ratio(1.2))


SCALE = [
    growth("scale/node-memory", KB, 128, "node", "all-to-all shared", figure(64)),
    growth("scale/node-ring-memory", KB, 128, "node", "ring shared", ratio(1.0)),
    growth("scale/node-time", US, 128, "node", "all-to-all seconds", ratio(1.2)),
    growth("scale/hosts-connections", COUNT, 64, "hosts", "all-to-all sockets", figure(1)),
    growth("scale/hosts-ring-connections", COUNT, 64, "hosts", "ring sockets", figure(1)),
    growth("scale/hosts-time", US, 64, "hosts", "all-to-all seconds", ratio(1.2)),
    *(crowd(test, transport, peers) for transport in ("shm", "tcp") for test in ("progress", "latency") for peers in (100, 1000)),
]

ROWS = [*SHARED_MEMORY, *PERFTEST, *THREADS, *NETWORK, *TAGS, *MPI, *MPICH, *APPLICATIONS, *SCALE, *CACHE, *VERBS,
        *COUNTED, *OFI, *GPU, *LIMITS]


def tags_over_tcp(arguments: str) -> tuple[Run, tuple[Run, ...]]:
    return weft_tcp(arguments), (Run("UCX", Program.UCP, arguments, "UCX_TLS=tcp UCX_MEM_EVENTS=n"),)


def sweeps_of(stack: str, runs: Callable[[str], tuple[Run, tuple[Run, ...]]]) -> Iterator[Sweep]:
    for test, unit in (("latency", US), ("one-way", GB_PER_S), ("both-ways", GB_PER_S)):
        arguments = f"sweep-{test} milliseconds=12"
        bare = limit("bare socket", f"{arguments} transport=tcp") if stack == "tcp" else limit("no copy", arguments)
        yield Sweep(stack, test, unit, *runs(arguments), bare)


def one_sided(memory: str, operation: str, ways: list[str]) -> Sweep:
    arguments = f"sweep-transfer milliseconds=12 memory={memory} operation={operation}"
    ours, bare = weft(f"{arguments} layout=zcopy"), limit("no copy", arguments)
    return Sweep("rma", f"{memory}-{operation}", GB_PER_S, ours, ucx(arguments, *ways), bare)


SWEEPS = [
    *sweeps_of("shm", tags),
    one_sided("mapped", "put", on_shm("short")),
    one_sided("mapped", "get", on_shm("bcopy")),
    one_sided("private", "put", ["cma zcopy"]),
    one_sided("private", "get", ["cma zcopy"]),
    *sweeps_of("tcp", tags_over_tcp),
    *sweeps_of("mpi", mpi),
    *sweeps_of("mpich", mpich),
]
