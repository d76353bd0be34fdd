"""Reads what the tools print."""

import re


def assert_verified(output, transport, device=""):
    """That weft_perftest moved something over this transport, and that nothing was amiss."""
    assert re.search(rf"\b{transport}\b.*{device}", output)
    rows = re.findall(r"(?:native|emulated) +(\d+) ", output)
    assert rows and all(int(iterations) > 0 for iterations in rows)
    assert "weft[" not in output
