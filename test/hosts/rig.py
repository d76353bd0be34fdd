"""Runs shell scripts within a rig of several hosts. Every address in these tests belongs to a rig's own namespaces."""

import shlex
from pathlib import Path

from commands import run

HOSTS = Path(__file__).resolve().parents[2] / "contrib/hosts"


def rig(options=""):
    """The words that run a command on host1 of a new rig."""
    return [HOSTS, "start", *shlex.split(options)]


def in_rig(script, options="", **checks):
    """Runs a script that stops at its first failing command. `checks` are those of commands.run."""
    return run(*rig(options), "bash", "-euc", script, timeout=60, **checks)
