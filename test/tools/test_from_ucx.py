"""What docs/from-ucx.md says of UCX's names, variables and files."""

import json
import re
from contextlib import closing

import pytest
from commands import run
from library import Side
from places import peers

pytestmark = pytest.mark.once


@pytest.mark.parametrize("variable, names, transports", [
    ("WEFT_TLS", "sm", "shm cma"), ("UCX_TLS", "sm shm", "shm cma"), ("WEFT_TLS", "shm posix sysv mm", "shm"),
    ("WEFT_TLS", "rc_verbs rc_v rc_x rc_mlx5", "rc"), ("WEFT_TLS", "ud_verbs ud_v ud_x ud_mlx5", "ud"),
    ("WEFT_TLS", "ib dc dc_x dc_mlx5", "rc ud"), ("WEFT_TLS", "cuda", "cuda_copy cuda_ipc"), ("UCX_TLS", "knem xpmem", ""),
])
def test_a_name_of_ucxs_stands_for_its_transports(prefix, monkeypatch, variable, names, transports):
    def left_out(names):
        monkeypatch.setenv(variable, f"^ofi,{names}")
        with closing(Side(prefix / "lib/libweft.so.1")) as side:
            return {transport for transport, reason in side.unusable().items() if reason.startswith("left out by")}

    for name in names.split():
        assert left_out(name) == left_out(transports.replace(" ", ",")) >= set(transports.split()), name


def test_only_two_of_ucxs_variables_are_read(prefix, source):
    def given(env):
        settings = json.loads(run(prefix / "bin/weft_info", "-jc", env=env).stdout)["settings"]
        return {name: setting["given_as"] for name, setting in settings.items() if setting["origin"] != "default"}

    own = re.findall(r"^WEFT_(\w+)=", run(prefix / "bin/weft_info", "-c", env={"WEFT_TLS": "tcp"}).stdout, re.MULTILINE)
    theirs = re.findall(r"UCX_(\w+)", (source / "docs/from-ucx.md").read_text())
    variables = {f"UCX_{name}": "1" for name in own + theirs} | {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}
    assert given(variables) == {"WEFT_TLS": "UCX_TLS", "WEFT_NET_DEVICES": "UCX_NET_DEVICES"}


@pytest.mark.peer("ompi5")
def test_one_command_line_and_batch_give_the_same_csv_under_both_perftests(prefix, tmp_path):
    (tmp_path / "batch").write_text("ping -t am_lat -s 16\nput -t put_bw -D bcopy -O 2 # a note\n")

    def shape(program):
        flags = "-l -x posix -d memory -b batch -n 10 -w 1 -R 90 -f -v".split()
        heading, *rows = run(program, *flags, cwd=tmp_path, env={"UCX_LOG_LEVEL": "error"}).stdout.splitlines()
        return heading, [(name, int(count), len(figures)) for name, count, *figures in (row.split(",") for row in rows)]

    assert shape(prefix / "bin/weft_perftest") == shape(peers() / "ompi5/bin/ucx_perftest")
