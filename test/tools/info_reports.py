"""Reads the reports of weft_info."""

import re
from typing import NamedTuple


class Finding(NamedTuple):
    verdict: str
    text: str  # with the mend


def unwrapped(report):
    return re.sub(r"\n {3,}", " ", report)


def fields_of(report):
    """The indented "name: value" lines."""
    return dict(re.findall(r"^  (\S[^:]*): +(.*)$", unwrapped(report), re.MULTILINE))


def devices_of(report):
    """The fields of each entry of -d, by "transport/device", or by the transport alone where it has no device."""
    entries = re.findall(r"^Transport (\w+)(?:, device (\S+))?\n((?:  .*\n)*)", report, re.MULTILINE)
    return {"/".join(filter(None, names)): fields_of(fields) for *names, fields in entries}


def findings_of(report):
    """The gravest finding of --check on each subject."""
    lines = re.findall(r"^  (ok|note|warning|FAILED) +(.*?): (.*)$", unwrapped(report), re.MULTILINE)
    lines.sort(key=lambda line: ("ok", "note", "warning", "FAILED").index(line[0]))
    return {subject: Finding(verdict, text) for verdict, subject, text in lines}
