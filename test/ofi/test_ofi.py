"""The installed ofi transport: when it loads, what it chooses, what it leaves alone, and the tools over it."""

import re
import shutil
import signal
import sys

import pytest
from commands import compile_against, run
from info_reports import devices_of, findings_of
from places import peers
from rig import rig


@pytest.fixture(scope="module")
def manners(prefix, source, make_variable, tmp_path_factory):
    compiler = [*make_variable("CC").split(), "-std=c99", *make_variable("WEFT_FLAGS").split()]
    return compile_against(prefix, compiler, source / "test/ofi/manners.c", tmp_path_factory.mktemp("manners") / "a")


@pytest.fixture
def interfaces(manners):
    return lambda *wrapper, **env: re.findall(r"interface (\S+)", run(*wrapper, manners, env=env).stdout)[1:]


@pytest.fixture
def demanding(build):
    """Adds the providers strict and bare, which Weft takes for fabrics, as it does not know them."""
    return {"FI_PROVIDER_PATH": str(build / "test/ofi/.libs")}


@pytest.fixture(params=["1.17", pytest.param("2", marks=[pytest.mark.peer("ompi5"), pytest.mark.once])])
def libfabric(request):
    return {"LD_PRELOAD": str(peers() / "ompi5/lib/libfabric.so.1")} if request.param == "2" else {}


def showing(path):
    """The words that run a program on a machine that has this file. It hides the folder's others."""
    folder = "/dev" if path.startswith("/dev/") else "/sys/bus"
    return ["unshare", "--mount", "sh", "-ec", f'mount -t tmpfs tmpfs {folder}; install -D /proc/version {path}; exec "$0"']


@pytest.mark.parametrize("settings", [{}, {"FI_PROVIDER": "tcp"}, {"WEFT_NET_DEVICES": "lo"}, {"WEFT_TLS": "^tcp"}])
def test_a_job_that_does_not_need_libfabric_does_not_load_it(manners, settings):
    assert "libfabric is not loaded" in run(manners, env=settings).stdout


@pytest.mark.parametrize("provider", ["tcp", "sockets", "shm"])
def test_no_handler_variable_or_thread_that_takes_signals_is_left(manners, provider):
    output = run(manners, env={"WEFT_TLS": "ofi", "WEFT_OFI_PROVIDER": provider}).stdout
    assert "libfabric is loaded" in output and "variable" not in output
    before, in_use, after = (int(mask, 16) % 2**31 for mask in re.findall(r"SigCgt:\s+(\w+)", output))
    assert before == in_use == after
    own, *others = (int(mask, 16) for mask in re.findall(r"SigBlk:\s+(\w+)", output))
    assert own == 0
    assert others and all(mask >> (signal.SIGINT - 1) & 1 for mask in others)


def test_only_what_a_provider_sets_stays_in_the_environment(manners, demanding):
    output = run(manners, env=demanding | {"WEFT_TLS": "ofi"}).stdout
    assert set(re.findall(r"variable (\w+)", output)) == {"FI_PROVIDER_PATH", "FI_DEMANDING"}


@pytest.mark.parametrize("own, monitor", [({}, "disabled"), ({"FI_MR_CACHE_MONITOR": "userfaultfd"}, "userfaultfd")])
def test_libfabrics_memory_hooks_are_off_unless_the_user_chooses(manners, own, monitor):
    log = run(manners, env={"WEFT_TLS": "ofi", "FI_LOG_LEVEL": "info"} | own).stderr
    assert re.findall(r"mr_cache_monitor=(\w+)", log) == [monitor]


@pytest.mark.once
@pytest.mark.parametrize("file, monitor", [("/dev/cxi0", "disabled"), ("/dev/kdreg2", "kdreg2")])
def test_providers_start_with_three_variables_and_with_kdreg2_where_it_is(manners, demanding, file, monitor):
    output = run(*showing(file), manners, env=demanding | {"WEFT_TLS": "ofi", "SHOW_VARIABLES": "y"}).stdout
    seen = dict(re.findall(r"provider sees (FI_\w+)=(.*)", output))
    assert seen.items() >= {"FI_MR_CACHE_MONITOR": monitor, "FI_AV_REMOVE_CLEANUP": "1", "FI_CXI_PROV_KEY_CACHE": "0"}.items()


