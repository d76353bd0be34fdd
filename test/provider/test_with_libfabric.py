"""The installed provider under libfabric's own tools, and its GoogleTest suite under libfabric 2."""

import re

import pytest
from commands import run
from places import peers


pytestmark = pytest.mark.once


@pytest.fixture
def loaded(prefix):
    """The words that run a command with the provider in reach."""
    return ["env", f"FI_PROVIDER_PATH={prefix}/lib/libfabric"]


def test_the_provider_exports_only_its_entry_point_to_libfabric(prefix):
    symbols = run("nm", "--dynamic", "--defined-only", "--demangle", prefix / "lib/libfabric/libweft-fi.so").stdout
    assert re.findall(r" T (.*)", symbols) == ["fi_prov_ini"]


def test_it_needs_no_symbol_that_libfabric_1_12_lacks(prefix):
    """That release brought the symbol version FABRIC_1.4."""
    versions = re.findall(r"Name: FABRIC_1\.(\d+)", run("readelf", "--version-info", prefix / "lib/libfabric/libweft-fi.so").stdout)
    assert max(map(int, versions)) <= 4


def test_fi_info_lists_it_once_beside_the_others_and_it_says_nothing(loaded):
    result = run(*loaded, "fi_info")
    providers = re.findall(r"^provider: (.*)", result.stdout, re.MULTILINE)
    assert [name for name in providers if "weft" in name] == ["weft"]
    assert "sockets" in providers
    assert "weft" not in result.stderr


@pytest.mark.parametrize("hint, reason", [(["-c", "FI_MSG|FI_MULTICAST"], "caps asks for what is not supported: FI_MULTICAST"),
                                          (["-t", "FI_EP_MSG"], "ep_attr->type is not FI_EP_RDM")])
def test_the_log_says_why_a_hint_is_refused(loaded, hint, reason):
    result = run(*loaded, "FI_LOG_LEVEL=info", "FI_LOG_PROV=weft", "sh", "-c", '! "$@"', "sh", "fi_info", "-p", "weft", *hint)
    assert reason in result.stderr


@pytest.mark.parametrize("mode", ["msg", "tagged"])
@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_fi_pingpong_finds_its_data_intact(loaded, source, mode, transport):
    script = '"$@" & until ss -Hltn "sport = 47592" | grep -q .; do sleep 0.05; done; "$@" 127.0.0.1 && wait $!'
    result = run(source / "test/isolate", *loaded, f"WEFT_TLS={transport}", "WEFT_REPORT=yes", "sh", "-c", script, "sh",
                 "fi_pingpong", "-p", "weft", "-e", "rdm", "-m", mode, "-c", "-I", "10")
    assert len(re.findall(r"^1m +10 +=10 ", result.stdout, re.MULTILINE)) == 2
    received = re.findall(rf"over {transport}/.* received \d+ messages \((\d+) bytes", result.stderr)
    assert len(received) == 2 and min(map(int, received)) > 10 << 20


@pytest.mark.peer("ompi5")
def test_the_same_binary_passes_its_suite_under_libfabric_2(build):
    library = peers() / "ompi5/lib/libfabric.so.1"
    result = run(build / "test/gtest/provider", "--gtest_brief=1", env={"LD_PRELOAD": str(library)}, timeout=110)
    assert re.search(r"^libfabric 2\.", result.stdout, re.MULTILINE)
    assert re.search(r"PASSED  \] [1-9]\d+ tests", result.stdout)
