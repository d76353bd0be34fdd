"""The locked-memory limit and huge pages, and what weft_info --check says of them and of the kernel's policies."""

import re

import pytest
from info_reports import findings_of
from reports import assert_verified

NEED = r"cannot \w+ .*\d+ ?(bytes|[kKM]i?B)"


def limit_of(kibibytes):
    return rf"locked-memory limit is {kibibytes} kB.*ulimit -l"


def test_64_kb_fits_or_the_limit_and_the_need_are_stated(guest, transport):
    output = guest.run("guest", "memlock", 64, "weft_perftest", "--pair", "-x", transport, "-t", "am_bw", "-n", 100,
                       "--verify", status=(0, 1))
    if "weft_perftest:" in output:
        assert re.search(NEED, output) and re.search(limit_of(64), output)
    else:
        assert re.search(r"(native|emulated) +100 ", output)


@pytest.mark.parametrize("limit", [16, 2048], ids=["no_room_for_pools", "no_room_for_the_buffer"])
def test_a_4_mib_put_over_rc_names_the_limit_and_the_need(guest, limit):
    output = guest.run("guest", "memlock", limit, "weft_perftest", "--pair", "-x", "rc", "-t", "put_bw", "-s", "4M",
                       "-n", 1, "--registered", status=1)
    assert re.search(NEED, output)
    assert re.search(limit_of(limit), output)


@pytest.mark.parametrize("settings", [{}, {"WEFT_TLS": "sm"}], ids=["default", "sm"])
def test_a_job_on_shared_memory_stays_quiet_under_a_low_limit(guest, settings):
    output = guest.run("guest", "memlock", 64, "weft_perftest", "--pair", "-t", "put_bw", "-s", "4M", "-n", 2, "-w", 0,
                       "--verify", env=settings)
    assert_verified(output, "shm")


@pytest.fixture
def reserve_huge_pages(guest):
    yield lambda count: guest.run("guest", "huge-pages", count)
    guest.run("guest", "huge-pages", 0)


def huge_pages_used(guest, probe, transport):
    output = guest.run(probe, env={"WEFT_TLS": transport})
    assert f"endpoint {transport}/rxe0:1" in output and "weft[" not in output
    return sum(map(int, re.findall(r" huge .*N0=(\d+)", output)))


def test_pools_take_huge_pages_and_go_on_when_they_run_out(guest, probe, reserve_huge_pages, transport):
    reserve_huge_pages(32)
    assert huge_pages_used(guest, probe, transport) >= 2
    reserve_huge_pages(1)
    assert huge_pages_used(guest, probe, transport) == 1


def check(guest, *prefix, transports="rc", **options):
    return findings_of(guest.run(*prefix, "weft_info", "--check", env={"WEFT_TLS": transports}, **options))


def test_the_check_fails_a_transport_that_the_limit_stops(guest):
    findings = check(guest, "guest", "memlock", 16, status=1)
    assert findings["locked-memory limit"].verdict == "warning"
    assert re.match("16KiB.*To mend: ulimit -l", findings["locked-memory limit"].text)
    assert any(verdict == "FAILED" and re.search(limit_of(16), text) for verdict, text in findings.values())


def test_the_check_knows_that_the_limit_does_not_bind_root(guest):
    findings = check(guest, "prlimit", "--memlock=16384")
    assert (findings["rc/rxe0:1"].verdict, findings["locked-memory limit"].verdict) == ("ok", "note")
    assert findings["huge pages"].verdict == "note"
    assert findings["IOMMU"] == ("ok", "none in front of rxe0")


@pytest.mark.parametrize("mode, verdict, words", [("DMA-FQ", "warning", "iommu=pt"), ("identity", "ok", "through")])
def test_the_check_reads_the_iommu_mode_and_the_huge_pages(guest, reserve_huge_pages, mode, verdict, words):
    """Soft-RoCE is behind no IOMMU, so files stand for one. Each command has mounts of its own."""
    reserve_huge_pages(4)
    script = f"""mount -t tmpfs tmpfs /sys/kernel/iommu_groups; cd /sys/kernel/iommu_groups
                 mkdir -p 6/devices/0000:00:02.0 7/devices/0000:81:00.0/infiniband/rxe0
                 echo DMA >6/type; echo {mode} >7/type; exec "$@" """
    findings = check(guest, "bash", "-ec", script, "bash")
    assert findings["IOMMU"].verdict == verdict and words in findings["IOMMU"].text
    assert findings["huge pages"] == ("ok", "4 of 4 free")


@pytest.mark.parametrize("transports, status, verdict", [("^rc,ud,tcp", 0, "warning"), ("cma", 1, "FAILED")])
def test_the_check_finds_that_yama_denies_cma(guest, transports, status, verdict):
    script = """scope=/proc/sys/kernel/yama/ptrace_scope; trap "echo $(<$scope) >$scope" EXIT; echo 1 >$scope
                setpriv --bounding-set=-sys_ptrace --inh-caps=-sys_ptrace "$@" """
    findings = check(guest, "bash", "-c", script, "bash", transports=transports, status=status)
    assert (findings["shm/memory"].verdict, findings["cma/memory"].verdict) == ("ok", verdict)
    assert findings["Yama ptrace scope"].verdict == "warning"
    assert "kernel.yama.ptrace_scope=0" in findings["Yama ptrace scope"].text
