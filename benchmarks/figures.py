"""Measurements, and how they are shown."""

import statistics
from collections import defaultdict
from typing import NamedTuple


class Figure(NamedTuple):
    work: str
    subject: str
    value: float
    unit: str


def medians(figures):
    """For each kind of work and its unit, each subject's median, least and greatest."""
    values = defaultdict(lambda: defaultdict(list))
    for figure in figures:
        values[figure.work, figure.unit][figure.subject].append(figure.value)
    return {
        work: {subject: (statistics.median(all_), min(all_), max(all_)) for subject, all_ in subjects.items()}
        for work, subjects in values.items()
    }


def table(figures):
    """Markdown. Each ratio is to the first subject of the same work."""
    lines = ["| Work | Subject | Median | Range | Ratio |", "|---|---|---|---|---|"]
    for (work, unit), subjects in medians(figures).items():
        first = next(iter(subjects.values()))[0]
        for index, (subject, (median, least, most)) in enumerate(subjects.items()):
            ratio = number(median / first) if index and first else ""
            spread = f"{number(least)} to {number(most)}" if least != most else ""
            lines.append(f"| {'' if index else work} | {subject} | {number(median)} {unit} | {spread} | {ratio} |")
    return "\n".join(lines)


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def chart(figures, work, path):
    import matplotlib.pyplot as plt

    ((unit, subjects),) = [(unit, found) for (name, unit), found in medians(figures).items() if name == work]
    names = sorted(subjects, key=lambda name: -subjects[name][0])
    plt.rcParams["svg.fonttype"] = "none"
    _, axes = plt.subplots(figsize=(8, 0.4 * len(names) + 0.7), layout="constrained")
    colours = ["#2563eb" if name.startswith("cronkit") else "#94a3b8" for name in names]
    bars = axes.barh(names, [subjects[name][0] for name in names], color=colours)
    axes.bar_label(bars, [f"{number(subjects[name][0])} {unit}" for name in names], padding=4)
    axes.set_title(f"{work} (shorter is better)", loc="left")
    axes.margins(x=0.15)
    axes.xaxis.set_visible(False)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    plt.savefig(path, metadata={"Date": None, "Creator": None})
