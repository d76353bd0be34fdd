"""Finding the way to another host, on networks as they are found in the field. weft_perftest is the program."""

import json
import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from commands import compile_against
from rig import in_rig

CONTROL_PORT = 13337  # weft_perftest's own
OTHER_BRIDGES = ["br-1f", "virbr0", "cni0", "podman0", "lxcbr0"]


@pytest.fixture
def puts(prefix):
    """Runs `setup` in a new rig, then verified puts from host1 to host2. `client` and `server` are their settings."""

    def run(setup="", options="", client="", server="", server_name="host2", status=0):
        return in_rig(f"""{setup}
            hosts on host2 {server} weft_perftest >/dev/null 2>&1 &
            hosts on host1 {client} weft_perftest {server_name} -t put_bw -s 64k -n 50 -w 0 --verify -f
            wait $!""", options, status=status, env={"PATH": f"{prefix}/bin:{os.environ['PATH']}"})

    return run


def path_of(result):
    """The transport and device that the client chose. Neither Weft nor the tool may have complained."""
    assert result.stderr == ""
    return re.search(r"^over (\w+ on \w+);", result.stdout, re.MULTILINE)[1]


def firewall(host, rule):
    """A command that applies `rule` to each connection that comes to `host`, unless it is weft_perftest's own."""
    return f"""hosts on {host} nft 'table inet firewall {{ chain input {{ type filter hook input priority 0;
        tcp dport != {CONTROL_PORT} tcp flags & (syn | ack) == syn {rule}; }}; }}'\n"""


def test_a_host_name_that_maps_to_loopback_does_no_harm(puts):
    result = puts("getent ahostsv4 $(hostname); hosts on host2 sh -c 'getent ahostsv4 $(hostname)'")
    assert re.findall(r"^127\.0\.1\.1 +STREAM (\w+)", result.stdout, re.MULTILINE) == ["host1", "host2"]
    assert path_of(result) == "tcp on eth0"


def test_equal_host_names_do_not_make_two_hosts_one(puts):
    assert path_of(puts("hostname twin; hosts on host2 hostname twin")) == "tcp on eth0"


def test_workers_of_one_host_use_shared_memory_whatever_its_devices(prefix):
    result = in_rig(f"'{prefix}/bin/weft_perftest' --pair -t am_lat -n 10 -w 0", "--networks 2")
    assert path_of(result) == "shm on memory"


def test_ipv6_alone_is_enough(puts):
    assert path_of(puts('test -z "$(ip -4 address; hosts on host2 ip -4 address)"', "--ipv6")) == "tcp on eth0"


@pytest.mark.parametrize("device, far_address", [
    ("docker0", "172.17.0.1"),
    ("docker0", "172.17.0.2"),
    ("pods0", "172.17.0.1"),  # a name that Weft does not know for a local bridge
    *(pytest.param(name, "172.17.0.2", marks=pytest.mark.once) for name in OTHER_BRIDGES),
], ids=["same-address", "same-subnet", "unknown-name", *OTHER_BRIDGES])
def test_a_bridge_that_both_hosts_have_does_not_win(puts, device, far_address):
    # eth0 becomes the bridge, so that the kernel lists it before the real network.
    setup = f"""
        hosts cut host2 eth0
        for host in host1 host2; do
          hosts on $host sh -ec 'ip address flush eth0; ip link set eth0 down; ip link set eth0 name {device} up'
        done
        ip address add 172.17.0.1/16 dev {device}
        hosts on host2 ip address add {far_address}/16 dev {device}"""
    assert path_of(puts(setup, "--networks 2", server_name="host2-eth1")) == "tcp on eth1"


@pytest.mark.once
def test_an_address_on_a_devices_own_subnet_comes_before_one_behind_a_router(puts):
    setup = """
        hosts on host2 sh -ec 'ip address flush eth0; ip address add 10.9.0.2/24 dev eth0'
        ip route add 10.9.0.0/24 via 10.0.0.254"""
    assert path_of(puts(setup, "--networks 2", server_name="host2-eth1")) == "tcp on eth1"


@pytest.mark.once
def test_a_faster_device_comes_before_one_that_the_kernel_lists_first(puts):
    # A bridge has the speed of its ports: 10 Gbit/s with a veth, and without one none that is known.
    setup = """
        ip link add slow0 up type bridge
        ip address add 10.5.0.1/24 dev slow0
        hosts device host2 slow0 10.5.0.2/24
        ip link add fast0 up type bridge
        ip address flush eth0
        ip link set eth0 master fast0
        ip address add 10.0.0.1/24 dev fast0"""
    assert path_of(puts(setup)) == "tcp on fast0"


