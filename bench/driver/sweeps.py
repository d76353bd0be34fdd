"""Measures a sweep in alternating rounds, and finds the sizes at which Weft is behind."""

from collections.abc import Callable
from dataclasses import dataclass

from model import BenchError, Row, Run, Sweep, ratio
from rounds import Result, Series

MOST_BEHIND = 0.05


@dataclass
class SweepResult:
    sweep: Sweep
    points: dict[int, Result]  # Each size is judged as a row, against the peer that is best there.
    limit: dict[int, Series]
    error: str | None = None

    @property
    def failed(self) -> bool:
        return self.error is not None

    @property
    def behind(self) -> list[int]:
        return [size for size, point in self.points.items() if point.verdict == "missed"]

    @property
    def verdict(self) -> str:
        return "failed" if self.failed else "missed" if self.behind else "met"

    @property
    def worst(self) -> int:
        def merit(size: int) -> float:
            point = self.points[size]
            assert point.ratio is not None
            return point.merit(point.ratio.median)

        return min(self.points, key=merit)


def measure_sweep(sweep: Sweep, rounds: int, measure: Callable[[Run], dict[int, float]]) -> SweepResult:
    """Each round takes the runs in the opposite order to the one before."""
    curves: dict[Run, dict[int, Series]] = {run: {} for run in sweep.runs}
    for index in range(rounds):
        for run in sweep.runs[:: -1 if index % 2 else 1]:
            try:
                for size, figure in measure(run).items():
                    curves[run].setdefault(size, Series(run)).samples.append(figure / sweep.unit.size)
            except BenchError as error:
                return SweepResult(sweep, {}, {}, f"{run.label}: {error}")

    target = ratio(1 - MOST_BEHIND if sweep.unit.more_is_better else 1 + MOST_BEHIND)
    points = {}
    for size, ours in curves[sweep.subject].items():
        row = Row(f"{sweep.name} {size}", sweep.unit, sweep.subject, sweep.baselines, target)
        points[size] = Result(row, ours, [curves[run][size] for run in sweep.baselines])
    return SweepResult(sweep, points, curves[sweep.limit])