def test_weft_info_lists_each_provider_and_says_why_it_is_idle(prefix, libfabric):
    devices = devices_of(run(prefix / "bin/weft_info", "-d", env=libfabric).stdout)
    for name in ("ofi/lo:tcp", "ofi/lo:sockets", "ofi/shm:shm"):
        assert f"libfabric {'2' if libfabric else '1'}." in devices[name]["what it is"]
        assert "WEFT_TLS" in devices[name]["not usable"]


@pytest.mark.parametrize("settings, chosen", [
    *(({"WEFT_TLS": name}, ["lo:tcp"]) for name in ("ofi", "ugni", "ugni_rdma", "ugni_smsg", "ugni_udt")),
    ({"UCX_TLS": "ugni_rdma"}, ["lo:tcp"]),
    ({"WEFT_TLS": "ofi", "FI_PROVIDER": "sockets"}, ["lo:sockets"]),
    ({"WEFT_TLS": "ofi", "WEFT_OFI_PROVIDER": "Sockets, tcp"}, ["lo:tcp", "lo:sockets"]),
    ({"WEFT_TLS": "ofi", "WEFT_OFI_PROVIDER": "^tcp,net"}, ["lo:sockets"]),
    ({"WEFT_TLS": "^shm", "WEFT_NET_DEVICES": "lo:sockets"}, ["lo:sockets"]),
])
@pytest.mark.once
def test_settings_choose_the_devices(interfaces, settings, chosen):
    assert interfaces(**settings) == [f"ofi/{name}" for name in chosen]


def test_a_software_provider_ranks_last_and_a_fabric_first_of_the_networks(interfaces, demanding):
    assert interfaces(WEFT_OFI_PROVIDER="tcp") == ["shm/memory", "tcp/lo", "ofi/lo:tcp"]
    assert interfaces(WEFT_OFI_SURVEY="y", WEFT_OFI_PROVIDER="^bare", **demanding) == ["shm/memory", "ofi/lo:strict", "tcp/lo"]


@pytest.mark.once
@pytest.mark.parametrize("file", ["/dev/cxi0", "/dev/kgni0", "/dev/hfi1_0", "/sys/bus/pci/drivers/efa/0000:00:06.0/infiniband"],
                         ids=["slingshot", "aries", "omni-path", "efa"])
def test_a_machine_that_shows_a_fabric_needs_no_setting(interfaces, demanding, file):
    assert re.fullmatch("ofi/lo:(strict|bare)", interfaces(*showing(file), **demanding)[1])


def test_it_never_opens_wefts_own_provider(manners, prefix):
    settings = {"WEFT_TLS": "ofi", "WEFT_OFI_PROVIDER": "weft", "FI_PROVIDER_PATH": f"{prefix}/lib/libfabric"}
    assert re.search(r"no provider for WEFT_OFI_PROVIDER=weft .*it has (?!.*weft,)", run(manners, env=settings, status=1).stderr)


@pytest.mark.parametrize("settings, named", [
    ({"WEFT_OFI_PROVIDER": "cxi"}, "WEFT_OFI_PROVIDER=cxi .*it has tcp, .*sockets"),
    ({"FI_PROVIDER": "udp,^ofi_rxd", "WEFT_OFI_PROVIDER": "tcp"}, "WEFT_OFI_PROVIDER=tcp and FI_PROVIDER=udp.*it has udp"),
    ({"FI_PROVIDER": "^ofi_rxd", "WEFT_OFI_PROVIDER": "udp"}, r"WEFT_OFI_PROVIDER=udp .*\(FI_EP_RDM\).*it has tcp"),
], ids=["missing", "hidden", "unreliable"])
def test_one_message_says_what_was_asked_for_and_what_was_found(manners, settings, named):
    [message] = run(manners, env={"WEFT_TLS": "ofi"} | settings, status=1).stderr.splitlines()
    assert re.search(named, message)


