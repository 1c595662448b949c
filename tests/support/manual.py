"""The manual's examples, and the files that they take for granted."""

import re
import shlex
from datetime import UTC, datetime, timedelta

import numpy as np

from tests.support.noaa_files import random_counts, write_abi, write_radar
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FIRST_SCAN = datetime(2024, 5, 25, 18, tzinfo=UTC)


def blocks_of(page):
    """Language and text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)


def commands_in(script):
    """The arguments of each call of stormlens. Other lines install it or start Dask."""
    lines = (shlex.split(line, comments=True) for line in script.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["stormlens"]]


def write_scenes(folder):
    """Small synthetic scans and their radar on four days. Returns the files."""
    flags, files = np.where(np.arange(400) % 20 < 8, 6, 0), []
    for day in range(4):
        time = FIRST_SCAN + timedelta(days=day)
        for channel in (2, 13):
            counts = random_counts(channel, (48, 96), day)
            files.append(write_abi(folder / "abi", channel, counts, time))
        files.append(write_radar(folder / "mrms", flags, time))
    return files
