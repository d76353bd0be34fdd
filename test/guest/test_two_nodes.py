"""A guest with two NUMA nodes, where CPU N is on node N: the nearest device is chosen, and memory is placed near."""

import re

import pytest
from info_reports import devices_of

NODE = """<object type="Package" {sets}>
  <object type="NUMANode" os_index="{number}" {sets}/> <object type="PU" os_index="{number}" {sets}/>
  <object type="OSDev" name="near{number}" osdev_type="3"/>
</object>"""


def sets(mask):
    return " ".join(f'{name}="{mask:#x}"' for name in ("cpuset", "complete_cpuset", "nodeset", "complete_nodeset"))


@pytest.fixture(scope="module")
def guest(guests):
    machine = guests.get("--numa")
    machine.script("guest add near0 near1; modprobe virtio_net; ip address add 10.79.0.1/24 dev eth0; ip link set eth0 up")
    return machine


@pytest.fixture
def placed(tmp_path):
    """Soft-RoCE has no slot, so hwloc is told that nearN is on node N."""
    nodes = "".join(NODE.format(number=number, sets=sets(1 << number)) for number in (0, 1))
    path = tmp_path / "topology.xml"
    path.write_text(f'<topology version="2.0"><object type="Machine" {sets(3)}>{nodes}</object></topology>')
    return {"HWLOC_XMLFILE": path}


def pages_by_node(output, pattern):
    """Of the mappings whose lines in numa_maps match."""
    lines = "\n".join(line for line in output.splitlines() if re.search(pattern, line))
    return [sum(map(int, re.findall(rf" N{node}=(\d+)", lines))) for node in (0, 1)]


def assert_placed_on(output, node):
    queues = pages_by_node(output, "/dev/infiniband/")
    pools = pages_by_node(output, r" prefer:\d")
    assert queues[node] > 0 and queues[1 - node] == 0
    assert pools[node] > 16 and pools[1 - node] == 0


@pytest.mark.parametrize("cpu, distance", [(0, "20"), pytest.param(1, "10", marks=pytest.mark.long)])
def test_a_pci_card_is_found_on_its_node(guest, cpu, distance):
    devices = devices_of(guest.run("taskset", "-c", cpu, "weft_info", "-d"))
    assert (devices["tcp/eth0"]["NUMA node"], devices["tcp/eth0"]["distance from here"].split()[0]) == ("1", distance)
    assert "NUMA node" not in devices["rc/rxe0:1"]


@pytest.mark.parametrize("node", [0, 1])
def test_a_bound_thread_gets_the_nearest_device_and_memory_on_its_node(guest, probe, placed, transport, node):
    output = guest.run("taskset", "-c", node, probe, env=placed | {"WEFT_TLS": transport, "WEFT_NET_DEVICES": "^rxe0"})
    assert re.findall(rf"interface {transport}/near(\d)", output) == [str(node), str(1 - node)]
    assert f"endpoint {transport}/near{node}:1" in output
    assert_placed_on(output, node)


@pytest.mark.parametrize("node", [0, 1])
def test_an_unbound_thread_gets_memory_on_the_devices_node(guest, probe, placed, node):
    assert_placed_on(guest.run(probe, env=placed | {"WEFT_TLS": "rc", "WEFT_NET_DEVICES": f"near{node}"}), node)


def test_the_users_own_memory_policy_wins(guest, probe, placed):
    output = guest.run("numactl", "--cpunodebind=0", "--membind=1", probe, env=placed | {"WEFT_TLS": "rc"})
    assert "prefer:" not in output
    assert pages_by_node(output, "/dev/infiniband/")[0] == 0
