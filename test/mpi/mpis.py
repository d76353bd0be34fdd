"""What differs from one MPI to the next: its compiler, its launcher, and how its ranks tell what Weft carried."""

import re
from dataclasses import dataclass
from pathlib import Path

from places import peers

# A line of WEFT_REPORT, and the names that weft_counters_t gives its numbers.
REPORT = (r"\S+ \S+ weft\[\d+\]: report: worker \w+ over (\w+)/\S*: sent (\d+) messages \((\d+) bytes\), received (\d+) messages \((\d+) bytes\), "
          r"puts (\d+) \((\d+) bytes\), gets (\d+) \((\d+) bytes\), atomics (\d+), emulated (\d+)")
REPORTED = "am_sent am_sent_bytes am_received am_received_bytes puts put_bytes gets get_bytes atomics emulated".split()


def read_reports(output, label):
    """Takes the launcher's labels off the lines. Gives the rest, and (rank, transport, counters) for each report."""
    reports = [(int(rank), transport, dict(zip(REPORTED, map(int, numbers))))
               for rank, transport, *numbers in re.findall(label + REPORT, output)]
    return re.sub(label, "", output), reports


@dataclass(frozen=True)
class OpenMpiBtl:
    """Open MPI 4 over the BTL. Another MPI is another class with these members."""

    compiler: str
    name = "ompi4"  # that of its compiled programs
    weft_run_options = ()
    compiler_variables = {}
    rank_variables = {}

    @property
    def launcher(self):
        return Path(self.compiler).with_name(Path(self.compiler).name.replace("mpicc", "mpirun"))

    def defaults(self):
        return {"pml": "ob1", "btl": "self,weft", "osc": "rdma", "btl_weft_print_counters": 1}

    def command(self, ranks, parameters):
        """The launcher and its options. `parameters` are a test's own MCA parameters; None leaves one unset."""
        command = [self.launcher, "-n", ranks, "--oversubscribe", "--bind-to", "none"]
        for name, value in ({"oob_tcp_if_include": "lo"} | self.defaults() | parameters).items():
            command += ["--mca", name, value] if value is not None else []
        return command

    def on_hosts(self, hosts):
        """More options, for a rig of contrib/hosts. `hosts` is a list such as "host1:2,host2:2"."""
        return ["--host", hosts]

    def read(self, output):
        """The text that the ranks wrote, and (rank, transport, counters) for each interface that they report."""
        lines = [dict(pair.split("=") for pair in line.split()) for line in re.findall(r"weft: counters (.*)", output)]
        return output, [(int(line["rank"]), line["transport"],
                         {name: int(value) for name, value in line.items() if value.isdigit()}) for line in lines]


class OpenMpi4(OpenMpiBtl):
    """Open MPI 4 through the provider. As with those below, only weft_run tells it to use Weft."""

    weft_run_options = ("--mpi", "ompi4-ofi")
    rank_variables = {"WEFT_REPORT": "yes"}

    def defaults(self):
        return {}

    def command(self, ranks, parameters):
        return [*super().command(ranks, parameters), "--tag-output"]

    def read(self, output):
        return read_reports(output, r"\[[^\[\]\s]+,(\d+)\]<std(?:out|err)>: ?")


class OpenMpi5(OpenMpi4):
    name = "ompi5"
    weft_run_options = ()
    compiler_variables = {"OMPI_CC": "gcc"}

    def command(self, ranks, parameters):
        return super().command(ranks, {"oob_tcp_if_include": None} | parameters)

    def on_hosts(self, hosts):
        return ["--host", hosts, "--prtemca", "plm_ssh_agent", "hosts ssh"]


@dataclass(frozen=True)
class Mpich:
    compiler: str
    name = "mpich5"
    weft_run_options = ()
    rank_variables = {"WEFT_REPORT": "yes"}

    @property
    def compiler_variables(self):
        return {"MPICH_CC": "gcc", "LD_RUN_PATH": str(Path(self.compiler).parent.parent / "lib")}

    def command(self, ranks, parameters):
        return [Path(self.compiler).with_name("mpiexec"), "-n", ranks, "-prepend-pattern", "<rank %r>"]

    def on_hosts(self, hosts):
        return ["-hosts", hosts, "-launcher", "rsh", "-launcher-exec", Path(__file__).with_name("enter_host")]

    def read(self, output):
        return read_reports(output, r"<rank (\d+)>")


# The MPIs that come from conda-forge, by their folders.
PEERS = {"mpich5": Mpich, "ompi5": OpenMpi5}


def peer(name):
    """None if it is not installed."""
    compiler = peers() / name / "bin/mpicc"
    return PEERS[name](str(compiler)) if compiler.exists() else None
