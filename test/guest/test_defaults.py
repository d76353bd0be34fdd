"""One port and no settings: rc and ud just work, and a port is chosen by the names that users expect."""

import re

import pytest
from info_reports import devices_of, findings_of
from reports import assert_verified


@pytest.mark.parametrize("test", ["am_bw", "put_bw", "get_bw", "fadd"])
def test_perftest_verifies_with_no_setting(rdma, port, transport, test):
    sizes = [] if test == "fadd" else ["-s", "8:256k", "-n", 20, "-w", 2]
    output = rdma.run("weft_perftest", "--pair", "-x", transport, "-t", test, "--verify", *sizes)
    assert_verified(output, transport, port)
    if test in ("put_bw", "get_bw"):
        assert set(re.findall(r"(native|emulated) +\d+ ", output)) == {"native" if transport == "rc" else "emulated"}


@pytest.mark.long
@pytest.mark.parametrize("test", ["put_bw", "get_bw"])
def test_a_transfer_above_the_longest_message_of_soft_roce_is_whole(rdma, transport, test):
    flags = ["-t", test, "-s", "20M", "-n", 2, "-w", 0, "-O", 1, "--registered", "--verify"]
    assert_verified(rdma.run("weft_perftest", "--pair", "-x", transport, *flags), transport)


@pytest.mark.parametrize("with_port", [True, False], ids=["port", "card"])
def test_a_port_is_chosen_with_or_without_its_number(rdma, port, with_port):
    name = port if with_port else port.split(":")[0]
    devices = devices_of(rdma.run("weft_info", "-d", env={"WEFT_NET_DEVICES": name}))
    for transport in ("rc", "ud"):
        assert "not usable" not in devices[f"{transport}/{port}"]
        assert "MTU" in devices[f"{transport}/{port}"]["what it is"]
    assert "WEFT_NET_DEVICES" in devices["tcp/lo"]["not usable"]


@pytest.mark.parametrize("missing", ["mlx9_9:1", "CARD:9"])
def test_a_missing_device_or_port_is_named_with_those_that_exist(rdma, port, missing):
    missing = missing.replace("CARD", port.split(":")[0])
    output = rdma.run("weft_info", "-d", env={"WEFT_TLS": "rc,ud", "WEFT_NET_DEVICES": missing}, status=1)
    assert re.search(rf"{missing} \(no such device; there are [^)]*{port}", output)


def test_the_check_passes_both_transports(rdma, port):
    findings = findings_of(rdma.run("weft_info", "--check", env={"WEFT_TLS": "rc,ud"}))
    for subject in (f"rc/{port}", f"ud/{port}", "registration cache"):
        assert findings[subject].verdict == "ok"
