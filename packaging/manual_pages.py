#!/usr/bin/python3
"""Makes the manual pages: the tools' from docs/, the settings' from their declarations, and the API's from the headers.

Usage: manual_pages.py SOURCE_DIR WEFT_INFO OUTPUT_DIR. It prints the path of each page, from OUTPUT_DIR.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

TOOLS = {
    "weft_info": ("info.md", "tell what Weft finds on this machine, and how it is set"),
    "weft_perftest": ("perftest.md", "measure the latency, bandwidth and message rate of Weft"),
    "weft_run": ("run.md", "run an MPI program over Weft"),
}
HEADERS = {"tag.h": "Tagged messages", "gpu.h": "GPU memory"}  # each is one page; weft.h has one for each section


@dataclass
class Page:
    name: str
    section: int
    summary: str
    markdown: str
    aliases: list[str] = field(default_factory=list)


def escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>#|^~$])", r"\\\1", text)


def entry(term: str, meaning: str) -> str:
    return f"{term}\n: {meaning}\n\n"


def table_as_list(table: re.Match[str]) -> str:
    """A terminal is too narrow for tables of sentences."""
    heading, _, *rows = ([cell.strip() for cell in line.strip()[1:-1].split("|")] for line in table[0].splitlines())

    def labelled(title: str, cell: str) -> str:
        return cell if len(heading) == 2 or title == "Meaning" else f"{title}: {cell.removesuffix('.')}."

    return "".join(entry(row[0], " ".join(labelled(title, cell) for title, cell in zip(heading[1:], row[1:]) if cell)) for row in rows)


def from_doc(path: Path) -> str:
    text = path.read_text().partition("\n")[2]
    text = re.sub(r"\[([^\]]+)\]\((?:([\w-]+\.md)|[^)#]*)(?:#[^)]*)?\)", lambda link: link[1] + (f" ({link[2]})" if link[2] else ""), text)
    text = re.sub(r"(?:^\|.*\n)+", table_as_list, text, flags=re.MULTILINE)
    text = re.sub(r"^## (.*)", lambda title: f"# {title[1].upper()}", text, flags=re.MULTILINE)
    return "# DESCRIPTION\n" + re.sub(r"^###", "##", text, flags=re.MULTILINE)


def settings_page(source: Path, settings: dict[str, Any]) -> Page:
    entries = (entry(f"**{escaped(name)}**={escaped(setting['default'])}", escaped(f"{setting['help']} It takes {setting['syntax']}."))
               for name, setting in settings.items())
    text = from_doc(source / "docs/settings.md") + "\n# EVERY SETTING, WITH ITS DEFAULT\n\n" + "".join(entries)
    return Page("weft.conf", 5, "the settings of Weft, in files and in the environment", text)


def prose_of(comment: str) -> str:
    """Lines that are laid out in columns stay as they are."""
    lines = re.sub(r"^ ?(/\*|\*/|\*) ?|\s*\*/$", "", comment, flags=re.MULTILINE).strip()
    return "".join(f"```\n{part}\n```\n\n" if "  " in part else f"{escaped(part)}\n\n" for part in lines.split("\n\n"))


def from_declarations(text: str) -> str:
    """Each comment at the margin becomes text, below the code that it describes."""
    markdown = ""
    for block in re.split(r"\n\n+|(?<=;)\n(?=/\*)", text.strip()):
        comment, code = re.findall(r"\A(/\*.*?\*/\n?)?(.*)", block, re.DOTALL)[0]
        code = re.sub(r"\n {9,}", "\n        ", code.replace("WEFT_API ", "")) if "WEFT_API" in code else code
        markdown += (f"```\n{code}\n```\n\n" if code else "") + prose_of(comment.strip()) * bool(comment)
    return markdown


def api_page(name: str, title: str, introduction: str, declarations: str) -> Page:
    text = "# SYNOPSIS\n\n```\n#include <weft/weft.h>\n```\n\nLink with `-lweft`.\n\n# DESCRIPTION\n\n"
    functions = re.findall(r"^WEFT_API [^(]*\b(weft_\w+)\(", declarations, re.MULTILINE)
    return Page(name, 3, f"Weft: {title}", text + prose_of(introduction) + from_declarations(declarations), functions)


def parts_of(header: Path) -> tuple[str, str]:
    """The comment at its top, and its declarations."""
    text = header.read_text()
    return text[: text.index("*/") + 2], re.findall(r"NOLINTBEGIN[^\n]*\n(.*)/\* NOLINTEND", text, re.DOTALL)[0]


def api_pages(headers: Path) -> Iterator[Page]:
    rules, declarations = parts_of(headers / "weft.h")
    handles, *sections = re.split(r"^/\* ---- (.*?) ----+(.*?)\*/", declarations, flags=re.DOTALL | re.MULTILINE)
    pages = [api_page("weft_" + re.sub(r"\W+", "_", title.lower()), title, introduction, body)
             for title, introduction, body in zip(sections[::3], sections[1::3], sections[2::3])]
    pages += [api_page(f"weft_{Path(name).stem}", title, *parts_of(headers / name)) for name, title in HEADERS.items()]
    index = "".join(entry(f"**{escaped(page.name)}**(3)", escaped(", ".join(page.aliases) or page.summary)) for page in pages)
    overview = f"# DESCRIPTION\n\n{prose_of(rules)}# HANDLES\n\n{from_declarations(handles[handles.index('/* '):])}# PAGES\n\n{index}"
    yield Page("weft", 7, "active messages, put, get and atomics between processes", overview)
    yield from pages


def render(page: Page, version: str) -> str:
    names = escaped(", ".join([page.name, *page.aliases]))
    others = [f"**{escaped(name)}**({section})" for name, section in (*((tool, 1) for tool in TOOLS), ("weft.conf", 5), ("weft", 7))
              if name != page.name]
    markdown = f"# NAME\n\n{names} - {page.summary}\n\n{page.markdown}\n# SEE ALSO\n\n{', '.join(others)}\n"
    heading = {"title": page.name.upper(), "section": page.section, "source": f"Weft {version}", "volume": "Weft Manual"}
    command = ["lowdown", "-sTman", "--out-no-smarty", "--parse-no-metadata", "--parse-no-super", "--parse-no-autolink",
               *(f"-M{name}={value}" for name, value in heading.items())]
    return subprocess.run(command, input=markdown, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def main(source: Path, weft_info: Path, output: Path) -> None:
    # The settings of whoever builds must not get in the way.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("WEFT_", "UCX_"))}
    environment |= {"WEFT_CONFIG_FILE": "none", "WEFT_TLS": "self"}
    info = json.loads(subprocess.run([weft_info.absolute(), "-jvc"], stdout=subprocess.PIPE, check=True, env=environment).stdout)
    pages = [Page(tool, 1, summary, from_doc(source / "docs" / doc)) for tool, (doc, summary) in TOOLS.items()]
    for page in [*pages, settings_page(source, info["settings"]), *api_pages(source / "src/uct/api/weft")]:
        folder = f"man{page.section}"
        (output / folder).mkdir(parents=True, exist_ok=True)
        link = f".so {folder}/{page.name}.{page.section}\n"
        for name, text in {page.name: render(page, info["version"]), **dict.fromkeys(page.aliases, link)}.items():
            (output / folder / f"{name}.{page.section}").write_text(text, encoding="utf-8")
            print(f"{folder}/{name}.{page.section}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
