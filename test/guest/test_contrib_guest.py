"""contrib/guest lets no failure pass for success, and leaves the host as it was."""

import pytest
from commands import run
from machine import GUEST

pytestmark = pytest.mark.once


def test_status_and_both_streams_come_back(guest):
    result = run(*guest.enclosure(), "sh", "-c", 'echo "$1"; echo "$WEFT_A" >/dev/stderr; exit 3', "sh", "it's $(a) b",
                 env={"WEFT_A": "c\nd"}, status=3)
    assert (result.stdout, result.stderr) == ("it's $(a) b\n", "c\nd\n")


def test_the_time_limit_ends_all_of_a_commands_processes(guest):
    assert "time limit" in run(*guest.enclosure(1), "sh", "-c", "setsid sleep 1000 & sleep 1000", status=124).stderr


def test_only_writes_to_a_shared_directory_reach_the_host(guest, tmp_path):
    outside = guest.directory.parent / "written-by-the-guest"
    guest.run("touch", tmp_path / "shared", outside)
    assert (tmp_path / "shared").exists() and not outside.exists()


@pytest.mark.parametrize("arguments, named", [([], "needs a command"), (["--memory", "1k", "true"], "'1k'"),
                                              (["--share", "/", "true"], "'/'"), (["--all", "true"], "'--all'")])
def test_bad_usage_is_named(arguments, named):
    assert named in run(GUEST, *arguments, status=125).stderr
