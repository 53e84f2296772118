"""Draw the README's chart from the first table of benchmarks.md: `python docs/figures/speed.py`."""

import re
from pathlib import Path

from matplotlib.figure import Figure

FOLDER = Path(__file__).resolve().parent
ROW = re.compile(r"^\| (.+?) \| ([\d.]+) s \| (.+?) \| ([\d.]+) s \| ([\d.]+)x ", re.M)

if __name__ == "__main__":
    headline = (FOLDER.parent / "benchmarks.md").read_text("utf-8").split("\n## ")[1]
    jobs, ours, peers, theirs, ratios = zip(*ROW.findall(headline), strict=True)
    figure = Figure((8, 0.55 * len(jobs) + 0.8), layout="constrained")
    axes, places = figure.subplots(), range(len(jobs))
    for shift, times, names, color in (
        (-0.19, ours, [f"tildefit, {x}x as fast" for x in ratios], "#1f6fb2"),
        (0.19, theirs, peers, "#b8bec6"),
    ):
        bars = axes.barh([x + shift for x in places], list(map(float, times)), 0.36, color=color)
        axes.bar_label(bars, names, padding=4, fontsize=9)
    axes.set_yticks(places, [job.replace("`", "").replace(": ", "\n") for job in jobs], fontsize=9)
    axes.set(xlabel="Seconds on two cores, beside the fastest peer")
    axes.margins(x=0.25)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(FOLDER / "speed.png", dpi=100, metadata={"Software": None})
