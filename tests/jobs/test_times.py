"""A time means the same in a flag, a keyword and a job file, and on every machine."""

import time
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
import xarray

import stormlens
from stormlens.settings import Select, parse
from tests.support.noaa_files import write_radar, write_scan
from tests.support.stores import loaded

DAY, MINUTE = datetime(2019, 7, 8, tzinfo=UTC), datetime(2019, 7, 8, 9, 47, tzinfo=UTC)
DAYS = ["2019-07-08", "2019/07/08", "2019.7.8", " 2019-7-8 ", "20190708", 20190708, "2019-W28-1"]
DAYS += ["8 Jul 2019", "08-JUL-2019", "July 8, 2019", "2019-07-08 UTC", date(2019, 7, 8)]
MINUTES = [
    *("2019-07-08 09:47", "2019-07-08t09:47z", "2019/07/08 9:47 UTC", "8 July 2019, 09:47 GMT"),
    *("2019-07-08T11:47+02:00", "2019-07-08 04:47:00.0 -0500", "20190708-094700", "201907080947"),
    MINUTE.replace(tzinfo=None),
    np.datetime64("2019-07-08T09:47", "ns"),
    xarray.DataArray(np.datetime64("2019-07-08T09:47", "ns")),
    pd.Timestamp("2019-07-08 09:47"),
    pd.Timestamp("2019-07-08 11:47+02:00"),
]


@pytest.fixture(autouse=True)
def far_from_greenwich():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "LINT-14")
        time.tzset()
        yield
    time.tzset()


def test_the_usual_spellings():
    for spellings, meant in ((DAYS, DAY), (MINUTES, MINUTE)):
        assert [parse(Select, {"start": s}).start for s in spellings] == [meant] * len(spellings)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        *((text, "never guessed") for text in ("07/08/2019", "8.7.2019 09:47", "19-07-08")),
        *((text, "write a time as") for text in ("2019-07", "Jul 2019", "09:47", "2019-13-01")),
        ("2019-07-08+02:00", "write a time as"),  # Python alone reads it as two o'clock
        ("2019-07-08 09:47 CST", "write a time as"),
        ("2019-07-08 09:47 PM", "write a time as"),
        ("2019-07-08 09:47 UTC+2", "write a time as"),  # POSIX means the opposite
        ("2019/13/01", "write a time as"),
        (1562579220, "write a time as"),
    ],
)
def test_no_time_is_guessed(given, message):
    with pytest.raises(stormlens.UsageError, match=message):
        parse(Select, {"start": given})


def test_files_and_job_files_are_in_utc(tmp_path):
    write_scan(tmp_path / "in")
    write_radar(tmp_path / "in", 6)
    steps = (
        f'[[steps]]\ncommand = "ingest {kind}"\nsources = "in"\noutput = "a.zarr"\n'
        for kind in ("abi", "mrms")
    )
    top = 'start = 2021-06-01T18:00:00\nend = "1 Jun 2021 18:01"\n'
    (tmp_path / "job.toml").write_text(top + "".join(steps))
    stormlens.run(tmp_path / "job.toml")
    archive = loaded(tmp_path / "a.zarr")
    assert archive["time"].values == np.datetime64("2021-06-01T18:00")
    assert (archive["convection"] == 1).all()
