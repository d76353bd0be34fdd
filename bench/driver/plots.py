"""Draws sweeps: a file for each stack, with a column for each of its sweeps."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from model import BenchError
from report import format_size
from rounds import Series, Summary
from sweeps import MOST_BEHIND, SweepResult

# They stay apart for colour-blind readers too.
OURS = "#0072b2"
PEERS = ("#d55e00", "#009e73", "#cc79a7")
LIMIT = "#777777"


def load_pyplot() -> Any:
    try:
        matplotlib = import_module("matplotlib")
    except ImportError:
        raise BenchError("--plots needs matplotlib: contrib/install-deps test installs it") from None
    matplotlib.use("svg")
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "weft", "font.size": 9})
    return import_module("matplotlib.pyplot")


def draw_curve(axes: Any, summaries: dict[int, Summary], colour: str, label: str = "", style: str = "-") -> None:
    """The medians, in a band between the quartiles."""
    sizes, values = list(summaries), summaries.values()
    axes.plot(sizes, [value.median for value in values], style, color=colour, label=label, linewidth=1.2)
    axes.fill_between(sizes, [value.low for value in values], [value.high for value in values], color=colour,
                      alpha=0.15, linewidth=0)


def draw_series(axes: Any, curve: Iterable[tuple[int, Series]], colour: str, style: str = "-") -> None:
    by_size = dict(curve)
    label = next(iter(by_size.values())).run.label
    draw_curve(axes, {size: Summary.of(series.samples) for size, series in by_size.items()}, colour, label, style)


def draw_sweep(figures: Any, ratios: Any, result: SweepResult) -> None:
    points, unit = result.points, result.sweep.unit
    draw_series(figures, result.limit.items(), LIMIT, "--")
    for index, colour in enumerate(PEERS[: len(result.sweep.baselines)]):
        draw_series(figures, ((size, point.baselines[index]) for size, point in points.items()), colour)
    draw_series(figures, ((size, point.subject) for size, point in points.items()), OURS)
    figures.set(title=result.sweep.name, ylabel=unit.name, yscale="log")
    figures.legend(frameon=False)

    draw_curve(ratios, {size: point.ratio for size, point in points.items() if point.ratio}, OURS)
    ratios.axhspan(1 - MOST_BEHIND, 1 + MOST_BEHIND, color=LIMIT, alpha=0.3, linewidth=0)
    ratios.set(xlabel="bytes", ylabel=f"to the best peer\n({'more' if unit.more_is_better else 'less'} is better)")
    ratios.set_ylim(bottom=0)
    ratios.set_xscale("log", base=2)
    ticks = [1 << power for power in range(0, max(points).bit_length(), 4)]
    ratios.set_xticks(ticks, [format_size(tick) for tick in ticks])


def write_plots(results: list[SweepResult], folder: Path) -> None:
    pyplot = load_pyplot()
    for stack in {result.sweep.stack for result in results if not result.failed}:
        drawn = [result for result in results if result.sweep.stack == stack and not result.failed]
        figure, axes = pyplot.subplots(2, len(drawn), figsize=(4 * len(drawn), 4.6), sharex="col", squeeze=False,
                                       height_ratios=[2, 1], layout="constrained")
        for column, result in enumerate(drawn):
            draw_sweep(axes[0][column], axes[1][column], result)
        figure.savefig(folder / f"{stack}.svg", metadata={"Date": None, "Creator": None})
        pyplot.close(figure)
