"""weft_info reports the truth about the library and the machine, and refuses what it does not understand."""

import json
import os
import re

import pytest
from commands import run
from info_reports import devices_of, fields_of

TRANSPORTS = {"self", "shm", "cma", "tcp", "rc", "ud", "ofi", "cuda_copy", "cuda_ipc"}


@pytest.fixture
def info(prefix):
    return lambda *arguments, **options: run(prefix / "bin/weft_info", *arguments, **options)


def test_every_transport_has_capabilities_or_a_reason(info):
    devices = devices_of(info("-d").stdout)
    assert {name.split("/")[0] for name in devices} == TRANSPORTS
    for name, fields in devices.items():
        assert fields.keys() & {"not usable", "longest short", "a path of"}, name
    assert devices["shm/memory"]["on allocated memory"] == "all operations native"
    assert re.fullmatch(r"about [1-9]\d* ns", devices["shm/memory"]["latency"])
    assert devices["cma/memory"]["a path of"] == "shm"


def test_devices_end_with_the_state_of_the_cache(info):
    assert re.search(r"\nRegistration cache\n  state: +usable\n$", info("-d").stdout)


def test_a_denied_transport_names_the_setting(info):
    devices = devices_of(info("-d", env={"WEFT_TLS": "shm"}).stdout)
    assert "WEFT_TLS" in devices["cma/memory"]["not usable"]
    assert "not usable" not in devices["shm/memory"]


def test_capabilities_follow_the_settings(info):
    devices = devices_of(info("-d", env={"WEFT_EMULATE": "y"}).stdout)
    assert devices["shm/memory"]["on allocated memory"] == "all operations emulated"


def test_settings_show_the_value_in_force(info):
    assert "WEFT_MAX_OUTSTANDING=7" not in info("-c").stdout.splitlines()
    assert "WEFT_MAX_OUTSTANDING=7" in info("-c", env={"WEFT_MAX_OUTSTANDING": "7"}).stdout.splitlines()


@pytest.mark.parametrize("option", ["-c", "-f"])
@pytest.mark.parametrize("settings", [{}, {"WEFT_TLS": "^cma", "WEFT_KEEP_LIMIT": "3 MiB", "WEFT_SPIN_TIME": "1500ns"},
                                      {"WEFT_SHM_DIR": "/tmp/it's $(false); `false` ~ #"}])
def test_a_shell_reads_the_settings_back(info, prefix, tmp_path, option, settings):
    (tmp_path / "settings").write_text(info(option, env=settings).stdout)
    again = run("sh", "-eac", '. ./settings; "$0" -c', prefix / "bin/weft_info", cwd=tmp_path)
    expected = info("-c", env=settings)
    assert (again.stdout, again.stderr) == (expected.stdout, expected.stderr)


def test_full_describes_every_setting(info):
    blocks = info("-f").stdout.split("\n\n")
    assert [block.splitlines()[-1] for block in blocks] == info("-c").stdout.splitlines()
    for block in blocks:
        assert re.match(r"# \S.*^#   syntax: +\S.*^#   default: \S", block, re.DOTALL | re.MULTILINE), block


def test_version_and_build_agree_with_configure(info, make_variable, sanitizer):
    assert info("-v").stdout == f"Weft {make_variable('PACKAGE_VERSION')}\n"
    assert f"sanitizer: {sanitizer}" in info("-b").stdout.splitlines()


def test_system_shows_this_process(prefix):
    cpu = min(os.sched_getaffinity(0))
    fields = fields_of(run("prlimit", "--nofile=77", "--memlock=32768", "taskset", "-c", cpu,
                           prefix / "bin/weft_info", "-s").stdout)
    assert os.uname().release in fields["kernel"]
    assert (fields["descriptor limit"], fields["locked-memory limit"]) == ("77", "32KiB")
    assert fields["CPUs allowed"] == str(cpu)


def test_options_combine_and_have_long_forms(info):
    assert info("-bv").stdout == info("--version").stdout + "\n" + info("--build").stdout


def test_a_bad_setting_is_named_and_spares_the_other_reports(info):
    result = info("-vd", env={"WEFT_TLS": "sm,tpc"}, status=1)
    assert result.stdout.startswith("Weft ")
    assert all(word in result.stderr for word in ("WEFT_TLS", "tpc", "tcp"))


