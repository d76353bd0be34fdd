"""weft.conf: which file wins, the forms that it takes, and what is said of a bad one."""

import json
import os
import re

import pytest
from commands import run
from typed_files import every_unreadable, however_saved


@pytest.fixture
def file(tmp_path):
    return tmp_path / "weft.conf"


@pytest.fixture
def info(prefix, file):
    """Runs weft_info with that file named."""
    return lambda *arguments, env={}, **options: run(prefix / "bin/weft_info", *arguments,
                                                     env={"WEFT_CONFIG_FILE": str(file)} | env, **options)


def chosen(result):
    settings = json.loads(result.stdout)["settings"]
    del settings["WEFT_CONFIG_FILE"]
    assert result.stderr == ""
    return {name: setting["value"] for name, setting in settings.items() if setting["origin"] != "default"}


@however_saved
def test_a_file_is_read_however_it_was_saved(info, file, save):
    file.write_bytes(save("WEFT_TLS=sm\nWEFT_SHM_DIR=/tmp/\u00e9\n"))
    assert chosen(info("-jc", env={"WEFT_LOG_LEVEL": "error"})) == {"WEFT_TLS": "sm", "WEFT_SHM_DIR": "/tmp/\u00e9", "WEFT_LOG_LEVEL": "error"}


@pytest.mark.parametrize("line", ["export WEFT_KEEP_LIMIT=3 MiB", 'EXPORT\tweft_keep_limit = "3 MiB"', "Weft_Keep_Limit= '3 MiB'",
                                  '"WEFT_KEEP_LIMIT=3 MiB"', "WEFT_KEEP_LIMIT=1k\nWEFT_KEEP_LIMIT =3 MiB\nWEFT_TLS="])
def test_a_line_is_read_however_it_was_typed(info, file, line):
    file.write_text(line)
    assert chosen(info("-jc")) == {"WEFT_KEEP_LIMIT": "3 MiB"}


@pytest.mark.parametrize("option", ["-c", "-f"])
@pytest.mark.parametrize("settings", [{}, {"UCX_TLS": "\\sm,knem", "WEFT_KEEP_LIMIT": "3 MiB"},
                                      {"WEFT_TLS": "^shm", "WEFT_SHM_DIR": "/tmp/it's  $(false); \"a\" ~ # \\"}])
def test_what_weft_info_prints_reads_back(info, file, option, settings):
    file.touch()
    expected = info("-c", env=settings).stdout
    file.write_text(info(option, env=settings).stdout)
    assert info("-c").stdout == expected
    assert f"# WEFT_CONFIG_FILE={file}" in expected.splitlines()


def test_the_environment_wins_then_the_named_file_then_the_users_then_the_systems(source, prefix, make_variable, file, tmp_path):
    names = ["WEFT_MAX_OUTSTANDING", "WEFT_CACHE_ENTRIES", "WEFT_AWAKE_ENDPOINTS", "WEFT_SHM_HOT_PEERS"]
    user, system = tmp_path / "home/.config/weft/weft.conf", tmp_path / "system/weft/weft.conf"
    for rank, path in enumerate([file, user, system], 2):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("WEFT_TLS=tcp\n" + "".join(f"{name}={rank}\n" for name in names[:rank]))
    # The system's file is bound into place for this command alone, over the first folder that exists.
    place = make_variable("sysconfdir").replace("${prefix}", make_variable("prefix"))
    script = 'mount -t overlay overlay -o "lowerdir=$1:$2" "$2" && shift 2 && exec "$@"'
    base = next(folder for folder in type(file)(place).parents if folder.exists())
    layer = tmp_path / "layer"
    (layer / os.path.relpath(place, base)).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / "system").rename(layer / os.path.relpath(place, base))

    def read(**env):
        env = {"HOME": str(tmp_path / "home"), "XDG_CONFIG_HOME": "", names[0]: "1", "UCX_TLS": "sm"} | env
        return chosen(run(source / "test/isolate", "sh", "-c", script, "sh", layer, base, prefix / "bin/weft_info", "-jc", env=env))

    assert read(WEFT_CONFIG_FILE=str(file)) == {"WEFT_TLS": "sm", **dict(zip(names, "1234"))}
    assert read(XDG_CONFIG_HOME="/nonexistent") == {"WEFT_TLS": "sm", **dict(zip(names, "1444"))}
    assert read(WEFT_CONFIG_FILE="None") == {"WEFT_TLS": "sm", names[0]: "1"}


