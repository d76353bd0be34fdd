"""What test/run and the Python tests both need to find."""

import os
import re
from pathlib import Path


def make_variables(build: Path) -> dict[str, str]:
    """What configure chose."""
    return dict(re.findall(r"^(\w+) = ?(.*)$", (build / "Makefile").read_text(), re.MULTILINE))


def peers() -> Path:
    """Where bench/install-peers has put conda-forge's MPIs."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("PEERS_DIR") or cache / "weft/peers")
