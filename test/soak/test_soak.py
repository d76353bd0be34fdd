"""A few seconds of the soak. CONTRIBUTING.md says how to run an hour."""

import re

from commands import run


def test_no_flushed_byte_is_lost_and_nothing_grows_while_peers_are_killed(build):
    output = run(build / "test/soak/soak", "4", timeout=110).stdout
    rounds, kills = re.search(r"(\d+) rounds with .* found whole\. (\d+) kills", output).groups()
    assert int(rounds) > 0
    assert int(kills) >= 4
