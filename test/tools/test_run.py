"""weft_run: what it sets, what it leaves alone, and what it refuses. The tests in test/mpi all go through it too."""

import os
import re
import shutil
import signal
import subprocess

import pytest
from places import peers

PATH_VARIABLE = "OMPI_MCA_mca_base_component_path"
DEFAULT_PATH = "SYSTEM_DEFAULT:USER_DEFAULT"


def run(tree, *arguments, **variables):
    environment = {name: value for name, value in os.environ.items() if name != PATH_VARIABLE} | variables
    return subprocess.run([tree / "bin/weft_run", *arguments], env=environment, capture_output=True, text=True,
                          timeout=60)


def component_path(tree, *before, **variables):
    return run(tree, *before, "printenv", PATH_VARIABLE, **variables).stdout.removesuffix("\n")


def printed(tree, *arguments, **variables):
    result = run(tree, "--print", *arguments, **variables)
    assert (result.returncode, result.stderr) == (0, "")
    return dict(re.findall(r"^export (\w+)='(.*)'$", result.stdout, re.MULTILINE))


def copy_of(prefix, place):
    """The tool and the plug-in, moved."""
    for name in ("bin/weft_run", "lib/openmpi/mca_btl_weft.so"):
        (place / name).parent.mkdir(parents=True)
        shutil.copy(prefix / name, place / name)
    return place.resolve()


def test_the_command_gets_its_arguments_unchanged(prefix):
    arguments = ["-h", "--mca", "a b", "", "$HOME", "'", "--"]
    assert run(prefix, "printf", "%s\n", *arguments).stdout.splitlines() == arguments


@pytest.mark.parametrize("mpi, option", [("ompi4", "--mca mca_base_component_path "), ("mpich", "-genv FI_PROVIDER_PATH "),
                                         ("ompi5", "-x FI_PROVIDER_PATH=")])
def test_an_option_that_hides_weft_is_pointed_out(prefix, mpi, option):
    warning = run(prefix, "--mpi", mpi, "true", *f"{option}/opt/other".split(), "./app").stderr
    [folder] = re.findall(r"Weft will not be found.* put (\S+) first", warning)
    assert run(prefix, "--mpi", mpi, "true", *f"{option}{folder}:/opt/other".split(), "./app").stderr == ""


def test_the_status_and_the_signal_are_the_commands_own(prefix):
    assert run(prefix, "--", "sh", "-c", "exit 42").returncode == 42
    assert run(prefix, "sh", "-c", "kill -TERM $$").returncode == -signal.SIGTERM


@pytest.mark.parametrize("mpi", ["ompi4", "ompi4-ofi", "ompi5", "mpich"])
def test_it_changes_only_what_it_prints(prefix, mpi):
    before = subprocess.check_output(["env", "-0"], env=os.environ, text=True)
    changed = set(run(prefix, "--mpi", mpi, "env", "-0").stdout.split("\0")) ^ set(before.split("\0"))
    assert changed == {f"{name}={value}" for name, value in printed(prefix, f"--mpi={mpi}").items()} != set()


def test_open_mpi_4_gets_the_btl(prefix):
    assert printed(prefix, "mpirun") == {PATH_VARIABLE: f"{prefix.resolve()}/lib/openmpi:{DEFAULT_PATH}",
                                         "OMPI_MCA_pml": "ob1"}


def test_mpich_gets_the_provider_within_a_node_too(prefix):
    assert printed(prefix, "-m", "mpich") == {"FI_PROVIDER_PATH": f"{prefix.resolve()}/lib/libfabric", "FI_PROVIDER": "weft",
                                              "MPIR_CVAR_CH4_NETMOD": "ofi", "MPIR_CVAR_NOLOCAL": "1"}


@pytest.mark.parametrize("mpi", ["ompi5", "ompi4-ofi"])
def test_open_mpi_gets_the_provider_for_messages_and_windows(prefix, mpi):
    variables = printed(prefix, "-m", mpi)
    names = ["pml", "mtl", "mtl_ofi_provider_include", "btl_ofi_provider_include", "osc_rdma_btls"]
    assert [variables[f"OMPI_MCA_{name}"] for name in names] == ["cm", "ofi", "weft", "weft", "ofi"]


def test_open_mpi_4_forwards_the_settings_that_are_set_and_open_mpi_5_any(prefix):
    assert printed(prefix, "-m", "ompi4", WEFT_TLS="tcp", UCX_TLS="tcp")["OMPI_MCA_mca_base_env_list_internal"] == "WEFT_TLS"
    assert "WEFT_*" in printed(prefix, "-m", "ompi5")["PMIX_MCA_pmdl_ompi_include_envars"].split(",")


@pytest.mark.parametrize("options, own", [("--mca pml cm", {}), ("-mca mtl ofi", {}), ("", {"OMPI_MCA_pml": "cm"})])
def test_open_mpi_4_gets_the_provider_if_the_user_asks_for_libfabric(prefix, options, own):
    variables = printed(prefix, "mpirun", *options.split(), "./app", **own)
    assert variables["FI_PROVIDER_PATH"] == f"{prefix.resolve()}/lib/libfabric"
    assert variables["OMPI_MCA_mtl_ofi_provider_include"] == "weft"
    assert "FI_PROVIDER" not in variables and PATH_VARIABLE not in variables


def test_a_provider_path_keeps_its_leading_at_sign(prefix):
    variables = printed(prefix, "mpirun", "--mca", "pml", "cm", "./app", FI_PROVIDER_PATH="@/a:/b")
    assert variables["FI_PROVIDER_PATH"] == f"@{prefix.resolve()}/lib/libfabric:/a:/b"
    again = printed(prefix, "--mpi", "mpich", FI_PROVIDER_PATH=variables["FI_PROVIDER_PATH"])
    assert again["FI_PROVIDER_PATH"] == variables["FI_PROVIDER_PATH"]
    assert printed(prefix, "--mpi", "mpich", FI_PROVIDER_PATH="@")["FI_PROVIDER_PATH"] == f"@{prefix.resolve()}/lib/libfabric"


