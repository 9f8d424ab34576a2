"""Draws each case's speed-up over its fastest peer."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from recurra.bench.results import Results, Row, mean_speedup, speedups

FORMATS = sorted(FigureCanvasBase.get_supported_filetypes())
FASTER, SLOWER, INK = "#2a78b5", "#d1603d", "#444444"


def write_chart(results: Results, path: Path) -> None:
    groups = results.groups()
    heights = [len(rows) + 0.5 for rows in groups.values()]
    longest_bar = max([1.0, *speedups(results.rows)])
    with rc_context({"text.parse_math": False, "font.size": 9}):
        size = (8, 0.8 + 0.55 * len(groups) + 0.21 * sum(heights))
        figure = Figure(figsize=size, dpi=150, layout="constrained")
        panels = figure.subplots(len(groups), squeeze=False, height_ratios=heights)[:, 0]
        for axes, (title, rows) in zip(panels, groups.items(), strict=True):
            _draw_group(axes, results, title, rows)
            axes.set_xlim(0, longest_bar * 1.5)
        panels[-1].set_xlabel("The fastest peer's time over Recurra's (dashed: equal speed)")
        figure.suptitle(results.describe_machine(), fontsize=9, color=INK, x=0.99, ha="right")
        figure.savefig(path)


def _draw_group(axes: Axes, results: Results, title: str, rows: Sequence[Row]) -> None:
    ratios = [row.speedup() or 0.0 for row in rows]
    colors = [FASTER if ratio >= 1 else SLOWER for ratio in ratios]
    axes.barh(range(len(rows)), ratios, height=0.7, color=colors)
    for position, (row, ratio) in enumerate(zip(rows, ratios, strict=True)):
        label = "no peer" if row.ours.seconds else "failed"
        if ratio:
            label = f"{ratio:.2f}x {row.fastest_peer}, {results.share_of_peak(row):.0%} of peak"
        axes.text(max(ratio, 1), position, f"  {label}", va="center", color=INK, fontsize=8)
    axes.axvline(1, color=INK, linestyle="--", linewidth=0.8)
    axes.set_yticks(range(len(rows)), [row.case.name for row in rows])
    axes.set_ylim(len(rows) - 0.25, -0.75)
    axes.tick_params(axis="y", length=0)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.spines[["top", "right"]].set_visible(False)
    mean = mean_speedup(rows)
    axes.set_title(
        title.capitalize() + (f": {mean:.2f}x (geometric mean)" if mean else ""), loc="left"
    )
