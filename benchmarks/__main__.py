import argparse
import sys

from benchmarks import figures, footprint, processes, scheduling, wide

SUITES = {
    suite.__name__: suite
    for suite in (
        scheduling.burst,
        scheduling.watching,
        scheduling.lateness,
        scheduling.replicas,
        scheduling.tasks,
        scheduling.failures,
        scheduling.distance,
        scheduling.scale,
        processes.together,
        processes.isolated,
        footprint.startup,
        footprint.idle,
    )
}
NAMES = [*SUITES, "wide"]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="cronkit beside its peers. Needs Linux.")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(NAMES)}; by default, all")
    parser.add_argument("--repeat", type=int, default=3, help="runs to take the median of (3)")
    parser.add_argument("--only", default="", metavar="TEXT", help="leave out subjects whose name lacks this")
    parser.add_argument("--chart", metavar="FILE.svg", help="draw the burst")
    wide.add_options(parser)
    options = parser.parse_args()
    for name in set(options.suites) - set(NAMES):
        parser.error(f"there is no suite {name!r}: choose from {', '.join(NAMES)}")

    def chosen(*subjects):
        return [subject for subject in subjects if options.only in subject.label]

    measured = []
    names = options.suites or NAMES
    for name in filter(SUITES.__contains__, names):
        for _ in range(options.repeat):  # Subjects take turns, so a slow spell of the machine falls on them all.
            for figure in SUITES[name](chosen):
                print(f"{figure.work}: {figure.subject}: {figure.value:.4g} {figure.unit}", file=sys.stderr)
                measured.append(figure)
    if measured:
        print(figures.table(measured), end="\n\n")
    if "wide" in names:
        print(wide.report(options))
    if options.chart:
        figures.chart(measured, scheduling.BURST, options.chart)


main()