@every_unreadable
def test_an_unreadable_file_is_refused_with_its_line_and_the_cause(info, file, contents, cause):
    file.write_bytes(contents)
    assert f"{file}{cause}" in info("-c", status=1).stderr


@pytest.mark.parametrize("line, cause", [
    ("[weft]", 'expected WEFT_NAME=value, not "[weft]"'), ("setenv WEFT_TLS tcp", "expected WEFT_NAME=value"),
    ("set WEFT_TLS=tcp", "expected WEFT_NAME=value"), ("export WEFT_SHM_DIR=/tmp UCX_TLS=tcp", "expected one setting on a line"),
    ("WEFT_KEEP_LIMIT=lots", "WEFT_KEEP_LIMIT=lots is not valid"), ("WEFT_SHM_DIR=~/x", "only a shell expands ~"),
    ("WEFT_SHM_DIR=" + "x" * 4097, "the limit is 4096"), ("WEFT_TLS=tpc", 'did you mean "tcp"'),
], ids=lambda text: text[:20])
def test_a_bad_line_is_refused_with_its_place_and_the_cause(info, file, line, cause):
    file.write_text(f"\n{line}\n")
    refusal = info("-c", status=1).stderr
    assert f"{file}, line 2" in refusal and cause in refusal


def test_unknown_names_warn_with_their_places_but_do_not_flood(info, file):
    file.write_text("TLS=tcp\n" + "WEFT_TSL=tcp\n" * 50_000)
    warnings = info("-c").stderr.splitlines()
    assert warnings[1].endswith(f"{file}, line 2: WEFT_TSL is not a setting: did you mean WEFT_TLS?")
    assert "line 1: TLS is not a setting" in warnings[0] and len(warnings) == 16


@pytest.mark.parametrize("make, cause", [(lambda path: None, "No such file"), (os.mkdir, "regular file"), (os.mkfifo, "regular file")],
                         ids=["absent", "folder", "pipe"])
def test_a_named_file_must_be_a_file(info, file, make, cause):
    make(file)
    refusal = info("-c", status=1).stderr
    assert f"WEFT_CONFIG_FILE: {file}: " in refusal and cause in refusal


def test_the_users_file_follows_xdg_config_home_and_cannot_name_another(prefix, tmp_path):
    (tmp_path / "weft").mkdir()
    (tmp_path / "weft/weft.conf").write_text("WEFT_TLS=shm\nWEFT_CONFIG_FILE=/absent\n")
    settings = run(prefix / "bin/weft_info", "-f", env={"XDG_CONFIG_HOME": str(tmp_path)}).stdout
    assert f"# set by: {tmp_path}/weft/weft.conf, line 1 WEFT_TLS=shm" in " ".join(settings.replace("\n#     ", "").split())
    assert "WEFT_CONFIG_FILE=" in settings.splitlines()


def test_the_example_values_of_the_manual_are_valid(info, file, source):
    examples = dict(re.findall(r"^\| (Size|Time|Flag) \| (.*)", (source / "docs/settings.md").read_text(), re.MULTILINE))
    for kind, name in {"Size": "WEFT_KEEP_LIMIT", "Time": "WEFT_STALL_WARNING", "Flag": "WEFT_EMULATE"}.items():
        for value in re.findall("`(.*?)`", examples[kind]):
            file.write_text(f"WEFT_TLS=self\n{name}={value}")
            assert chosen(info("-jc"))[name] == value