@pytest.mark.once
def test_a_link_local_address_is_not_used(prefix):
    devices = in_rig(f"hosts device host1 near0 fe80::9/64; '{prefix}/bin/weft_info' -d", env={"WEFT_TLS": "tcp"}).stdout
    assert re.search(r"tcp, device near0\n +not usable: +it has no routable IP address", devices)


@pytest.mark.parametrize("device, bound", [("lo", {"127.0.0.1"}), ("eth0", {"*", "0.0.0.0"})])
@pytest.mark.once
def test_the_port_is_bound_to_every_address_unless_loopback_is_the_only_device(prefix, device, bound):
    result = in_rig(f"""
        exec 3< <('{prefix}/bin/weft_perftest' -l -t am_lat -E sleep --duration 60)
        grep -q -m1 iterations <&3
        until ss -Hltn sport 20000 | grep .; do sleep 0.01; done""",
                    env={"WEFT_NET_DEVICES": device, "WEFT_TCP_PORT_RANGE": "20000"})
    assert result.stdout.split()[3].removesuffix(":20000") in bound


@pytest.mark.once
def test_a_connection_to_a_device_that_is_not_in_use_is_refused(puts):
    # Whatever is meant for the server's worker on eth1 is turned to its address on eth0. The server cannot dial back.
    setup = """hosts on host2 nft 'table ip turn { chain prerouting { type nat hook prerouting priority -100;
        tcp dport 20000 dnat to 10.0.0.2; }; }'\n""" + firewall("host1", "drop")
    result = puts(setup, "--networks 2", server="WEFT_NET_DEVICES=eth1 WEFT_TCP_PORT_RANGE=20000", status=1)
    assert "this address is on a device that the worker does not use" in result.stderr


def test_an_address_that_swallows_packets_does_not_fail_the_rest(puts):
    # The count shows that eth0 was tried. The puts can have arrived only by eth1.
    counting = firewall("host2", "iifname eth0 counter drop") + "trap 'hosts on host2 nft list ruleset' EXIT"
    result = puts(counting, "--networks 2")
    assert path_of(result) == "tcp on eth0"  # the name of the device that ranked first
    assert int(re.search(r"counter packets (\d+)", result.stdout)[1]) > 0


def test_an_address_that_leads_to_another_worker_does_not_fail_the_rest(puts):
    # On the first network, host2's address belongs to host3, where a stranger listens on the same port.
    setup = """
        hosts cut host2 eth0
        hosts on host3 ip address add 10.0.0.2/24 dev eth0
        export WEFT_TCP_PORT_RANGE=20000
        exec 3< <(hosts on host3 WEFT_LOG_LEVEL=info weft_perftest -l -t am_lat -E sleep --duration 60 2>&1)
        grep -q -m1 iterations <&3
        trap 'timeout 10 grep -m1 dropped <&3' EXIT"""
    result = puts(setup, "--hosts 3 --networks 2", server_name="host2-eth1")
    assert "dropped a connection to port 20000: another worker listens here" in result.stdout


@pytest.mark.parametrize("side, setting, device", [
    ("client", "eth0", "eth0"),
    ("client", "eth1", "eth1"),
    ("client", "^eth0", "eth1"),
    ("server", "eth1", "eth1"),
])
def test_net_devices_chooses_between_two_networks(puts, side, setting, device):
    only_there = "".join(firewall(host, f"iifname != {device} drop") for host in ("host1", "host2"))
    assert path_of(puts(only_there, "--networks 2", **{side: f"WEFT_NET_DEVICES={setting}"})) == f"tcp on {device}"


@pytest.mark.once
def test_only_an_endpoint_that_insists_on_another_device_gets_a_second_socket(prefix, make_variable, tmp_path):
    compile_against(prefix, make_variable("CC").split(), Path(__file__).with_name("insist.c"), tmp_path / "insist")
    result = in_rig("""
        mkfifo address
        for devices in "any eth0 any" "any eth1 eth1"; do
          exec 3< <(exec hosts on host2 ./insist 2>&1 >address)
          receiver=$!
          ./insist $devices <address &
          for device in $devices; do read -r -u3; done
          echo $(ss -Htn state established | grep -o '10\\.0\\..\\.2' | sort)
          kill $! $receiver
          wait
        done""", "--networks 2", cwd=tmp_path, env={"WEFT_TLS": "tcp"})
    assert result.stdout.splitlines() == ["10.0.0.2", "10.0.0.2 10.0.1.2"]


