"""Timing both sides of a comparison in turns, and printing the table."""

import argparse
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


def seconds(function):
    os.sync()  # so that no side pays for another's unwritten pages
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def in_turns(sides, rounds, tidy=lambda: None, cold=()):
    """Median seconds of each side, after one untimed call unless `cold`. Sides take the round."""
    times = {name: [] for name in sides}
    for number in range(rounds + 1):
        for name, side in sides.items():
            if number or name not in cold:
                tidy()
                times[name].append(seconds(lambda side=side, number=number: side(number)))
    return {name: statistics.median(values[-rounds:]) for name, values in times.items()}


def require(condition, message):
    if not condition:
        sys.exit(f"The comparison is not valid: {message}.")


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    require(not done.returncode, done.stderr)
    return done.stdout


def peak_mib_of(process):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[1]) >> 10


def peak_mib(*arguments):
    """Of a stormlens command."""
    script = (
        "import sys; from stormlens import cli; from bench.timing import peak_mib_of\n"
        "assert not cli.run(sys.argv[1:]); print(peak_mib_of('self'))"
    )
    return int(python("-c", script, *arguments))


def machine():
    about = Path("/proc/cpuinfo")
    lines = about.read_text().splitlines() if about.exists() else []
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    name = models[0] if models else platform.machine()
    return f"{name}, {os.cpu_count()} cores, Python {platform.python_version()}"


def run_parts(suite, parts, about, gigabytes, *headings, rounds=3):
    """The command line of a suite whose parts are methods that yield rows."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--work", help=f"where to put about {gigabytes} GB for the run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.work) as folder:
        prepared = suite(Path(folder), arguments.rounds)
        print(machine(), *headings, sep="\n")
        for part in arguments.parts or parts:
            for row in getattr(prepared, part)():
                print(row, flush=True)


class Row(NamedTuple):
    work: str
    ours: float
    peer: float | None
    unit: str
    must: float | None = None
    aim: str = ""

    @property
    def is_met(self):
        return not self.must or self.ours >= self.must * self.peer

    def __str__(self):
        def number(value):
            digits = 0 if value >= 1000 or isinstance(value, int) else 1 if value >= 1 else 3
            return f"{value:>11,.{digits}f}"

        line = f"{self.work:<52}{number(self.ours)}"
        if not self.peer:
            return f"{line}{'':12}{self.unit}"
        targets = [self.must and f"{self.must:g}x", self.aim and f"aim {self.aim}"]
        target = ", ".join(filter(None, targets)) + " NOT MET" * (not self.is_met)
        return f"{line}{number(self.peer)} {self.unit:<10}{self.ours / self.peer:>8,.2f}x  {target}"


class Limit(NamedTuple):
    what: str
    value: float
    unit: str
    least: float = -float("inf")
    most: float = float("inf")

    def __str__(self):
        target = f"at least {self.least:g}" if self.least > 0 else f"at most {self.most:g}"
        missed = " NOT MET" * (not self.least <= self.value <= self.most)
        return f"{self.what:<60}{self.value:>9,.2f} {self.unit:<4} {target}{missed}"


HEADING = f"{'work':<52}{'stormlens':>11}{'peer':>11} {'':<10}{'ratio':>9}  target"
