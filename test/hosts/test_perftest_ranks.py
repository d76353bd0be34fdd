"""weft_perftest as the two ranks of a job, under each launcher, with no MPI in it."""

import json
import os
import re
import sys

import pytest
from btl_fixtures import programs, sanitizer_variables  # noqa: F401
from commands import run
from provider_fixtures import mpis, provided  # noqa: F401
from rig import rig


@pytest.fixture
def launch(provided, prefix):
    def attempt(ranks, flags, **others):
        return provided.using(**others).attempt(ranks, prefix / "bin/weft_perftest", *flags.split())

    return attempt


def results_in(folder):
    return [(test["test"], test["transport"], test["threads"], test["results"][0]["iterations"])
            for test in json.loads((folder / "r.json").read_text())["tests"]]


@mpis()
def test_two_ranks_on_one_host_run_a_batch_and_one_of_them_reports(launch, tmp_path):
    (tmp_path / "batch").write_text("a -t am_lat\nb -t get\n")
    job = launch(2, "-b batch -n 20 -w 0 --verify --json r.json")
    assert (job.status, job.output.count("iterations")) == (0, 2)
    assert results_in(tmp_path) == [("am_lat", "shm", 1, 20), ("get", "shm", 1, 20)]


@pytest.mark.once
@mpis("ompi4")
def test_two_ranks_on_one_host_split_their_cpus(provided, prefix):
    # A process that has ended keeps its CPUs until it is reaped.
    wrapper = """if True:
        import os, sys
        pid = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:])
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        print(f"rank {os.environ['PMIX_RANK']} had {os.sched_getaffinity(pid)}")"""
    first, last = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    job = provided.attempt(2, sys.executable, "-c", wrapper, prefix / "bin/weft_perftest", *f"-t get -n 5 -w 0 -c {first},{last}".split())
    assert dict(re.findall(r"rank (\d) had \{(.*?)\}", job.output)) == {"1": str(first), "0": str(last)}


@mpis()
def test_two_ranks_find_each_other_across_hosts(launch, provided, tmp_path):
    job = launch(2, "-t put_bw -n 20 -w 0 --json r.json", enclosure=rig("--networks 2"),
                 options=provided.mpi.on_hosts("host1:1,host2:1"), parameters={"oob_tcp_if_include": None})
    assert job.status == 0
    assert results_in(tmp_path) == [("put_bw", "tcp", 1, 20)]


def with_port_4000(provided, verdict):
    """An enclosure whose firewall gives that verdict on the port, and prints its rules after a job that succeeds."""
    rules = f"table inet t {{ chain c {{ type filter hook input priority 0; tcp dport 4000 {verdict}; }}; }}"
    return [*provided.enclosure, "sh", "-c", f'nft "{rules}" && "$@" && nft list ruleset', "sh"]


@mpis("ompi4")
def test_the_port_that_is_named_carries_the_control_connection(launch, provided):
    job = launch(2, "-t get -n 5 -p 4000", enclosure=with_port_4000(provided, "counter"))
    assert job.status == 0 and "counter packets 0" not in job.output and "counter packets" in job.output


@mpis("ompi4")
def test_a_rank_that_a_firewall_keeps_out_is_told_to_open_a_port(launch, provided):
    # A later address fails for another reason, which is not the one to report.
    unroutable = ("ip link add eth0 up type veth peer name eth1 && ip link set eth1 up && ip address add 10.9.9.1/32 dev eth0 && "
                  'ip route flush table local dev eth0 && "$@"')
    job = launch(2, "-t get -p 4000 --wait 0.1", enclosure=[*with_port_4000(provided, "drop"), "sh", "-c", unroutable, "sh"])
    assert job.status != 0 and re.search("no server at 127.0.0.1 port 4000 .* timed out.* open a port in its host's firewall", job.output)
    assert "Start weft_perftest" not in job.output  # which is advice for a client that has no launcher


@mpis("ompi4")
@pytest.mark.parametrize("threads", [2, pytest.param(32, marks=pytest.mark.long)])
def test_a_command_line_for_ugni_runs_over_ofi(launch, tmp_path, threads):
    assert launch(2, f"-t put_bw -x ugni_rdma -T {threads} -n 5 -w 0 --json r.json", variables={"FI_PROVIDER": "tcp"}).status == 0
    assert results_in(tmp_path) == [("put_bw", "ofi", threads, 5 * threads)]
    assert '"emulated"' not in (tmp_path / "r.json").read_text()


@mpis("mpich5", "ompi4")
@pytest.mark.parametrize("ranks, flags, cause", [(3, "-t get", "a test takes two ranks, and the job has 3"), (2, "", "name a test with -t"),
                                                 (2, "-t am_bw -D short -s 1M", "short")])
def test_a_job_that_cannot_run_ends_with_the_reason(launch, ranks, flags, cause):
    job = launch(ranks, flags)
    assert job.status != 0 and cause in job.output


# A launcher need not end a job whose rank has failed, and Hydra does so only if it wins a race. Here neither can.
STATUS_OF_EACH = ("sh", "-c", '"$@"; echo "rank $PMI_RANK$PMIX_RANK ended with $?"; touch $$.ended; '
                              'until [ "$(ls *.ended | wc -l)" = 2 ]; do sleep 0.05; done', "sh")


@mpis("mpich5", "ompi4")
@pytest.mark.parametrize("flags, statuses, causes", [
    ("", "20", ["name a test with -t"]),
    ("-b absent", "20", ["absent"]),
    ("-t get -p 4000", "11", ["Address already in use", "rank 1 has failed"]),
    (f"-t get -c {min(os.sched_getaffinity(0))},4000 --wait 0.1", "11", ["cannot run on CPU 4000", "rank 0 has not connected"]),
    (f"-t get -c 4000,{min(os.sched_getaffinity(0))} --wait 0.1", "11", ["cannot run on CPU 4000"])])
def test_a_rank_ends_by_itself_when_the_other_fails_before_they_are_connected(provided, prefix, flags, statuses, causes):
    holder = "import os, socket, sys; held = socket.create_server(('', 4000)); os.spawnvp(os.P_WAIT, sys.argv[1], sys.argv[1:])"
    job = provided.using(enclosure=[*provided.enclosure, sys.executable, "-c", holder]).attempt(
        2, *STATUS_OF_EACH, prefix / "bin/weft_perftest", *flags.split())
    assert dict(re.findall(r"rank (\d) ended with (\d+)", job.output)) == dict(zip("01", statuses))
    assert [cause for cause in causes if cause not in job.output] == []


@mpis("mpich5", "ompi4")
def test_each_rank_can_have_a_log_of_its_own(launch, tmp_path):
    assert launch(2, "-t am_lat -n 20", variables={"WEFT_LOG_FILE": "rank-%r.log"}).status == 0
    assert {log.name: log.read_text().count("report: worker") for log in tmp_path.glob("*.log")} == {"rank-0.log": 1, "rank-1.log": 1}


@pytest.mark.parametrize("variables, cause", [({"PMI_FD": "99", "PMI_RANK": "0", "PMI_SIZE": "2"}, "cannot reach the launcher"),
                                              ({"PMI_FD": "x"}, "cannot take the launcher's PMI_FD")])
def test_a_launcher_that_is_not_there_is_named(prefix, variables, cause):
    assert cause in run(prefix / "bin/weft_perftest", "-t", "get", env=variables, status=1).stderr