@pytest.mark.once
def test_a_missing_libfabric_is_named(manners, prefix, tmp_path):
    shutil.copytree(prefix / "lib", tmp_path / "lib", symlinks=True)
    (tmp_path / "lib/libfabric.so.1").touch()
    settings = {"WEFT_TLS": "ofi", "LD_LIBRARY_PATH": str(tmp_path / "lib")}
    assert re.search("ofi .*cannot be loaded: .*libfabric.so.1", run(manners, env=settings, status=1).stderr)


@pytest.mark.once
def test_a_libfabric_that_has_no_memory_for_a_question_or_an_answer_gives_an_error(manners, source, make_variable, tmp_path):
    shim = tmp_path / "no_info.so"
    run(*make_variable("CC").split(), "-shared", "-fPIC", "-o", shim, source / "test/ofi/no_info.c", "-ldl")
    for refusal in ({}, {"REFUSE_COPY": "y"}):
        settings = {"WEFT_TLS": "ofi", "LD_PRELOAD": str(shim)} | refusal
        assert "the heap is exhausted" in run(manners, env=settings, status=1).stderr


@pytest.mark.once
def test_a_module_is_found_though_the_program_has_left_the_directory_that_led_to_the_library(prefix):
    program = '''import ctypes, os
weft = ctypes.CDLL("lib/libweft.so.1")
os.chdir("/")
print(weft.weft_context_create(None, ctypes.byref(ctypes.c_void_p())))'''
    assert run(sys.executable, "-c", program, cwd=prefix, env={"WEFT_TLS": "ofi"}).stdout == "0\n"


def test_the_check_tries_it(prefix):
    report = run(prefix / "bin/weft_info", "--check", env={"WEFT_TLS": "ofi"}).stdout
    assert findings_of(report)["ofi/lo:tcp"].verdict == "ok"


@pytest.mark.parametrize("flags", ["-x ugni_rdma -t put_bw -T 32 -M multi", "-x ofi -t am_bw", "-x ofi -t fadd",
                                   "-x ofi -t get_bw -s 8:4M --duration 0.01", "-x ofi -t tag_bw -s 8:4M --duration 0.01"])
def test_perftest_verifies(prefix, libfabric, flags):
    output = run(prefix / "bin/weft_perftest", "--pair", *flags.split(), "--verify", env=libfabric)
    assert "lo:tcp" in output.stdout and output.stderr == ""


@pytest.mark.once
@pytest.mark.parametrize("provider", ["shm", "net", "udp"])
def test_perftest_verifies_over_the_other_providers(prefix, provider):
    flags = "--pair -x ofi -t put_bw -s 8:1M --duration 0.01 --verify".split()
    assert f":{provider}" in run(prefix / "bin/weft_perftest", *flags, env={"WEFT_OFI_PROVIDER": provider}).stdout


@pytest.mark.once
def test_efa_gets_an_event_queue_and_is_not_asked_to_reach_its_own_node(prefix, demanding):
    flags = "--pair -x ofi -t put_bw -n 20 --verify".split()
    settings = demanding | {"POSE_AS_EFA": "y", "WEFT_OFI_PROVIDER": "efa"}
    assert "lo:efa" in run(prefix / "bin/weft_perftest", *flags, env=settings).stdout


@pytest.mark.once
def test_two_hosts_find_the_network_that_they_share(prefix):
    script = 'hosts on host2 "$0" & "$0" host2 -x ofi -t put_bw -s 1M -n 20 --verify && wait'
    assert "eth0:tcp" in run(*rig(), "sh", "-c", script, prefix / "bin/weft_perftest").stdout
