"""Measures a row in alternating rounds, and draws the conclusion."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

from model import BenchError, Row, Run

TRIAL_ROUNDS = 3  # Every baseline gets at least these.


@dataclass(frozen=True)
class Summary:
    median: float
    low: float  # The quartiles.
    high: float

    @staticmethod
    def of(samples: list[float]) -> "Summary":
        low, median, high = statistics.quantiles(samples, method="inclusive") if len(samples) > 1 else samples * 3
        return Summary(median, low, high)


@dataclass
class Series:
    """A run's figures in the row's unit, one for each round until it failed or was dropped."""

    run: Run
    samples: list[float] = field(default_factory=list)
    error: str | None = None
    dropped: bool = False

    @property
    def running(self) -> bool:
        return self.error is None and not self.dropped


@dataclass
class Result:
    row: Row
    subject: Series
    baselines: list[Series]

    @property
    def series(self) -> list[Series]:
        return [self.subject, *self.baselines]

    @property
    def failed(self) -> bool:
        return any(series.error is not None for series in self.series)

    def merit(self, value: float) -> float:
        """Higher is better, whatever the unit."""
        return value if self.row.unit.more_is_better else -value

    @property
    def best_baseline(self) -> Series | None:
        running = [series for series in self.baselines if series.running]
        if not running:
            return None
        return max(running, key=lambda series: self.merit(statistics.median(series.samples)))

    @property
    def ratio(self) -> Summary | None:
        """Taken round by round, so that the machine's drift cancels."""
        best = self.best_baseline
        if self.failed or best is None:
            return None
        return Summary.of([ours / theirs for ours, theirs in zip(self.subject.samples, best.samples)])

    @property
    def verdict(self) -> str | None:
        """A baseline that failed might have been the best, so it fails the row too."""
        if self.failed:
            return "failed"
        if self.row.target is None:
            return None
        reached = self.ratio if self.row.target.is_ratio else Summary.of(self.subject.samples)
        assert reached is not None, f"{self.row.name} bounds a ratio, and has no baseline"
        return "met" if self.merit(reached.median) >= self.merit(self.row.target.bound) else "missed"

    def drop_hopeless_baselines(self) -> None:
        """Those that lost to the best one in every round so far, and by more than a tenth."""
        best = self.best_baseline
        for series in self.baselines:
            if best is not None and series.running:
                gaps = [self.merit(top - own) / top for top, own in zip(best.samples, series.samples)]
                series.dropped = min(gaps) > 0.1


def measure_row(row: Row, rounds: int, measure: Callable[[Run], float]) -> Result:
    """Each round takes the runs in the opposite order to the one before."""
    result = Result(row, Series(row.subject), [Series(run) for run in row.baselines])
    for index in range(rounds):
        if index >= TRIAL_ROUNDS:
            result.drop_hopeless_baselines()
        for series in result.series[:: -1 if index % 2 else 1]:
            if not series.running:
                continue
            try:
                series.samples.append(measure(series.run) / row.unit.size)
            except BenchError as error:
                series.error = str(error)
    return result
