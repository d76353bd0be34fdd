"""Several devices on networks that lose, repeat and reorder packets, fall silent or go down."""

import re

import pytest
from commands import run
from info_reports import findings_of
from machine import TOP
from reports import assert_verified

SOME_PUTS = ["-t", "put_bw", "-s", "32k", "-n", 20, "-w", 0, "--verify"]
WORKER = r"worker [0-9a-f]{16}"


@pytest.fixture(scope="module")
def fabric(guest):
    """rxe1 and rxe2 share a network. So do rxe3 and rxe4, whose MTUs differ. rxe5 has no IP address."""
    guest.script("guest add rxe1 rxe2; guest add --network 1 rxe3; guest add --network 1 --mtu 1500 rxe4;"
                 "guest add --network 2 --link-local rxe5")
    yield guest
    guest.run("guest", "remove", "rxe1", "rxe2", "rxe3", "rxe4", "rxe5")


@pytest.fixture
def faulty(fabric):
    yield fabric
    fabric.run("guest", "mend")


def between(machine, server, client, *flags, fault="", **options):
    """Each side is the devices that it may use, and then any other variables."""
    return machine.run(TOP / "test/guest/two_sides", f"WEFT_NET_DEVICES={server}", f"WEFT_NET_DEVICES={client}", fault,
                       *flags, **options)


def test_four_devices_listed_in_another_order_on_each_side(fabric, transport, make_variable, sanitizer_variables,
                                                           tmp_path):
    shim = tmp_path / "reversed.so"
    run(*make_variable("CC").split(), "-shared", "-fPIC", "-o", shim, TOP / "test/guest/reversed_devices.c")
    preloaded = ":".join(filter(None, [sanitizer_variables.get("LD_PRELOAD"), str(shim)]))
    output = between(fabric, "rxe0,rxe1,rxe3,rxe4", f"rxe4,rxe3,rxe1,rxe0 LD_PRELOAD={preloaded}", "-x", transport,
                     *SOME_PUTS)
    assert "reversed 6 devices" in output
    assert_verified(output, transport)


def test_the_devices_that_share_a_network_are_found_unaided(fabric, transport):
    assert_verified(between(fabric, "rxe0,rxe3", "rxe1,rxe4", "-x", transport, *SOME_PUTS), transport, "rxe4:1")


def test_the_routable_gid_is_used_though_the_link_local_one_comes_first(fabric, transport):
    def packets_received():
        counters = fabric.run("cat", "/proc/net/snmp", "/proc/net/snmp6")
        return [int(re.search(pattern, counters)[1]) for pattern in (r"Udp: (\d+)", r"Udp6InDatagrams\s+(\d+)")]

    assert fabric.run("cat", "/sys/class/infiniband/rxe1/ports/1/gids/0").startswith("fe80:")
    ipv4, ipv6 = packets_received()
    assert_verified(between(fabric, "rxe1", "rxe2", "-x", transport, *SOME_PUTS), transport, "rxe2:1")
    ipv4_after, ipv6_after = packets_received()
    assert ipv4_after - ipv4 >= 20 * 8 and ipv6_after == ipv6


@pytest.mark.parametrize("server, client", [("rxe4", "rxe3"), pytest.param("rxe3", "rxe4", marks=pytest.mark.long)])
@pytest.mark.parametrize("test", ["am_bw", pytest.param("put_bw", marks=pytest.mark.long), "get_bw"])
def test_an_mtu_of_1500_meets_one_of_9000(fabric, transport, test, server, client):
    flags = ["-x", transport, "-t", test, "-s", "2k:32k", "-n", 10, "-w", 0, "--verify"]
    assert_verified(between(fabric, server, client, *flags), transport, client)


