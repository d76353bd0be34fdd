"""weft_info --check finds what would hurt a job, and names the mend. test/guest has what needs RDMA or Yama."""

import re
from pathlib import Path

import pytest
from commands import run
from info_reports import devices_of, fields_of, findings_of


@pytest.fixture(scope="module")
def fault(prefix, make_variable, tmp_path_factory):
    """Gives the environment that preloads check_faults.c, with the faults that are named."""
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    run(*make_variable("CC").split(), "-shared", "-fPIC", f"-I{prefix}/include", Path(__file__).with_name("check_faults.c"), "-o", library)
    return lambda names: {"LD_PRELOAD": str(library), "FAULT": names}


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


@pytest.mark.once
@pytest.mark.parametrize("setting, value, transports, device", [("WEFT_NET_DEVICES", "^lo", "^shm,ofi", "tcp/lo"),
                                                                ("WEFT_OFI_PROVIDER", "^sockets", "ofi", "ofi/lo:sockets")])
def test_nor_is_a_device_or_a_provider_that_they_leave_out_noted(check, prefix, setting, value, transports, device):
    if device.startswith("ofi") and not (prefix / "lib/weft/weft_ofi.so").exists():
        pytest.skip("ofi was not built: install libfabric-dev")
    settings = {setting: value, "WEFT_TLS": transports, "FI_PROVIDER": "tcp,sockets"}
    assert setting in devices_of(run(prefix / "bin/weft_info", "-d", env=settings).stdout)[device]["not usable"]
    assert device not in check(env=settings)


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
@pytest.mark.parametrize("name, words", [("lose", "other bytes"), ("crash", "signal 9"), ("hang", "no end within")])
def test_a_transport_that_loses_data_crashes_or_hangs_fails(check, fault, name, words):
    findings = check(option="--check=2", env=fault(name) | {"WEFT_TLS": "shm"}, status=1)
    for subject in ("self/memory", "shm/memory"):
        assert findings[subject].verdict == "FAILED"
        assert re.match(f"while putting and getting: .*{words}", findings[subject].text)


@pytest.mark.once
@pytest.mark.long
def test_a_trial_gets_thirty_seconds(check, fault):
    assert "no end within 30 s" in check(env=fault("hang") | {"WEFT_TLS": "self"}, status=1)["self/memory"].text


@pytest.mark.once
@pytest.mark.parametrize("transports, status, verdict", [("^tcp,ofi", 0, "warning"), ("cma", 1, "FAILED")])
def test_a_filter_that_denies_cma_fails_only_a_job_that_asks_for_it(check, fault, transports, status, verdict):
    findings = check(env=fault("seccomp") | {"WEFT_TLS": transports}, status=status)
    assert findings["cma/memory"].verdict == verdict
    assert "To mend: allow process_vm_readv" in findings["cma/memory"].text


@pytest.mark.once
@pytest.mark.parametrize("names, verdict, words", [("seccomp", "note", "no transport in use needs it"),
                                                   ("seccomp card", "warning", "To mend: the cache needs userfaultfd")])
def test_a_cache_that_is_denied_matters_only_with_a_card(check, fault, names, verdict, words):
    finding = check(env=fault(names) | {"WEFT_TLS": "self"})["registration cache"]
    assert finding.verdict == verdict and words in finding.text


@pytest.mark.parametrize("scope, transports, shown, verdict, words", [
    ("0", "sm", "0", "ok", "0"),
    ("1", "sm", "1 (above 0, it can deny cma)", "warning", "To mend: sysctl kernel.yama.ptrace_scope=0"),
    ("3", "sm", "3 (above 0, it can deny cma)", "warning", "To mend: boot without"),
    ("3", "self", "3 (above 0, it can deny cma)", "ok", "cma is not in use"),
])
def test_yama_is_judged_by_its_scope_and_by_whether_cma_is_in_use(check, prefix, source, scope, transports, shown, verdict, words):
    script = f"""folder=/proc/sys/kernel; boot=$(cat $folder/random/boot_id); mount -t tmpfs tmpfs $folder; mkdir $folder/random $folder/yama
                 echo $boot >$folder/random/boot_id; echo {scope} >$folder/yama/ptrace_scope; "$@" """
    in_its_own_mounts = [source / "test/isolate", "sh", "-ec", script, "sh"]
    assert fields_of(run(*in_its_own_mounts, prefix / "bin/weft_info", "-s").stdout)["Yama ptrace scope"] == shown
    finding = check(*in_its_own_mounts, env={"WEFT_TLS": transports})["Yama ptrace scope"]
    assert finding.verdict == verdict and words in finding.text