def test_a_bad_setting_leaves_no_json_unless_no_report_needs_the_settings(info):
    assert info("-j", env={"WEFT_TLS": "tpc"}, status=1).stdout == ""
    assert "system" in json.loads(info("-jvbs", env={"WEFT_TLS": "tpc"}).stdout)


def test_a_ucx_job_script_gets_shared_memory_and_one_warning(info):
    result = info("-d", env={"UCX_TLS": "sm,rc_x", "UCX_NET_DEVICES": "mlx5_2:1"})
    assert "not usable" not in devices_of(result.stdout)["shm/memory"]
    assert len(result.stderr.splitlines()) == 1


def test_json_says_what_the_text_says(info, source):
    report = json.loads(info("--json", env={"WEFT_MAX_OUTSTANDING": "7"}).stdout)
    assert list(report) == ["format", "format_version", "version", "build", "system", "devices", "gpus", "registration_cache", "settings"]
    assert info("-vb").stdout == f"Weft {report['version']}\n\n" + "".join(f"{name}: {value}\n" for name, value in report["build"].items())
    assert (report["system"]["host"], report["system"]["page_size"]) == (os.uname().nodename, os.sysconf("SC_PAGESIZE"))
    assert report["system"].keys() >= {"kernel", "cpus_online", "cpus_allowed", "memory", "locked_memory_limit", "descriptor_limit", "yama_ptrace_scope"}
    assert {device["transport"] for device in report["devices"]} == TRANSPORTS
    (shm,) = (device["capabilities"] for device in report["devices"] if device["transport"] == "shm")
    assert (len(shm["native_allocated"]), shm["native_registered"]) == (7, ["put_zcopy", "get_zcopy"])
    rows = dict(re.findall(r"^\| `(\w+)` \| (.*)", (source / "docs/info.md").read_text(), re.MULTILINE))
    for name, members in {"devices": report["devices"][0], "capabilities": shm, "settings": report["settings"]["WEFT_TLS"]}.items():
        assert list(members) == re.findall(r"`(\w+)`", rows[name])
    assert list(report["settings"]) == [line.partition("=")[0] for line in info("-c").stdout.splitlines()]
    assert [report["settings"]["WEFT_MAX_OUTSTANDING"][key] for key in ("value", "origin")] == ["7", "the environment"]


def test_json_keeps_any_text_as_text(info):
    odd = '/tmp/"\\</\u00e9\t'
    report = json.loads(info("-jc", env={"WEFT_SHM_DIR": odd + "\udcff"}).stdout)
    assert list(report) == ["format", "format_version", "settings"]
    assert report["settings"]["WEFT_SHM_DIR"]["value"] == odd + "\ufffd"


@pytest.mark.parametrize("settings, status", [({"WEFT_TLS": "sm"}, 0), ({"WEFT_TLS": "tpc"}, 1), ({"WEFT_LOG_FILE": "%d"}, 1)])
def test_json_has_the_findings_of_the_check_and_its_status(info, settings, status):
    findings = json.loads(info("--check", "--json", env=settings, status=status).stdout)["check"]
    assert [finding["section"] for finding in findings if finding["verdict"] == "failed"] == ["settings"] * status
    assert findings[-1]["section"] == "system"
    assert list(findings[-1]) == ["verdict", "section", "subject", "text", "mend"]


@pytest.mark.parametrize("arguments, named",
                         [([], "Usage:"), (["-z"], "'z'"), (["--all"], "--all"), (["-d", "x"], "'x'"),
                          (["--check=0"], "'0'"), (["--check=5s"], "'5s'")])
def test_bad_usage_is_named(info, arguments, named):
    result = info(*arguments, status=2)
    assert named in result.stderr
    assert result.stdout == ""


def test_help_lists_every_option(info):
    assert re.findall(r"^  -(\w), --", info("--help").stdout, re.MULTILINE) == list("dcfvbsjh")


def test_a_report_that_cannot_be_written_is_an_error(prefix):
    assert "No space left" in run("sh", "-c", '"$0" -v >/dev/full', prefix / "bin/weft_info", status=1).stderr


def test_the_check_warns_of_a_log_that_cannot_be_opened(info):
    findings = json.loads(info("--check", "-j", env={"WEFT_TLS": "self", "WEFT_LOG_FILE": "/absent/log"}).stdout)["check"]
    assert (findings[0]["verdict"], findings[0]["text"][:26]) == ("warning", "WEFT_LOG_FILE: cannot open")
