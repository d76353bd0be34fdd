"""The examples build against the installed tree through pkg-config, and print what they promise on every path."""

import pytest
from commands import compile_against, run

OUTPUTS = {
    "hello.c": "hello over Weft\n",
    "one_sided.c": 'the child reads "who is there?" after 41 visits\nthe parent finds "your child" and 42 visits\n',
    "hash_table.c": "a rank found 700 keys, 0 with a wrong value\n" * 4,
    "echo.cc": "WARP\nAND\nWEFT\n",
    "tickets.cc": "guest 0\nguest 1\nguest 2\n",
}


@pytest.fixture(scope="module", params=OUTPUTS)
def example(request, source, prefix, make_variable, tmp_path_factory):
    """An example's name and its program, in the oldest language that its header claims."""
    name = request.param
    compiler = f"{make_variable('CC')} -std=c99" if name.endswith(".c") else f"{make_variable('CXX')} -std=c++17"
    command = [*compiler.split(), "-pedantic", *make_variable("WEFT_FLAGS").split()]
    return name, compile_against(prefix, command, source / "examples" / name, tmp_path_factory.mktemp("example") / "a")


@pytest.mark.parametrize("settings", [{}, {"WEFT_TLS": "shm"}, {"WEFT_EMULATE": "y", "WEFT_SHM_RING_SIZE": "128"},
                                      {"WEFT_TLS": "tcp"}], ids=["default", "no_cma", "emulated", "tcp"])
def test_example_prints_what_it_promises(example, settings):
    name, program = example
    result = run(program, env=settings)
    assert (result.stdout, result.stderr) == (OUTPUTS[name], "")


def test_example_reports_a_bad_setting(example):
    assert "WEFT_TLS" in run(example[1], env={"WEFT_TLS": "tpc"}, status=1).stderr


def test_no_example_is_left_out(source):
    # test_install.py runs the MPI program, through contrib/run.
    assert {path.name for path in source.glob("examples/*.c*")} == {*OUTPUTS, "mpi_ring.c"}
