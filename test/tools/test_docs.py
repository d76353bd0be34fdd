"""The docs show only commands that work, code that compiles, and names and pages that exist. So do the manual pages."""

import json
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
    return lambda script, **more: run("bash", "-ec", script, cwd=tmp_path, env=env | more).stdout


@pytest.mark.parametrize("page", [page for page in PAGES if local_commands(page)], ids=lambda page: page.name)
def test_the_commands_of_a_page_work(page, shell):
    assert shell("\n".join(local_commands(page))) != ""


def command(page, start):
    """The one line of a page's shell blocks that starts so."""
    (line,) = [line for block in blocks(TOP / "docs" / page, "sh") for line in block.splitlines() if line.startswith(start)]
    return line


def test_the_command_for_ofi_works_over_a_software_provider(shell):
    assert "over ofi" in shell(command("ofi.md", "weft_perftest"), FI_PROVIDER="tcp")


@pytest.mark.cuda
@pytest.mark.long
def test_the_command_for_gpu_memory_works(shell, prefix, gpu):
    folders = ":".join([*gpu.values(), f"{prefix}/lib"])
    assert str(64 << 20) in shell(command("gpu.md", "weft_perftest"), LD_LIBRARY_PATH=folders)


def test_the_commands_that_show_the_provider_work(shell, prefix):
    assert "prov_name: weft" in shell(blocks(TOP / "docs/provider.md", "sh")[0].replace("/opt/weft", str(prefix)))


@pytest.mark.long
def test_the_command_for_two_ranks_works(shell):
    assert "iterations" in shell(f"'{TOP}/test/isolate' " + command("perftest.md", "mpirun"), OMPI_MCA_oob_tcp_if_include="lo",
                                 OMPI_MCA_rmaps_base_oversubscribe="1")


def test_the_commands_for_several_hosts_work(shell, tmp_path):
    job, session = blocks(TOP / "docs/transports.md", "sh")[-1].split("\n\n")
    start, typed = session.split("\n", 1)
    (tmp_path / "app").symlink_to(shutil.which("hostname"))
    (tmp_path / "typed").write_text("set -e\n" + typed)
    assert sorted(shell(f"'{TOP}'/{job}").split()) == ["host1", "host1", "host2", "host2"]
    assert "over tcp on eth1" in shell(f"<typed '{TOP}'/{start}")


# What the fragments of the pages take as given.
GIVEN = {
    "c": """#include <poll.h>
        #include <stdio.h>
        #include <weft/weft.h>
        extern weft_context_t* context; extern weft_worker_t* worker; extern weft_endpoint_t* endpoint;
        extern weft_iov_t buffer, data; extern weft_receive_t receive; extern weft_completion_t completion;
        extern char address[]; extern size_t length; extern int greeted, finished; extern struct pollfd worker_fd;
        void on_greeting(void*, const weft_message_t*); int is_set(void*);""",
    "cpp": """#include <weft/weft.hpp>
        extern weft::Worker worker; extern weft::Endpoint endpoint; extern unsigned id; extern char data[]; extern size_t length;""",
}


@pytest.mark.parametrize("language, compiler, flags", [("c", "CC", "-xc -std=c99"), ("cpp", "CXX", "-xc++ -std=c++20")])
def test_the_fragments_of_code_compile(prefix, make_variable, tmp_path, language, compiler, flags):
    functions = [f'void {page.stem}_{index}(void) {{\n{block}}}' for page in PAGES if page.name != "tutorial.md"
                 for index, block in enumerate(blocks(page, language))]
    assert functions
    (tmp_path / "code").write_text("\n".join([GIVEN[language], *functions]))
    run(*make_variable(compiler).split(), *flags.split(), "-fsyntax-only", "-Wall", "-Werror", f"-I{prefix}/include", tmp_path / "code")


def test_the_defaults_that_the_pages_quote_are_the_librarys(prefix):
    def amount(text):
        number, unit = re.fullmatch(r"([\d.]+) ?(\w*)", text.replace(",", "")).groups()
        return float(number) * {"": 1, "s": 1, "ms": 1e-3, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}[unit]

    settings = json.loads(run(prefix / "bin/weft_info", "-jc").stdout)["settings"]
    quoted = [(page.name, *found) for page in PAGES
              for found in re.findall(r"`(WEFT_\w+)`(?:\s\(| \| )(\d[\d.,]*(?: \w+)?)(?:\)| \|)", page.read_text())]
    assert len(quoted) >= 14
    assert [(page, name, value) for page, name, value in quoted if amount(value) != amount(settings[name]["default"])] == []


def figures_of(row):
    """Weft's figure in a row of performance.md, and its ratio."""
    (cells,) = re.findall(rf"^\| `{row}` \| [^|]* \| ([\d.]+) ?(\S*) \| [^|]* \| ([\d.]+)×", (TOP / "docs/performance.md").read_text(), re.MULTILINE)
    return float(cells[0]), cells[1], float(cells[2])


def test_the_readmes_figures_are_those_of_the_benchmarks():
    def is_rounded(shown, exact):
        return abs(float(shown) - exact) <= 0.5001 * 10 ** -len(shown.partition(".")[2])

    rows = ["shm/latency-8", "shm/rate-8", "tag/bandwidth-64k", "shm/private-64k", "tcp/rate-8", "mpi/latency-8", "mpi/bandwidth-1m",
            "app/lammps-8", "mpich/latency-8", "mpich/bandwidth-1m"]
    table = re.findall(r"^\| [^|]* \| ([\d.]+) (?:steps)?(\S+) \| ([\d.]+)×", (TOP / "README.md").read_text(), re.MULTILINE)
    for row, (shown, shown_unit, shown_ratio) in zip(rows, table, strict=True):
        figure, unit, ratio = figures_of(row)
        if (shown_unit, unit) == ("µs", "ns"):
            figure, unit = figure / 1000, "µs"
        assert shown_unit == unit and is_rounded(shown, figure) and is_rounded(shown_ratio, ratio), row


def test_what_is_said_of_32_threads_is_what_the_benchmarks_gave():
    assert "from half the rate of one to 1.3 times it" in (TOP / "docs/threads.md").read_text()
    ratios = [figures_of(f"threads/32-{row}")[2] for row in ("messages", "messages-everywhere", "puts")]
    assert (round(min(ratios), 1), round(max(ratios), 1)) == (0.5, 1.3)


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
