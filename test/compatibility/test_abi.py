"""The build offers all that each release has recorded here."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from commands import run

pytestmark = pytest.mark.once

HERE = Path(__file__).parent
MAY_GROW = r"weft_(\w+_(params|attr|counters)|counters|message|tag_info)"
RELEASES = sorted(path.parent for path in HERE.glob("*/libweft.abi"))
every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


@pytest.fixture(scope="module")
def today(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("abi")
    run(HERE / "record", build, folder)
    assert "weft_context_params" in (folder / "libweft.abi").read_text(), "the build has no types: it needs -g"
    return folder


def compare(earlier, later, folder, **checks):
    """Leaves out what has been added at the end of a struct that may grow. abidiff's own rule for that hides more."""
    sizes = {struct.get("name"): struct.get("size-in-bits") for struct in ElementTree.parse(earlier).iter("class-decl")}
    tree = ElementTree.parse(later)
    for struct in tree.iter("class-decl"):
        size = sizes.get(struct.get("name"))
        if size and re.fullmatch(MAY_GROW, struct.get("name")) and int(struct.get("size-in-bits", 0)) > int(size):
            struct.set("size-in-bits", size)
            struct[:] = [member for member in struct if int(member.get("layout-offset-in-bits", 0)) < int(size)]
    tree.write(folder / "trimmed.abi")
    return run("abidiff", "--no-added-syms", earlier, folder / "trimmed.abi", **checks).stdout


@every_release
def test_no_function_or_struct_has_changed(release, today, tmp_path):
    assert "[C]" not in compare(release / "libweft.abi", today / "libweft.abi", tmp_path)


@every_release
@pytest.mark.parametrize("file, sample", [("constants", "WEFT_MORE 1"), ("tools", "weft_perftest csv, column 00: iterations")], ids=["constants", "tools"])
def test_no_constant_flag_column_or_json_member_has_changed(release, today, file, sample):
    promised = set((release / file).read_text().splitlines())
    assert sample in promised
    assert promised - set((today / file).read_text().splitlines()) == set()


def test_a_field_that_has_moved_is_noticed(today, tmp_path):
    recorded = (today / "libweft.abi").read_text()
    moved = re.sub(r"(layout-offset-in-bits=')\d+('>\s*<var-decl name='thread_mode')", r"\g<1>32\2", recorded)
    (tmp_path / "moved.abi").write_text(moved)
    assert "thread_mode" in compare(tmp_path / "moved.abi", today / "libweft.abi", tmp_path, status=4)


@pytest.mark.parametrize("name, status", [("weft_worker_params", 0), ("weft_iov", 4)])
def test_only_a_struct_that_may_grow_does(today, tmp_path, name, status):
    tree = ElementTree.parse(today / "libweft.abi")
    for struct in tree.iterfind(f".//class-decl[@name='{name}']"):
        struct.set("size-in-bits", struct[-1].get("layout-offset-in-bits"))
        del struct[-1]
    tree.write(tmp_path / "earlier.abi")
    assert (name in compare(tmp_path / "earlier.abi", today / "libweft.abi", tmp_path, status=status)) == (status != 0)
