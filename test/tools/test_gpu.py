"""The tools with GPU memory, and without a driver or a GPU."""

import os
import json
import re
import shutil
from pathlib import Path

import pytest
from commands import run
from info_reports import devices_of, fields_of, findings_of
from perftest_rig import TESTS, finish, perftest, table  # noqa: F401

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("flags", ["-m cuda", "-m cuda-managed", "-m host,cuda", "-m cuda,host -x tcp -E sleep"])
def test_each_test_passes_verified(perftest, gpu, test, flags):
    result = perftest(f"--pair -t {test} -n 100 -w 5 --verify {flags}", env=gpu)
    assert table(result)[0]["iterations"] == "100"
    assert result.stderr == ""


@pytest.mark.parametrize("test", ["put_bw", "get_bw", "am_bw", "tag_bw"])
@pytest.mark.parametrize("flags", ["-m cuda", "-m host,cuda", "-m cuda -x tcp -T 3 -M multi"])
def test_a_verified_sweep_passes(perftest, gpu, test, flags):
    assert len(table(perftest(f"--pair -t {test} -s 1:1M -n 10 -w 1 --verify {flags}", env=gpu))) == 21


@pytest.mark.parametrize("flags, words, path", [
    ("-m cuda", "from cuda to cuda memory; .*cuda_ipc", "native"),
    ("-m cuda -x cuda_ipc", "over shm", "native"),
    ("-m cuda-managed", "from cuda-managed to cuda-managed memory", "emulated"),
    ("-m host,cuda -x tcp", "from host to cuda memory; .*staged", "emulated"),
])
def test_the_table_says_which_way_the_data_went(perftest, gpu, flags, words, path):
    result = perftest(f"--pair -t put_bw -s 1M -n 10 {flags}", env=gpu)
    assert re.search(words, result.stdout)
    assert table(result)[0]["path"] == path


@pytest.mark.parametrize("sides", ["--pair", "-l", "localhost"])
def test_without_a_driver_or_a_device_it_says_so_at_once(perftest, no_driver, false_gpu, sides):
    for variables, words in ((no_driver, "the CUDA driver was not found"),
                             (false_gpu | {"STAND_IN_DEVICES": "0"}, "the CUDA driver has no device"),
                             (false_gpu | {"STAND_IN_VERSION": "11080"}, "version 11.8, and Weft needs 12.0"),
                             (false_gpu | {"STAND_IN_FAIL": "cuInit:803"}, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH")):
        assert words in perftest(f"{sides} -t put_bw -m cuda", env=variables, status=1, timeout=5).stderr


def test_a_server_without_a_driver_tells_its_client(perftest, no_driver, gpu):
    server, port = perftest.serve(env=no_driver)
    assert "the CUDA driver was not found" in perftest(f"localhost -p {port} -t put_bw -m cuda", env=gpu, status=1).stderr
    finish(server, status=1)


def test_an_error_of_the_driver_ends_the_test_with_the_call_and_its_name(perftest, false_gpu):
    result = perftest("--pair -t get_bw -m cuda", env=false_gpu | {"STAND_IN_FAIL": "cuEventRecord:700"}, status=1)
    assert "cuEventRecord failed with CUDA_ERROR_ILLEGAL_ADDRESS" in result.stderr


def test_weft_info_lists_the_gpus(prefix, false_gpu):
    report = run(prefix / "bin/weft_info", "-d", env=false_gpu).stdout
    gpus = [fields_of(fields) for fields in re.findall(r"^GPU \d\n((?:  .*\n)*)", report, re.MULTILINE)]
    assert gpus == [{"name": "Stand-in GPU", "PCI address": f"0000:a{index}:00.0", "memory": "16384 MiB"} for index in (0, 1)]
    assert {"cuda_copy/memory", "cuda_ipc/memory"} <= devices_of(report).keys()
    assert json.loads(run(prefix / "bin/weft_info", "-dj", env=false_gpu).stdout)["gpus"] == {
        "unusable": None, "devices": [{"name": "Stand-in GPU", "pci_address": f"0000:a{index}:00.0", "memory": 16 << 30} for index in (0, 1)]}


def test_weft_info_says_why_there_is_none(prefix, no_driver, false_gpu):
    for variables, words in ((no_driver, "was not found"), (false_gpu | {"STAND_IN_DEVICES": "0"}, "has no device")):
        assert words in fields_of(run(prefix / "bin/weft_info", "-d", env=variables).stdout)["none"]


@pytest.mark.parametrize("variables, status, verdict, words", [
    ({}, 0, "ok", ""),
    ({"STAND_IN_DEVICES": "0"}, 0, "note", "has no device"),
    ({"STAND_IN_FAIL": "cuInit:803"}, 0, "warning", "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"),
    ({"STAND_IN_FAIL": "cuEventRecord:700"}, 1, "FAILED", "CUDA_ERROR_ILLEGAL_ADDRESS"),
])
def test_the_check_moves_gpu_memory(prefix, false_gpu, variables, status, verdict, words):
    findings = findings_of(run(prefix / "bin/weft_info", "--check", env=false_gpu | variables, status=status).stdout)
    for subject in ("cuda_copy/memory", "cuda_ipc/memory"):
        assert findings[subject].verdict == verdict
        assert words in findings[subject].text
    assert findings["shm/memory"].verdict == "ok"


@pytest.mark.once
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_nvidias_assembler_takes_the_kernel(source, tmp_path, architecture):
    folders = [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin"), os.environ["PATH"]]
    (kernel,) = re.findall(r'R"\((.*)\)"', (source / "src/uct/cuda/atomic_kernel.h").read_text(), re.DOTALL)
    (tmp_path / "kernel.ptx").write_text(kernel)
    result = run(shutil.which("ptxas", path=":".join(map(str, folders))) or "ptxas", "--verbose", "--warning-as-error",
                 f"--gpu-name={architecture}", "kernel.ptx", cwd=tmp_path)
    assert f"entry function 'weft_atomic' for '{architecture}'" in result.stderr


@pytest.mark.once
def test_the_pack_is_small_and_runs_elsewhere_on_its_own_libraries(build, no_driver, tmp_path):
    run("make", "--silent", "-C", build, "gpu-pack")
    pack = Path(shutil.move(build / "weft-gpu-pack", tmp_path / "another place"))
    assert sum(file.stat().st_size for file in pack.rglob("*")) < 60e6
    assert "the CUDA driver was not found" in run(pack / "run", env=no_driver, status=1).stderr

    loaded = run(pack / "run", "--stand-in", "weft_perftest", "-l", "-t", "put_bw", "-m", "cuda", "-n", "1",
                 env={"LD_DEBUG": "libs", "WEFT_TLS": "sm,cuda"}).stderr.rpartition("transferring control: bin/")
    libraries = re.findall(r"calling init: (.*\.so.*)", loaded[0].rpartition("transferring control")[2] + loaded[2])
    assert len(libraries) > 5 and all(library.startswith(str(pack)) for library in libraries)

    output = run(pack / "run", "--stand-in", env={"GTEST_FILTER": "CudaIpc.*", "ROUNDS": "1"}).stdout
    assert re.search(r"PASSED  \] [1-9]\d tests", output)
    assert len(re.findall(r"against .* \d+\.\d\dx", output)) == 6
