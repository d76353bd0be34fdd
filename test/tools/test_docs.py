"""The docs show only commands that work, code that compiles, and names and pages that exist. So do the manual pages."""

import os
import re
import shutil
from pathlib import Path

import pytest
from commands import run

pytestmark = pytest.mark.once

TOP = Path(__file__).resolve().parents[2]
PAGES = sorted([*TOP.glob("*.md"), *TOP.glob("docs/*.md")])
TOOLS = {"weft_info": "info.md", "weft_perftest": "perftest.md", "weft_run": "run.md"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def local_commands(page):
    """Those that need no second host, no special device and no MPI."""
    is_local = re.compile(r"(\w+=\S+ )*(weft_info|weft_perftest .*(--pair|-l)|printf|cc .*\b(hello|one_sided|hash_table)\.c|\./(hello|one_sided|hash_table))\b")
    return [line for block in blocks(page, "sh") for line in block.splitlines() if is_local.match(line) and not re.search("cuda|ofi|mlx5|rc\\b", line)]


@pytest.fixture
def shell(prefix, tmp_path):
    shutil.copytree(TOP / "examples", tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    tmp_path.chmod(0o700)
    env = {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{prefix}/lib",
           "CPATH": f"{prefix}/include", "LIBRARY_PATH": f"{prefix}/lib"}
    return lambda script: run("bash", "-ec", script, cwd=tmp_path, env=env).stdout


@pytest.mark.parametrize("page", [page for page in PAGES if local_commands(page)], ids=lambda page: page.name)
def test_the_commands_of_a_page_work(page, shell):
    assert shell("\n".join(local_commands(page))) != ""


def test_the_tutorials_code_is_that_of_the_examples():
    def squeezed(text):
        return "".join(text.split())

    examples = squeezed("".join(path.read_text() for path in TOP.glob("examples/*.c")))
    excerpts = [part for block in blocks(TOP / "docs/tutorial.md", "c") for part in block.split("…")]
    assert excerpts and [part for part in excerpts if squeezed(part) not in examples] == []


@pytest.mark.parametrize("version, status", [("1.0", 0), ("99", 1)])
def test_the_cmake_project_builds_against_a_tree_that_has_moved(prefix, tmp_path, version, status):
    moved = tmp_path / "moved"
    for folder in "include", "lib/cmake":
        shutil.copytree(prefix / folder, moved / folder)
    shutil.copy(prefix / "lib/libweft.so.1", moved / "lib")
    shutil.copy(TOP / "examples/echo.cc", tmp_path)
    (project,) = blocks(TOP / "docs/install.md", "cmake")
    (tmp_path / "CMakeLists.txt").write_text("cmake_minimum_required(VERSION 3.13)\nproject(user CXX)\n" + project.replace("1.0", version))
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={moved}", cwd=tmp_path, status=status)
    if status == 0:
        assert f"{moved}/include" in run("cmake", "--build", "build", "--verbose", cwd=tmp_path).stdout
        assert run(tmp_path / "build/echo", env={"LD_LIBRARY_PATH": ""}).stdout == "WARP\nAND\nWEFT\n"


def test_every_link_leads_somewhere():
    def anchors(page):
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)}

    links = [(page.name, page.parent / path if path else page, anchor)
             for page in PAGES for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())]
    assert len(links) > 50
    assert [link for link in links if not link[1].exists() or (link[2] and link[2] not in anchors(link[1]))] == []


def test_every_name_in_the_docs_exists(prefix):
    sources = [*(prefix / "include/weft").iterdir(), *TOP.glob("src/ucs/sys/status.h")]
    known = set(re.findall(r"\w+", "".join(path.read_text() for path in sources) + run(prefix / "bin/weft_info", "-c").stdout))
    known |= {*TOOLS, "weft_cuda", "WEFT_TSL"}  # a module, and a misspelling on purpose
    used = {name for page in PAGES for name in re.findall(r"(?<![\w/.-])(?:WEFT|weft)_\w+\b(?!\.\w)", page.read_text())}
    assert {name for name in used - known if not (TOP / f"bench/{name}.cc").exists()} == set()


def flags_in_help(prefix, tool):
    lines = re.findall(r"^  (-\w|--\w+)(?:, (--\w+))?", run(prefix / "bin" / tool, "--help").stdout, re.MULTILINE)
    return {flag for line in lines for flag in line if flag}


def rendered(prefix, name):
    (page,) = (prefix / "share/man").glob(f"man?/{name}.?")
    result = run("groff", "-man", "-k", "-t", "-Tutf8", "-P-cbou", "-rLL=300n", "-rHY=0", page, cwd=prefix / "share/man")
    assert result.stderr == ""
    return result.stdout


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tools_manual_page_has_each_of_its_flags(prefix, tool):
    flags = flags_in_help(prefix, tool)
    assert flags and flags - set(re.findall(r"--?\w+", rendered(prefix, tool))) == set()


def test_each_setting_and_each_function_has_its_place_in_the_manual(prefix):
    settings = rendered(prefix, "weft.conf")
    assert [line for line in run(prefix / "bin/weft_info", "-c").stdout.splitlines() if line not in settings] == []
    headers = "".join(header.read_text() for header in (prefix / "include/weft").glob("*.h"))
    index = rendered(prefix, "weft")
    for function in re.findall(r"^WEFT_API [^(]*\b(weft_\w+)\(", headers, re.MULTILINE):
        assert f" {function}(" in rendered(prefix, function) and function in index


def complete(prefix, line):
    words = line.split(" ")
    script = 'source "$1"; shift; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); "_${1##*/}" "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
    return set(run("bash", "-c", script, "bash", prefix / "share/bash-completion/completions" / words[0], prefix / "bin" / words[0], *words[1:]).stdout.split())


@pytest.mark.parametrize("tool", TOOLS)
def test_bash_completes_every_flag(prefix, tool):
    assert complete(prefix, f"{tool} -") == flags_in_help(prefix, tool)


@pytest.mark.parametrize("line, choices", [("weft_perftest -t put", {"put_lat", "put_bw"}), ("weft_perftest -x s", {"self", "shm"}),
                                           ("weft_perftest -d mem", {"memory"}), ("weft_perftest -n ", set()),
                                           ("weft_run --mpi ompi4", {"ompi4", "ompi4-ofi"}), ("weft_run mpirun --h", set())])
def test_bash_completes_values(prefix, line, choices):
    assert complete(prefix, line) == choices
