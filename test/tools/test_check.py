"""weft_info --check finds what would hurt a job, and names the mend. test/guest has what needs RDMA or Yama."""

import re

import pytest
from commands import run
from info_reports import findings_of

# Stands between weft_info and the library, and spoils each put in the way that FAULT names.
FAULTS = r"""
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>
weft_status_t weft_put_zcopy(weft_endpoint_t* e, const weft_iov_t* iov, size_t count, uint64_t address,
                             weft_rkey_t* key, unsigned flags, weft_completion_t* completion) {
  if (strcmp(getenv("FAULT"), "crash") == 0) raise(SIGKILL);
  return strcmp(getenv("FAULT"), "hang") == 0 ? WEFT_IN_PROGRESS : WEFT_OK;
}
"""


@pytest.fixture
def check(prefix, no_driver):
    def findings(*wrapper, option="--check", env=(), **options):
        result = run(*wrapper, prefix / "bin/weft_info", option, env=no_driver | dict(env), **options)
        assert result.stderr == ""
        verdicts = re.findall(r"^  (FAILED|warning) ", result.stdout, re.MULTILINE)
        assert f"\n{verdicts.count('FAILED')} failed, {verdicts.count('warning')} warning" in result.stdout
        return findings_of(result.stdout)

    return findings


def test_a_sound_machine_passes_and_what_it_lacks_is_only_noted(check):
    findings = check()
    for subject in ("all", "self/memory", "shm/memory", "tcp/lo", "registration cache"):
        assert findings[subject].verdict == "ok"
    assert findings["cuda_copy"].verdict == "note"


def test_what_the_settings_leave_out_is_not_tried(check):
    assert not {"tcp/lo", "tcp", "cma/memory"} & check(env={"WEFT_TLS": "shm"}).keys()


@pytest.mark.parametrize("settings, status, verdict, named", [
    ({"WEFT_TSL": "shm"}, 0, "warning", "WEFT_TLS"),
    ({"WEFT_TSL": "shm", "WEFT_LOG_LEVEL": "error"}, 0, "warning", "WEFT_TLS"),
    ({"WEFT_TLS": "shm,cuda_copy"}, 1, "FAILED", "cuda_copy"),
    ({"UCX_NET_DEVICES": "mlx9_9:1"}, 1, "FAILED", "mlx9_9:1"),
    ({"WEFT_TLS": "tpc"}, 1, "FAILED", "tpc"),
])
def test_settings_that_name_nothing_are_reported_once(check, settings, status, verdict, named):
    findings = check(env=settings, status=status)
    about_settings = [finding for subject, finding in findings.items() if subject != "ofi" and "Yama" not in finding.text]
    assert [found for found, text in about_settings if named in text] == [verdict]
    assert "descriptor limit" in findings


def test_a_low_descriptor_limit_comes_with_its_mend(check):
    finding = check("prlimit", "--nofile=200:4096", env={"WEFT_TLS": "self"})["descriptor limit"]
    assert finding.verdict == "warning" and re.match("200.*To mend: ulimit -n 4096", finding.text)
    assert check("prlimit", "--nofile=4096", env={"WEFT_TLS": "self"})["descriptor limit"] == ("ok", "4096")


def test_a_low_memlock_limit_is_no_trouble_without_rdma(check):
    assert check("prlimit", "--memlock=0", env={"WEFT_TLS": "shm"})["locked-memory limit"].verdict == "ok"


def test_a_firewall_fails_tcp_alone_by_the_deadline(check, source):
    firewall = 'nft "table inet wall { chain in { type filter hook input priority 0; policy drop; }; }" && "$@"'
    findings = check(source / "test/isolate", "sh", "-c", firewall, "sh", option="--check=3", status=1)
    assert findings["shm/memory"].verdict == "ok"
    assert findings["tcp/lo"].verdict == "FAILED"
    assert re.match("while sending messages: no end within 3 s To mend", findings["tcp/lo"].text)


@pytest.mark.once
@pytest.mark.parametrize("fault, words", [("lose", "other bytes"), ("crash", "signal 9"), ("hang", "no end within")])
def test_a_transport_that_loses_data_crashes_or_hangs_fails(check, prefix, make_variable, tmp_path, fault, words):
    (tmp_path / "faults.c").write_text(FAULTS)
    faults = tmp_path / "faults.so"
    run(*make_variable("CC").split(), "-shared", "-fPIC", f"-I{prefix}/include", tmp_path / "faults.c", "-o", faults)
    findings = check(option="--check=2", env={"LD_PRELOAD": str(faults), "FAULT": fault, "WEFT_TLS": "shm"}, status=1)
    for subject in ("self/memory", "shm/memory"):
        assert findings[subject].verdict == "FAILED"
        assert re.match(f"while putting and getting: .*{words}", findings[subject].text)
