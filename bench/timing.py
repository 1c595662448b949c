"""Timing both sides of a comparison in turns, and printing the table."""

import os
import platform
import statistics
import time
from pathlib import Path


def seconds(function):
    os.sync()  # so that no side pays for another's unwritten pages
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def in_turns(sides, rounds):
    """Median seconds of each side, after one untimed call. Sides take the round's number."""
    times = {name: [] for name in sides}
    for number in range(rounds + 1):
        for name, side in sides.items():
            times[name].append(seconds(lambda side=side, number=number: side(number)))
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def machine():
    about = Path("/proc/cpuinfo")
    lines = about.read_text().splitlines() if about.exists() else []
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    name = models[0] if models else platform.machine()
    return f"{name}, {os.cpu_count()} cores, Python {platform.python_version()}"


def print_row(work, ours, peer, unit, target=""):
    """`ours` and `peer` are rates."""
    rates = f"{ours:>10,.2f} {peer:>10,.3f}" if peer < 1 else f"{ours:>10,.1f} {peer:>10,.1f}"
    print(f"{work:<52}{rates} {unit:<10}{ours / peer:>9,.1f}x  {target}", flush=True)


def print_heading():
    print(machine())
    print(f"{'work':<52}{'stormlens':>10} {'peer':>10} {'':<10}{'ratio':>10}  target")
