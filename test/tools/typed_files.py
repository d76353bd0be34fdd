"""The ways in which people save a file of lines, for the tests of settings and batch files."""

import pytest

SAVED_AS = {
    "clean": lambda text: text.encode(),
    "byte_order_mark": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf16_big_endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "no_final_newline": lambda text: text.rstrip("\n").encode(),
    "blank_lines": lambda text: ("\n \t\n" + text.replace("\n", "  \n\n\t")).encode(),
    "comments": lambda text: b"# caf\xe9, it's $5\n" + text.replace("\n", ' # a "note\n').encode(),
    "no_break_spaces": lambda text: text.replace("\n", "\u00a0\n\u00a0").encode(),
}

however_saved = pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)

# What follows a first line that is only a comment, and what the refusal says after the file's name.
UNREADABLE = {
    "open_quote": (b'a="b', ", line 2: a quote is not closed"),
    "variable": (b"\r\na=$HOME", ", line 3: nothing is expanded"),
    "backtick": (b"a=`hostname`", ", line 2: nothing is expanded"),
    "semicolon": (b"a=b ; note", ", line 2: a ; or \\ must stand in quotes"),
    "curly_quotes": ("a=\u201cb\u201d".encode(), ", line 2: it has curly quotes"),
    "utf16_without_mark": ("a=b".encode("utf-16-le"), ", line 2: it has a zero byte: save the file as UTF-8"),
    "latin1": (b"a=caf\xe9", ", line 2: it is not UTF-8"),
    "escape": (b"a=\x1b[2J", ", line 2: it has a control character"),
    "too_long": (b"#" * (1 << 20), ": it is longer than the limit of 1 MiB"),
}

every_unreadable = pytest.mark.parametrize("contents, cause", [(b"#\n" + body, cause) for body, cause in UNREADABLE.values()],
                                           ids=UNREADABLE)
