"""The rig itself: the other tests prove nothing unless its hosts are apart and its faults are real."""

import os
import socket
from pathlib import Path

import pytest
from commands import run
from rig import HOSTS, in_rig

pytestmark = pytest.mark.once

# Nothing listens, so a host that can be reached refuses at once.
KNOCK = """knock() {
  timeout 0.5 bash -c "echo >/dev/tcp/$1/9" 2>&1 | grep -q refused && echo "$1 answers" || echo "$1 is silent"
}
"""


def test_mpirun_takes_the_hosts_for_separate_nodes():
    script = "mpirun -n 6 sh -c 'echo $(hostname) $OMPI_COMM_WORLD_LOCAL_SIZE $(readlink /proc/self/ns/net)'"
    places = [line.split() for line in in_rig(script, "--hosts 3").stdout.splitlines()]
    assert sorted(place[:2] for place in places) == [[f"host{number}", "2"] for number in (1, 1, 2, 2, 3, 3)]
    assert len({place[2] for place in places} - {os.readlink("/proc/self/ns/net")}) == 3


def test_a_cut_drops_only_what_it_names_until_it_is_mended():
    result = in_rig(KNOCK + """
        knock host2-eth1; hosts cut host2 eth1; knock host2-eth1; knock host2-eth0; knock host3-eth1
        hosts mend; knock host2-eth1; hosts dropped""", "--hosts 3 --networks 2")
    *knocks, dropped = result.stdout.splitlines()
    assert knocks == ["host2-eth1 answers", "host2-eth1 is silent", "host2-eth0 answers", "host3-eth1 answers",
                      "host2-eth1 answers"]
    assert int(dropped) > 0


def test_loss_shortens_the_wait_before_a_resend():
    assert "rto_min lock 1ms" in in_rig("hosts lose 1; hosts on host2 ip route").stdout


def test_nothing_is_changed_or_left_outside():
    def state():
        rigs = sorted(Path("/dev/shm").glob("hosts.*"))
        return socket.gethostname(), socket.if_nameindex(), Path("/etc/hosts").read_text(), rigs

    before = state()
    # The sleeper holds standard output open, so this returns only once it has been ended.
    in_rig("hosts on host2 sleep 1000 & hosts device host1 docker0 172.17.0.1/16; hosts lose 5; exit 7", status=7)
    assert state() == before


@pytest.mark.parametrize("words, message", [
    ("start", "needs a command"),
    ("start --hosts 65 true", "from 1 to 64, not '65'"),
    ("start --networks two true", "from 1 to 8, not 'two'"),
    ("start --ipv4 true", "unknown option '--ipv4'"),
    ("start hosts on host3 true", "there is no host 'host3'"),
    ("start hosts cut host2 eth1", "host2 has no 'eth1'"),
    ("start hosts lose 0.5", "whole number from 1 to 99"),
    ("cut host2", "only within a rig"),
])
def test_bad_input_is_named(words, message):
    assert message in run(HOSTS, *words.split(), status=2).stderr
