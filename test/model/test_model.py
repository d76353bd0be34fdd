"""Checks the lock-free protocols under weak memory ordering, with spin. README.md maps the models to the code."""

import functools
import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.once

HERE = Path(__file__).resolve().parent
MODELS = ("ring", "doorbell", "biased_lock")

# How the verifier reports a broken protocol. Its other errors, a full memory among them, say nothing of one.
VIOLATION = re.compile(r"^pan:1: (invalid end state|assertion violated +\(?(race_free|holders|\(header|seen))", re.M)


def switches_of(model):
    """The number of each switch, by name. Spin numbers an mtype from its end."""
    names = re.findall(r"\w+", re.search(r"^mtype = \{(.*?)\}", (HERE / f"{model}.pml").read_text(), re.M | re.S)[1])
    return {name: len(names) - index for index, name in enumerate(names)}


SWITCHES = [(model, switch) for model in MODELS for switch in switches_of(model)]


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    """Searches every state of a model, with one switch weakened or none, and gives the verifier's report."""

    @functools.cache
    def build_verifier(model):
        folder = tmp_path_factory.mktemp(model)
        for file in HERE.glob("*.pml"):
            shutil.copy(file, folder)
        subprocess.run(["spin", "-a", f"{model}.pml"], cwd=folder, check=True)
        subprocess.run(["gcc", "-O1", "-w", "-DSAFETY", "-DMEMLIM=1500", "-o", "pan", "pan.c"], cwd=folder, check=True)
        return folder

    def run(model, switch=None):
        environment = {"WEAKENED": str(switches_of(model)[switch] if switch else 0)}
        return subprocess.run(["./pan", "-n", "-w22"], cwd=build_verifier(model), env=environment, check=True,
                              stdout=subprocess.PIPE, text=True).stdout

    return run


@pytest.mark.parametrize("model", MODELS)
def test_protocol_holds(search, model):
    report = search(model)
    assert "errors: 0" in report, report
    assert not re.search("Search not completed|max search depth too small", report), report


@pytest.mark.parametrize("model, switch", SWITCHES)
def test_protocol_breaks_without(search, model, switch):
    report = search(model, switch)
    assert VIOLATION.search(report), report


def test_code_still_has_the_ordering_behind_each_switch(source):
    """Few runs of the code would show a weakened ordering, and on x86 most would compile to the same instructions."""
    rows = re.findall(r"^\| (`.*?`) \| `(\S+)` \| `(.*?)` \|", (HERE / "README.md").read_text(), re.M)
    assert {name for names, _, _ in rows for name in re.findall(r"\w+", names)} == {switch for _, switch in SWITCHES}
    for names, file, code in rows:
        present = "".join(code.split()) in "".join((source / "src" / file).read_text().split())
        assert present, f"{file} no longer has {code}: check {names} against the model"
