"""Every interface on every store, at a small and a large size."""

import asyncio
import logging
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, redirect_stdout
from functools import partial
from multiprocessing import get_context

import pytest

from benchmarks import backlog, interfaces
from benchmarks.figures import number
from benchmarks.sites import FEW_JOBS, FEW_PENDING, STORES, Site, fill, milliseconds
from cronkit.stores import HISTORY

_MOST_TRIES = 7
_ENOUGH_MS = 300


def add_options(parser):
    parser.add_argument("--pending", type=int, default=1_000_000, metavar="N", help="wide: tasks in a large store")
    parser.add_argument("--jobs", type=int, default=10_000, metavar="N", help="wide: jobs in a large store")
    parser.add_argument("--burst", type=int, default=10_000, metavar="N", help="wide: tasks that a runner completes")


def _best(sites, prepare):
    """The sites take turns, so that a slow spell of the machine falls on both."""
    tries = []
    while len(tries) < 2 or (len(tries) < _MOST_TRIES and sum(map(sum, tries)) < _ENOUGH_MS):
        tries.append([milliseconds(prepare(site)) for site in sites])
    return [min(times) for times in zip(*tries, strict=True)]


def _timed(heading, sites, entries):
    for name, prepare in entries:
        yield heading, name, "ms", _best(sites, prepare)


def _backlog(small, large, options):
    heading = f"With none, and with {options.pending:,} tasks pending"
    both = [list(backlog.runner(site, options.burst)) for site in (small, large)]
    for (name, few, unit), (_, many, _) in zip(*both, strict=True):
        yield heading, name, unit, [few, many]
    fill(small.url, FEW_PENDING)
    heading = f"With {FEW_PENDING:,}, and with {options.pending:,} tasks pending"
    yield from _timed(heading, (small, large), backlog.CALLS.items())


def _interfaces(small, large, options):
    sites = small, large
    heading = f"With {FEW_JOBS} jobs and {FEW_PENDING:,} tasks, and with {options.jobs:,} and {options.pending:,}"
    large.declare(options.jobs)
    with ExitStack() as stack:
        loop, folder = stack.enter_context(asyncio.Runner()), stack.enter_context(tempfile.TemporaryDirectory())
        yield from _timed(heading, sites, [("app.running, for one triggered run", interfaces.embedded)])
        yield from _timed(heading, sites, interfaces.calls(loop, running=True))
        yield from _timed(heading, sites, interfaces.commands(folder, running=True))
        small.age(runs=1)
        large.age(runs=HISTORY)
        yield from _timed(heading, sites, interfaces.calls(loop, running=False))
        yield from _timed(heading, sites, interfaces.commands(folder, running=False))
        addresses = {site: stack.enter_context(interfaces.dashboard(site)) for site in sites}
        yield from _timed(heading, sites, interfaces.pages(addresses))


def _measure(store, server, urls, options):
    """Each figure's heading, name, unit and values."""
    small, large = map(Site, urls)
    blocking = "The longest that one command held the server"
    if store == "Redis":
        backlog.longest_command(server)
    yield from _backlog(small, large, options)
    if store == "Redis":
        yield blocking, "adding, running and pruning tasks", "ms", [backlog.longest_command(server)]
        for step in backlog.largest_input(large):
            yield blocking, step, "ms", [backlog.longest_command(server)]
    yield from _interfaces(small, large, options)
    if store == "Redis":
        yield blocking, "every call, command and page", "ms", [backlog.longest_command(server)]


def _cell(values):
    ratio = f" ({values[1] / values[0]:,.1f}x)" if len(values) == 2 else ""
    return " → ".join(map(number, values)) + ratio


def report(options):
    """Markdown. Each large store is built once, so this takes no notice of `--repeat`."""
    logging.getLogger("cronkit").setLevel(logging.ERROR)  # Every run would warn that Redis keeps no file.
    tables, stores, notes = defaultdict(lambda: defaultdict(dict)), {}, []
    with redirect_stdout(sys.stderr), ExitStack() as stack:  # What a job prints stays out of the tables.
        for store in (store for store in STORES if options.only in store):
            try:
                stores[store] = stack.enter_context(STORES[store]())
            except pytest.skip.Exception as missing:
                notes.append(f"{store} is left out: {missing}.")
        with ProcessPoolExecutor(len(STORES), get_context("fork")) as pool:
            list(pool.map(partial(fill, count=options.pending), [large for _, (_, large) in stores.values()]))
        for store, (server, urls) in stores.items():
            for heading, name, unit, values in _measure(store, server, urls, options):
                tables[heading][f"{name} ({unit})"][store] = cell = _cell(values)
                print(f"{store}: {name}: {cell} {unit}", file=sys.stderr)
    return "\n\n".join([*(_table(heading, rows) for heading, rows in tables.items()), *notes])


def _table(heading, rows):
    stores = [store for store in STORES if any(store in cells for cells in rows.values())]
    lines = [[heading, *stores], ["---"] * (len(stores) + 1)]
    lines += [[name, *(cells[store] for store in stores)] for name, cells in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
