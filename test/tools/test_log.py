"""A log line says when and where it was written, and goes to the file that is named for it."""

import os
import re
import subprocess
from datetime import datetime, timezone

import pytest
from commands import run

WARNS = {"WEFT_TSL": "tcp"}


@pytest.fixture
def info(prefix):
    return lambda env, **options: run(prefix / "bin/weft_info", "-c", env=WARNS | env, **options)


def test_a_line_has_the_time_the_host_and_the_process(prefix):
    before = datetime.now(timezone.utc)
    result = run("sh", "-c", 'echo $$; exec "$0" -c', prefix / "bin/weft_info", env=WARNS | {"TZ": "JST-9"})
    time, host, process = re.fullmatch(r"(\S+) (\S+) weft\[(\d+)\]: warning: WEFT_TSL .*\n", result.stderr).groups()
    assert before <= datetime.fromisoformat(time) <= datetime.now(timezone.utc)
    assert (host, process) == (os.uname().nodename, result.stdout.split()[0])


@pytest.mark.parametrize("launcher, rank", [({"PMI_RANK": "3", "SLURM_PROCID": "0"}, "3"), ({"SLURM_PROCID": "12"}, "12"),
                                            *(({name: "5", "SLURM_PROCID": "0"}, "5") for name in ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PALS_RANKID")),
                                            ({"PMI_RANK": "../x"}, r"pid\1")])
def test_the_file_is_named_by_its_pattern(info, tmp_path, launcher, rank):
    assert info({"WEFT_LOG_FILE": f"{tmp_path}/%h-%p-%r-%%.log"} | launcher).stderr == ""
    (log,) = tmp_path.iterdir()
    assert re.fullmatch(rf"{re.escape(os.uname().nodename)}-(\d+)-{rank}-%\.log", log.name)
    assert "WEFT_TSL" in log.read_text()


def test_a_file_is_added_to(info, tmp_path):
    for _ in range(2):
        info({"WEFT_LOG_FILE": str(tmp_path / "log")})
    assert (tmp_path / "log").read_text().count("WEFT_TSL") == 2


def test_a_line_that_the_file_cannot_take_goes_to_standard_error(info):
    assert "WEFT_TSL" in info({"WEFT_LOG_FILE": "/dev/full"}).stderr


def test_a_pipe_whose_reader_has_left_does_not_end_the_process(prefix):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        assert b"WEFT_TLS=" in subprocess.check_output([prefix / "bin/weft_info", "-c"], env=os.environ | WARNS, stderr=pipe)


def test_a_file_that_cannot_be_opened_stops_no_job(info):
    complaint, warning = info({"WEFT_LOG_FILE": "/absent/log"}).stderr.splitlines()
    assert "WEFT_LOG_FILE: cannot open /absent/log: No such file" in complaint and "WEFT_TSL" in warning


@pytest.mark.parametrize("pattern, cause", [("log%d", "it has %d, but only"), ("log%", "it has %, but only")])
def test_a_bad_pattern_is_refused(info, pattern, cause):
    assert f"WEFT_LOG_FILE={pattern}: {cause}" in info({"WEFT_LOG_FILE": pattern}, status=1).stderr
