"""Inject faults into real replicas, and check that nothing overlaps, repeats or goes missing."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from tests.chaos.backends import BACKENDS
from tests.chaos.campaign import Campaign, Result, Settings
from tests.chaos.faults import KINDS
from tests.chaos.soak import soak

MOST_SHOWN = 20
FAULTS_PER_SENTINEL_FAULT = 5


def at_least(least, kind=int):
    def number(text):
        if not (value := kind(text)) >= least:
            raise argparse.ArgumentTypeError(f"give {least} or more")
        return value

    return number


def parse(arguments):
    parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
    add = parser.add_argument
    add("--store", choices=BACKENDS, default="redis", help="redis spends a fifth of the faults behind Sentinel")
    add("--faults", type=at_least(1), default=150, help="how many to inject (%(default)s)")
    add("--seed", type=int, default=random.randrange(10**6), help="fixes the faults, though not their timing")
    add("--replicas", type=at_least(3), default=Settings.replicas, help="(%(default)s)")
    add("--rate", type=at_least(0.1, float), default=Settings.rate, help="the most faults a second (%(default)s)")
    add("--seconds", type=at_least(1, float), default=Settings.seconds, help="fail if they take longer (%(default)s)")
    add("--only", choices=KINDS, action="append", default=[], metavar="KIND", help=f"of {', '.join(KINDS)}")
    add(
        "--sabotage",
        choices=["guard", "own-processes", "version-check"],
        help="switch this off, and stop at the first violation",
    )
    add("--soak", type=at_least(1000), metavar="RUNS", help="instead, see whether resources are level after so many")
    options = parser.parse_args(arguments)
    if unfit := [name for name in options.only if options.store not in KINDS[name].stores]:
        parser.error(f"--only {unfit[0]} needs --store {' or '.join(KINDS[unfit[0]].stores)}")
    if options.soak and options.store == "sentinel":
        parser.error("--soak measures one server: use --store redis")
    return options


def legs(settings):
    """Restarts need a lone Redis and failovers need Sentinel, so each gets a fleet."""
    share = settings.faults // FAULTS_PER_SENTINEL_FAULT
    if settings.store != "redis" or settings.only or settings.sabotage or not share:
        return [settings]
    shares = {"redis": settings.faults - share, "sentinel": share}
    return [
        replace(settings, store=store, faults=faults, seconds=settings.seconds * faults / settings.faults)
        for store, faults in shares.items()
    ]


def chaos(settings, folder):
    print(f"{settings.faults:,} faults on {settings.store}, {settings.replicas} replicas, seed {settings.seed}")
    total = Result()
    for leg in legs(settings):
        result = Campaign(leg, folder / leg.store).run()
        total.faults.update(result.faults)
        total.figures.update(result.figures)
        total.violations += result.violations
    kinds = {f"  {name}": total.faults[name] for name in KINDS if total.faults[name]}
    rows = {"faults": total.faults.total(), **kinds, **total.figures, "violations": len(total.violations)}
    for name, number in rows.items():
        print(f"{name:<36}{number:>8,}")
    for violation in total.violations[:MOST_SHOWN]:
        print(violation)
    (folder / "violations.txt").write_text("".join(f"{violation}\n" for violation in total.violations))
    return not total.violations


def main(arguments=None):
    options = vars(parse(arguments))
    runs, began, passed = options.pop("soak"), time.monotonic(), False
    folder = Path(tempfile.mkdtemp(prefix="cronkit-chaos-"))
    try:
        passed = soak(options["store"], runs, folder) if runs else chaos(Settings(**options), folder)
    finally:
        verdict = "Passed" if passed else "FAILED"
        print(f"{verdict} in {time.monotonic() - began:.0f} s." + ("" if passed else f" The evidence is in {folder}"))
    if passed:
        shutil.rmtree(folder)
    return int(not passed)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that no frozen process or server is left behind.
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(main())
