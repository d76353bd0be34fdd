#!/usr/bin/python3
"""Checks that includes point downward only. Usage, from the top of the tree: .ci/layers.py FOLDER..."""

import os
import re
import sys
from pathlib import Path

PUBLIC_HEADERS = Path("src/uct/api/weft")

# Each layer, and what it may include beside itself and the public headers. A * stands for any one folder, which is a
# layer of its own. The first match holds.
LAYERS: dict[str, list[str]] = {
    "src/uct/api/weft": [],
    "src/text": [],
    "src/ucs": ["src/text"],
    "src/uct/base": ["src/ucs"],
    "src/uct/api": ["src/ucs", "src/uct", "src/ucp"],
    "src/uct/verbs/*": ["src/ucs", "src/uct/base", "src/uct/verbs/common"],
    "src/uct/*": ["src/ucs", "src/uct/base"],
    "src/ucp": ["src/ucs", "src/uct/base"],
    "src/embed": [],
    "src/tools": ["src/text"],
    "examples": [],
}


def reach_of(file: Path) -> list[Path]:
    """The folders whose headers a file may include, its own layer first. Empty if it lies in no layer."""
    for pattern, below in LAYERS.items():
        for folder in file.parents:
            if len(folder.parts) == len(Path(pattern).parts) and folder.match(pattern):
                return [folder, *map(Path, below), PUBLIC_HEADERS]
    return []


def find_header(name: str, includer: Path) -> Path | None:
    """The project's file that an include names, or None for one of the system's."""
    places = (includer.parent, Path("src"), PUBLIC_HEADERS.parent, Path())
    return next((path for place in places if (path := Path(os.path.normpath(place / name))).is_file()), None)


def problems_in(file: Path) -> list[str]:
    reach = reach_of(file)
    if not reach:
        return [f"{file}: lies in no layer: add its folder to .ci/layers.py"]
    problems = []
    for number, line in enumerate(file.read_text().splitlines(), 1):
        include = re.match(r'\s*#\s*include\s*["<]([^">]+)', line)
        header = find_header(include[1], file) if include else None
        if header and not any(header.is_relative_to(folder) for folder in reach):
            problems.append(f"{file}:{number}: includes {header}, but may reach only {', '.join(map(str, reach))}")
    return problems


def main() -> int:
    files = [file for folder in sys.argv[1:] for file in sorted(Path(folder).rglob("*"))
             if file.suffix in (".c", ".cc", ".cpp", ".h", ".hpp")]
    problems = [problem for file in files for problem in problems_in(file)] if files else [str(__doc__)]
    print("\n".join(problems) or f"The includes of {len(files)} files point downward")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
