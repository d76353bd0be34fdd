"""Prints what scripts may rely on, a line each: the tools' flags, columns and JSON members. Usage: tools.py BIN_DIR"""

import json
import re
import subprocess
import sys

SWEEP = "-l -t put_bw -s 8:16 -n 3 -w 0 -f"
# What the host has, or its kernel tells, differs.
VARYING = re.compile(r"\.(system\.|gpus\.devices\.)")


def output(command):
    tool, *flags = command.split()
    return subprocess.run([f"{sys.argv[1]}/{tool}", *flags], env={"WEFT_CONFIG_FILE": "none", "WEFT_TLS": "shm"},
                          stdout=subprocess.PIPE, text=True, check=True).stdout


def members(value, path):
    if isinstance(value, dict):
        for name, inner in value.items():
            yield f"{path}.{name}"
            yield from members(inner, f"{path}.{'NAME' if name.startswith('WEFT_') else name}")
    elif isinstance(value, list):
        for inner in value:
            yield from members(inner, path)


def offered():
    for tool in "weft_info", "weft_perftest", "weft_run":
        for flags in re.findall(r"^  (-\w|--[\w-]+)(?:, (--[\w-]+))?", output(f"{tool} --help"), re.MULTILINE):
            yield from (f"{tool} {flag}" for flag in flags if flag)
    for form, flags in {"table": "", "table of threads": "-T 2", "csv": "-v"}.items():
        heading = next(line for line in output(f"weft_perftest {SWEEP} {flags}").splitlines() if "iterations" in line)
        for place, column in enumerate(re.findall(r"[^ ,]+", heading)):
            yield f"weft_perftest {form}, column {place:02}: {column}"
    for command in "weft_info -jvbsdc --check", f"weft_perftest {SWEEP} --json -":
        yield from (path for path in members(json.loads(output(command)), f"{command.split()[0]} json") if not VARYING.search(path))


if __name__ == "__main__":
    print(*sorted(set(offered())), sep="\n")
