"""Puts results into the tables of docs/performance.md."""

import re
from pathlib import Path

from model import BenchError, Row, Unit
from report import format_size, format_spread, format_value
from rounds import Result, Series, Summary
from sweeps import SweepResult


def with_unit(number: str, unit: Unit) -> str:
    return f"{number}{'' if unit.name in ('', '%', '/s') else ' '}{unit.name.replace('us', 'µs')}"


def figure_cell(series: Series | None, unit: Unit) -> str:
    return with_unit(format_value(Summary.of(series.samples).median), unit) if series else ""


def ratio_cell(result: Result) -> str:
    if result.ratio is None:
        return ""
    spread = f" {format_spread(result.ratio)}" if len(result.subject.samples) > 1 else ""
    return f"{format_value(result.ratio.median)}×{spread}"


def target_cell(row: Row, verdict: str | None) -> str:
    if row.target is None:
        return ""
    bound = f"{row.target.bound:g}×" if row.target.is_ratio else with_unit(f"{row.target.bound:g}", row.unit)
    return f"at {'least' if row.unit.more_is_better else 'most'} {bound}{': **missed**' * (verdict == 'missed')}"


def cells_of(result: Result | SweepResult) -> list[str]:
    if isinstance(result, SweepResult):
        worst = f"{ratio_cell(result.points[result.worst])} at {format_size(result.worst)}"
        middle = Summary.of([point.ratio.median for point in result.points.values() if point.ratio]).median
        return [f"{format_value(middle)}×", worst, f"{len(result.behind)} of {len(result.points)}"]
    figures = [figure_cell(series, result.row.unit) for series in (result.subject, result.best_baseline)]
    return [*figures, ratio_cell(result), target_cell(result.row, result.verdict)]


def line_of(name: str) -> re.Pattern[str]:
    return re.compile(rf"^(\| `{re.escape(name)}` \|[^|]*\|)(.*)$", re.MULTILINE)


def check_manual(manual: Path, names: list[str]) -> None:
    with manual.open("r+") as file:
        text = file.read()
    if missing := [name for name in names if not line_of(name).search(text)]:
        raise BenchError(f"{manual} has no line of a table for {', '.join(missing)}")


def update_manual(manual: Path, name: str, result: Result | SweepResult) -> None:
    """A line keeps its name, its description and its number of cells. That of a failed row stays as it is."""

    def renew(line: re.Match[str]) -> str:
        return line[1] + "".join(f" {cell} |" if cell else " |" for cell in cells_of(result)[: line[2].count("|")])

    if not result.failed:
        manual.write_text(line_of(name).sub(renew, manual.read_text()))
