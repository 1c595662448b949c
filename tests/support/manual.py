"""The manual's examples, and the files that they take for granted."""

import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np

from tests.support.noaa_files import random_counts, write_abi, write_radar
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FIRST_SCAN = datetime(2024, 5, 25, 18, tzinfo=UTC)
STAND_INS = f"""
for tool in make pip source trap; do eval "$tool() {{ :; }}"; done
dask() {{ echo started > cluster.json; }}
python() {{ if [ "$1" = -c ]; then '{sys.executable}' "$@"; fi; }}
stormlens() {{ printf '%s\\0' "$@"; echo; }}
"""


def blocks_of(page):
    """Language and text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)


def calls_in(script):
    """Runs a script, but for what installs or starts programs, and lists its calls of stormlens."""
    shell = subprocess.run(["bash", "-ec", STAND_INS + script], stdout=subprocess.PIPE, check=True)
    return [line.split("\0")[:-1] for line in shell.stdout.decode().splitlines()]


def write_scenes(folder):
    """Small synthetic scans and their radar on four days. Returns the files."""
    flags, files = np.where(np.arange(400) % 20 < 8, 6, 0), []
    for day in range(4):
        time = FIRST_SCAN + timedelta(days=day)
        for channel in (2, 13):
            counts = random_counts(channel, (24, 32), day)
            files.append(write_abi(folder / "abi", channel, counts, time))
        files.append(write_radar(folder / "mrms", flags, time))
    return files
