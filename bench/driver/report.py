"""Writes results as a table and as JSON."""

import math
import os
import platform
import re
import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from model import Row
from rounds import Result, Series, Summary
from sweeps import SweepResult

COLUMNS = "{:<34}{:<5}{:>15}  {:<15}{:>15}  {:<24}{:>14}  {:<10}{}"
HEADING = COLUMNS.format("row", "unit", "median ±spread", "of", "median ±spread", "of", "ratio", "target", "")


def describe_machine(cpus: tuple[int, int]) -> dict[str, str]:
    """With the settings that the programs inherit, since they change the figures."""
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    settings = [f"{name}={value}" for name, value in os.environ.items() if re.match("WEFT_|UCX_|OMPI_MCA_", name)]
    return {
        "processor": model[1] if model else platform.machine(),
        "cpus": f"{cpus[0]},{cpus[1]} of {os.cpu_count()}",
        "kernel": platform.release(),
        "settings": " ".join(sorted(settings)) or "default",
    }


def format_value(value: float) -> str:
    """Three significant digits."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


def format_spread(summary: Summary) -> str:
    """Half the distance between the quartiles."""
    return f"±{(summary.high - summary.low) / 2 / summary.median:.0%}"


def format_summary(summary: Summary, suffix: str = "") -> str:
    return f"{format_value(summary.median)}{suffix} {format_spread(summary):>4}"


def format_series(series: Series | None) -> tuple[str, str]:
    if series is None:
        return "", ""
    return "-" if series.error else format_summary(Summary.of(series.samples)), series.run.label


def format_target(row: Row) -> str:
    if row.target is None:
        return ""
    return f"{'>=' if row.unit.more_is_better else '<='} {row.target.bound:g}{'x' if row.target.is_ratio else ''}"


def format_result(result: Result, verbose: bool) -> str:
    row, ratio = result.row, result.ratio
    figures = (*format_series(result.subject), *format_series(result.best_baseline))
    judgement = (format_summary(ratio, "x") if ratio else "", format_target(row), result.verdict or "")
    lines = [COLUMNS.format(row.name, row.unit.name, *figures, *judgement).rstrip()]
    for series in result.series:
        if verbose and series.samples:
            lines.append(f"    {series.run.label}: {' '.join(f'{sample:.4g}' for sample in series.samples)}")
        if series.error:
            lines.append(textwrap.indent(f"{series.run.label}: {series.error}", "    "))
    return "\n".join(lines)


def format_size(size: int) -> str:
    for suffix, unit in (("M", 1 << 20), ("k", 1 << 10)):
        if size >= unit and size % unit <= 1:
            return f"{size // unit}{suffix}{'+1' * (size % unit)}"
    return str(size)


def format_sweep(result: SweepResult, verbose: bool) -> str:
    """Its worst size, or every size."""
    name = result.sweep.name
    if result.error:
        return f"{name}: failed\n{textwrap.indent(result.error, '    ')}"
    lines = [format_result(result.points[size], False) for size in (result.points if verbose else [result.worst])]
    if result.behind:
        lines.append(f"    behind at {len(result.behind)} of {len(result.points)} sizes: {' '.join(map(format_size, result.behind))}")
    return "\n".join(lines)


def format_totals(results: Sequence[Result | SweepResult]) -> str:
    count = [result.verdict for result in results].count
    return f"{count('met')} targets met, {count('missed')} missed, {count('failed')} rows failed"


def series_as_json(series: Series) -> dict[str, object]:
    summary = asdict(Summary.of(series.samples)) if series.samples else None
    return {"label": series.run.label, "samples": series.samples, "summary": summary, "error": series.error}


def sweep_as_json(result: SweepResult) -> dict[str, object]:
    points = [{"size": size, **as_json(point), "limit": series_as_json(result.limit[size])}
              for size, point in result.points.items()]
    return {"name": result.sweep.name, "points": points, "error": result.error, "verdict": result.verdict}


def as_json(result: Result) -> dict[str, object]:
    row, best, ratio = result.row, result.best_baseline, result.ratio
    return {
        "name": row.name,
        "unit": row.unit.name,
        "more_is_better": row.unit.more_is_better,
        "subject": series_as_json(result.subject),
        "baselines": [series_as_json(series) for series in result.baselines],
        "best_baseline": best.run.label if best else None,
        "ratio": asdict(ratio) if ratio else None,
        "target": asdict(row.target) if row.target else None,
        "verdict": result.verdict,
    }