def test_a_missing_device_is_one_warning_while_another_is_left(puts):
    result = puts(options="--networks 2", client="WEFT_NET_DEVICES=ib0,eth1")
    assert "over tcp on eth1" in result.stdout
    [warning] = result.stderr.splitlines()
    assert "WEFT_NET_DEVICES=ib0,eth1 asks for ib0 (no such device; there are lo, eth0, eth1)" in warning


def test_a_missing_device_is_an_error_when_nothing_is_left(puts):
    errors = puts(client="WEFT_TLS=tcp WEFT_NET_DEVICES=ib0", status=1).stderr
    assert re.search(r"no usable transport is left: .*WEFT_NET_DEVICES=ib0 asks for ib0 \(no such device", errors)


def test_a_firewall_need_open_only_the_port_range(puts):
    setup = "".join(firewall(host, "tcp dport != 20000-20009 drop") for host in ("host1", "host2"))
    ports = "WEFT_TCP_PORT_RANGE=20000-20009"
    assert path_of(puts(setup, client=ports, server=ports)) == "tcp on eth0"
    assert "a firewall may be dropping" in puts(setup, client="WEFT_CONNECT_TIMEOUT=1s", status=1).stderr


def test_a_client_that_takes_no_connection_still_gets_its_answers(puts):
    assert path_of(puts(firewall("host1", "drop"))) == "tcp on eth0"


def test_a_peer_that_does_not_answer_has_each_address_listed_with_its_reason(puts):
    setup = firewall("host2", "iifname eth0 drop") + firewall("host2", "iifname eth1 reject with tcp reset")
    errors = puts(setup, "--networks 2", client="WEFT_CONNECT_TIMEOUT=2s", status=1).stderr
    assert re.search(r"10\.0\.0\.2:\d+: no answer within WEFT_CONNECT_TIMEOUT", errors)
    assert re.search(r"10\.0\.1\.2:\d+: nothing listens there", errors)


def test_a_peer_with_no_usable_address_has_each_path_listed_with_its_reason(puts):
    # The server has a route to one-way0, so that its own error cannot come before the client's.
    setup = """
        hosts device host1 one-way0 192.168.7.9/32
        hosts device host1 docker0 172.17.0.1/16
        hosts device host2 docker0 172.17.0.1/16
        hosts device host2 storage0 192.168.7.2/24"""
    errors = puts(setup, client="WEFT_NET_DEVICES=^eth0", status=1).stderr
    for reason in ("shm/memory: the peer has ended, or is on another machine",
                   "10.0.0.2: the route to it starts at 10.0.0.1, on a device that is not in use",
                   "192.168.7.2: there is no route to it",
                   "172.17.0.1: this machine has the same address"):
        assert reason in errors


@pytest.mark.once
def test_odd_names_of_a_host_and_a_device_stay_text_in_json_and_svg(prefix, tmp_path):
    host, device = '<a&b>"\\', '<c&d>"\\'
    in_rig(f"""
        '{sys.executable}' -c 'import socket, sys; socket.sethostname(sys.argv[1])' '{host}'
        ip link set eth0 down
        ip link set eth0 name '{device}' up
        hosts on host2 '{prefix}/bin/weft_perftest' &
        '{prefix}/bin/weft_perftest' host2 -t get -n 3 -w 0 --json r.json --plot r.svg
        '{prefix}/bin/weft_info' -jd >info.json""", cwd=tmp_path, env={"WEFT_TLS": "tcp"})
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["host"], report["tests"][0]["device"]) == (host, device)
    labels = "\n".join(ElementTree.parse(tmp_path / "r.svg").getroot().itertext())
    assert f" on {host}" in labels and f"tcp on {device}" in labels
    assert device in [entry["device"] for entry in json.loads((tmp_path / "info.json").read_text())["devices"]]


@pytest.mark.once
@pytest.mark.long
def test_weft_perftest_gives_up_a_silent_host_after_twenty_seconds(prefix):
    """The silence counts from the last answer to a probe, which may be five seconds before the cut."""
    result = in_rig(f"""
        hosts on host2 '{prefix}/bin/weft_perftest' >/dev/null 2>&1 &
        exec 3< <('{prefix}/bin/weft_perftest' host2 -t am_lat -E sleep --duration 1000 2>&1)
        grep -q -m1 running <&3
        hosts cut host2
        SECONDS=0
        cat <&3
        echo $SECONDS""", env={"WEFT_KEEPALIVE_TIMEOUT": "1000s", "WEFT_CLOSE_TIMEOUT": "100ms"})
    assert "lost the server" in result.stdout
    assert 14 <= int(result.stdout.split()[-1]) <= 27