@pytest.mark.parametrize("faults, test", [
    ("loss 20% duplicate 10% delay 5ms reorder 25%", "am_bw"),
    ("loss 20% duplicate 10% delay 5ms reorder 25%", "fadd"),
    *(pytest.param(faults, test, marks=pytest.mark.long)
      for faults in ("loss 20%", "duplicate 20%", "delay 5ms reorder 25%") for test in ("am_bw", "put_bw", "get_bw", "fadd")),
])
def test_ud_delivers_once_and_in_order_whatever_the_network_does(faulty, faults, test):
    faulty.run("guest", "netem", *faults.split())
    amount = ["-n", 100] if test == "fadd" else ["-n", 200, "-s", "10k"]
    assert_verified(between(faulty, "rxe1", "rxe2", "-x", "ud", "-t", test, *amount, "-w", 0, "--verify"), "ud")
    assert (int(faulty.run("guest", "dropped")) > 10) == ("loss" in faults)


@pytest.mark.parametrize("silence", ["netem loss 100%", "cut rxe1"], ids=["no_answer", "no_arp"])
def test_a_peer_that_never_answers_fails_by_a_deadline_that_names_the_step(faulty, transport, silence):
    faulty.run("guest", *silence.split())
    output = between(faulty, "rxe1", "rxe2", "-x", transport, *SOME_PUTS, env={"WEFT_CONNECT_TIMEOUT": "2s"}, status=1)
    assert re.search(rf"{WORKER}.*{transport}/rxe[12]:1.*(connect|resolve)", output)


def interrupted(machine, transport, fault):
    """The server is patient, so that the client, on rxe2, is the one to notice."""
    flags = ["-x", transport, "-t", "put_bw", "-s", "32k", "--duration", 60]
    return between(machine, "rxe1 WEFT_KEEPALIVE_TIMEOUT=300s", "rxe2 WEFT_KEEPALIVE_TIMEOUT=3s", *flags, fault=fault,
                   status=1)


def test_total_loss_on_rc_names_the_operation_the_peer_the_status_and_the_cause(faulty):
    output = interrupted(faulty, "rc", "guest cut rxe1")
    assert re.search(rf"{WORKER} over rc/rxe2:1.*\b(RDMA write|send)\b.*retry counter exceeded.*network", output)


def test_total_loss_on_ud_ends_by_the_keepalive_timeout(faulty):
    assert re.search(rf"{WORKER} over ud/rxe2:1.*WEFT_KEEPALIVE_TIMEOUT", interrupted(faulty, "ud", "guest cut rxe1"))


def test_the_own_port_going_down_is_named(faulty, transport):
    assert re.search(rf"{WORKER} over {transport}/rxe2:1.*\bdown\b", interrupted(faulty, transport, "guest down rxe2"))


def test_a_port_that_is_down_is_named_with_those_that_work(faulty):
    faulty.run("guest", "down", "rxe1")
    output = faulty.run("weft_info", "-d", env={"WEFT_TLS": "rc,ud", "WEFT_NET_DEVICES": "rxe1"}, status=1)
    assert re.search(r"rxe1 \([^)]*down", output) and "rxe2:1" in output

    settings = {"WEFT_TLS": "rc", "WEFT_NET_DEVICES": "^rxe0,rxe3,rxe4,rxe5"}
    findings = findings_of(faulty.run("weft_info", "--check", env=settings))
    assert findings["rc/rxe2:1"].verdict == "ok"
    assert findings["rc/rxe1:1"].verdict == "warning"
    assert re.search("down.*To mend: .*cable", findings["rc/rxe1:1"].text)


def test_a_port_with_only_a_link_local_gid_works_with_a_warning(fabric):
    report = fabric.run("weft_info", "--check", env={"WEFT_TLS": "rc,ud", "WEFT_NET_DEVICES": "rxe5"})
    for subject in ("rc/rxe5:1", "ud/rxe5:1"):
        assert f"ok       {subject}" in report
        assert re.match("it has no routable GID.*To mend: .*IP address", findings_of(report)[subject].text)


def test_a_port_with_no_gid_that_may_be_used_is_named_with_those_that_it_has(fabric):
    settings = {"WEFT_TLS": "rc", "WEFT_NET_DEVICES": "rxe1,rxe5", "WEFT_IB_GID_INDEX": 1}
    findings = findings_of(fabric.run("weft_info", "--check", env=settings, status=1))
    assert findings["rc/rxe1:1"].verdict == "ok"
    assert re.search("no GID.*fe80:.*To mend: .*IP address", findings["rc/rxe5:1"].text)