@pytest.mark.parametrize("neighbours, mpi", [("ompi_info", "ompi5"), ("hydra_pmi_proxy", "mpich"), ("ompi_info orted", "ompi4"), ("", None)])
def test_a_launcher_that_is_a_script_is_known_by_its_neighbours(prefix, tmp_path, neighbours, mpi):
    for name in ("mpiexec", *neighbours.split()):
        (tmp_path / name).touch(0o755)
    if mpi is None:
        assert "give --mpi" in run(prefix, "--print", "mpiexec", PATH=str(tmp_path)).stderr
    else:
        assert printed(prefix, "mpiexec", PATH=str(tmp_path)) == printed(prefix, "--mpi", mpi)


@pytest.mark.parametrize("folder, mpi", [pytest.param("mpich5", "mpich", marks=pytest.mark.peer("mpich5")),
                                         pytest.param("ompi5", "ompi5", marks=pytest.mark.peer("ompi5"))])
def test_the_mpi_is_that_of_the_launcher_or_else_of_the_path(prefix, folder, mpi):
    expected, programs = printed(prefix, "--mpi", mpi), peers() / folder / "bin"
    assert printed(prefix, "time", programs / "mpiexec", "-n", "2", "./app") == expected
    assert printed(prefix, "srun", "./app", PATH=str(programs)) == expected


@pytest.mark.parametrize("mpi, options, own, left_alone", [
    ("ompi4", "", {"OMPI_MCA_mtl": "psm2"}, "OMPI_MCA_pml"),
    ("ompi5", "", {"OMPI_MCA_pml": "ucx"}, "OMPI_MCA_pml"),
    ("ompi5", "", {"FI_PROVIDER": "tcp"}, "OMPI_MCA_mtl_ofi_provider_include"),
    ("ompi5", "--mca btl_ofi_provider_exclude weft", {}, "OMPI_MCA_btl_ofi_provider_include"),
    ("ompi5", "-x FI_PROVIDER=tcp", {}, "OMPI_MCA_mtl_ofi_provider_include"),
    ("mpich", "", {"FI_PROVIDER": "tcp"}, "FI_PROVIDER"),
    ("mpich", "-genv MPICH_NO_LOCAL 0", {}, "MPIR_CVAR_NOLOCAL"),
])
def test_the_users_choice_is_left_alone(prefix, mpi, options, own, left_alone):
    assert left_alone in printed(prefix, "--mpi", mpi)
    assert left_alone not in printed(prefix, "--mpi", mpi, "mpiexec", *options.split(), **own)


@pytest.mark.parametrize("own, kept", [("/my/own:/missing", "/my/own:/missing"), ("", DEFAULT_PATH)])
def test_the_users_path_is_kept(prefix, own, kept):
    assert component_path(prefix, **{PATH_VARIABLE: own}) == f"{prefix.resolve()}/lib/openmpi:{kept}"


def test_running_it_twice_adds_nothing(prefix):
    assert component_path(prefix, prefix / "bin/weft_run") == component_path(prefix) != ""


def test_a_moved_tree_is_found_through_a_link(prefix, tmp_path):
    moved = copy_of(prefix, tmp_path / "moved here")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/weft_run").symlink_to(moved / "bin/weft_run")
    assert component_path(tmp_path) == f"{moved}/lib/openmpi:{DEFAULT_PATH}"


def test_what_it_prints_is_safe_for_a_shell(prefix):
    own = {PATH_VARIABLE: "/it's/$(echo run)/`echo run`"}
    script = run(prefix, "--print", **own).stdout + f"printenv {PATH_VARIABLE}"
    assert subprocess.check_output(["sh", "-c", script], text=True) == component_path(prefix, **own) + "\n"


def test_help_and_version(prefix):
    assert run(prefix, "--help").stdout.startswith("usage: weft_run")
    assert re.fullmatch(r"weft_run \d+\.\d+\.\d+\n", run(prefix, "--version").stdout)


@pytest.mark.parametrize("arguments, status, message", [
    ([], 125, "no command given"),
    (["--"], 125, "no command given"),
    (["-n", "2", "./app"], 125, "unknown option '-n'"),
    (["--mpi", "lam", "true"], 125, "--mpi takes mpich, ompi4, ompi4-ofi or ompi5, not 'lam'"),
    (["/dev/null"], 126, "cannot run '/dev/null': Permission denied"),
    (["mpirnu"], 127, "cannot run 'mpirnu': No such file"),
])
def test_a_bad_command_line_is_refused_by_name(prefix, arguments, status, message):
    result = run(prefix, *arguments, PATH="/usr/bin")
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


def test_it_asks_for_the_mpi_where_nothing_tells(prefix, tmp_path):
    result = run(prefix, "/bin/true", PATH=str(tmp_path))
    assert result.returncode == 125
    assert "give --mpi" in result.stderr


def test_a_missing_plug_in_is_named(prefix, tmp_path):
    plug_in = copy_of(prefix, tmp_path) / "lib/openmpi/mca_btl_weft.so"
    plug_in.unlink()
    result = run(tmp_path, "true")
    assert result.returncode == 125
    assert f"{plug_in} is missing" in result.stderr


def test_a_place_that_would_split_the_path_is_refused(prefix, tmp_path):
    result = run(copy_of(prefix, tmp_path / "a:b"), "true")
    assert result.returncode == 125
    assert "colon" in result.stderr
