import argparse
import sys

from benchmarks import figures, footprint, scheduling

SUITES = {
    suite.__name__: suite
    for suite in (
        scheduling.burst,
        scheduling.lateness,
        scheduling.replicas,
        scheduling.tasks,
        scheduling.distance,
        scheduling.scale,
        footprint.startup,
        footprint.idle,
    )
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="cronkit beside its peers. Needs Linux.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; by default, all")
    parser.add_argument("--repeat", type=int, default=3, help="runs to take the median of (3)")
    parser.add_argument("--only", default="", metavar="TEXT", help="leave out subjects whose name lacks this")
    parser.add_argument("--chart", metavar="FILE.svg", help="draw the burst")
    options = parser.parse_args()
    for name in set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {name!r}: choose from {', '.join(SUITES)}")

    def chosen(*subjects):
        return [subject for subject in subjects if options.only in subject.label]

    measured = []
    for name in options.suites or SUITES:
        for _ in range(options.repeat):  # Subjects take turns, so a slow spell of the machine falls on them all.
            for figure in SUITES[name](chosen):
                print(f"{figure.work}: {figure.subject}: {figure.value:.4g} {figure.unit}", file=sys.stderr)
                measured.append(figure)
    print(figures.table(measured))
    if options.chart:
        figures.chart(measured, scheduling.BURST, options.chart)


main()
