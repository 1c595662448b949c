"""Small files in NOAA's formats, written by netCDF4 and ecCodes."""

import gzip
from datetime import UTC, datetime, timedelta
from pathlib import Path

import eccodes
import netCDF4
import numpy as np

from tests.support.real import stamp

NOON = datetime(2021, 6, 1, 18, tzinfo=UTC)
PLAINS = (-0.0588, 0.1036)
PLANCK = {"planck_fk1": 10803.3, "planck_fk2": 1392.74, "planck_bc1": 0.0755, "planck_bc2": 0.99975}
PACKING = {2: (0.15859237, -20.289911), 13: (0.04572892, -1.6443)}
KAPPA = 0.001986


def minutes(count):
    return NOON + timedelta(minutes=count)


def random_counts(channel, shape=(12, 16), seed=0):
    zoom = 4 if channel == 2 else 1
    low, high = (130, 3500) if channel == 2 else (150, 1200)
    return np.random.default_rng([seed, channel]).integers(low, high, np.multiply(shape, zoom))


def kelvin_of(counts):
    fk1, fk2, bc1, bc2 = PLANCK.values()
    return (fk2 / np.log(fk1 / (counts * PACKING[13][0] + PACKING[13][1]) + 1) - bc1) / bc2


def counts_of(kelvin):
    fk1, fk2, bc1, bc2 = PLANCK.values()
    return np.rint((fk1 / np.expm1(fk2 / (kelvin * bc2 + bc1)) - PACKING[13][1]) / PACKING[13][0])


def reflectance_of(counts):
    return KAPPA * (counts * PACKING[2][0] + PACKING[2][1])


def write_abi(
    folder,
    channel,
    counts=None,
    start=NOON,
    *,
    flags=0,
    origin=PLAINS,
    longitude=-75.0,
    satellite="G16",
    sector="M1",
    mode=6,
    product="L1b-Rad",
    issued_after_s=10,
    packing=None,
    fill=4095,
    unsigned=True,
    **storage,
):
    counts = random_counts(channel) if counts is None else np.asarray(counts)
    end, issued = (start + timedelta(seconds=s) for s in (5 + channel / 10, issued_after_s))
    name = (
        f"OR_ABI-{product}{sector}-M{mode}C{channel:02}_{satellite}"
        f"_s{stamp(start)}_e{stamp(end)}_c{stamp(issued)}.nc"
    )
    Path(folder).mkdir(parents=True, exist_ok=True)
    storage = {"zlib": True, "shuffle": False, "chunksizes": np.minimum(counts.shape, 10)} | storage
    step = 14e-6 if channel == 2 else 56e-6
    with netCDF4.Dataset(Path(folder) / name, "w") as file:
        file.setncatts({"dataset_name": name, "platform_ID": satellite})
        file.time_coverage_start = f"{start:%Y-%m-%dT%H:%M:%S}.{stamp(start)[-1]}Z"

        def add(variable, dtype, dimensions, values, attributes=None, **options):
            created = file.createVariable(variable, dtype, dimensions, **options)
            created.set_auto_maskandscale(False)
            created.setncatts(attributes or {})
            created[...] = np.asarray(values).astype(dtype)

        def packed(scale, offset):
            return {"scale_factor": np.float32(scale), "add_offset": np.float32(offset)}

        for axis, size, first, sign in zip("yx", counts.shape, origin[::-1], (-1, 1), strict=True):
            file.createDimension(axis, size)
            offset = first - sign * (56e-6 - step) / 2
            add(axis, "i2", [axis], np.arange(size), packed(sign * step, offset))
        about = packed(*(packing or PACKING.get(channel, (1, 0))))
        about |= {"_Unsigned": "true"} if unsigned else {}
        image = "Rad" if product == "L1b-Rad" else "CMI"
        add(image, "i2", ("y", "x"), counts, about, fill_value=fill, **storage)
        add("DQF", "i1", ("y", "x"), flags, {"_Unsigned": "true"}, fill_value=-1, **storage)
        add("band_id", "i1", (), channel)
        for key, value in {"kappa0": KAPPA, **PLANCK}.items():
            add(key, "f4", (), value if (key == "kappa0") == (channel == 2) else -999)
        projection = {
            "perspective_point_height": 35786023.0,
            "semi_major_axis": 6378137.0,
            "semi_minor_axis": 6356752.31414,
            "longitude_of_projection_origin": longitude,
            "sweep_angle_axis": "x",
        }
        add("goes_imager_projection", "i4", (), 0, projection)
    return Path(folder) / name


def write_scan(folder, minute=0, shape=(12, 16), seed=None, **options):
    """Both channels, with counts from `random_counts`; the seed is the minute unless given."""
    seed = minute if seed is None else seed
    return [
        write_abi(folder, channel, random_counts(channel, shape, seed), minutes(minute), **options)
        for channel in (2, 13)
    ]


def grib_message(flags, time=NOON, north=39.0, west=257.0, packing="grid_png", number=0):
    """Cells of 0.01 degrees, by default all around the scenes above."""
    rows, columns = flags.shape
    handle = eccodes.codes_grib_new_from_samples("GRIB2")
    keys = {
        "discipline": 209,
        "parameterCategory": 6,
        "parameterNumber": number,
        **dict(zip(("year", "month", "day", "hour", "minute"), time.timetuple(), strict=False)),
        "Nj": rows,
        "Ni": columns,
        "latitudeOfFirstGridPointInDegrees": north,
        "longitudeOfFirstGridPointInDegrees": west,
        "latitudeOfLastGridPointInDegrees": north - (rows - 1) / 100,
        "longitudeOfLastGridPointInDegrees": west + (columns - 1) / 100,
        "iDirectionIncrementInDegrees": 0.01,
        "jDirectionIncrementInDegrees": 0.01,
        "packingType": packing,
        "bitsPerValue": 8,
    }
    for key, value in keys.items():
        eccodes.codes_set(handle, key, value)
    values = flags.astype(float).ravel()
    values[:2] = -3, 0  # ecCodes cannot pack a constant field as PNG
    eccodes.codes_set_values(handle, values)
    message = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return message


def write_radar(folder, flags, time=NOON, gzipped=True, prefix=b"", **options):
    content = prefix + grib_message(np.broadcast_to(flags, (300, 400)), time, **options)
    Path(folder).mkdir(parents=True, exist_ok=True)
    path = Path(folder) / f"MRMS_PrecipFlag_00.00_{time:%Y%m%d-%H%M%S}.grib2{'.gz' * gzipped}"
    path.write_bytes(gzip.compress(content) if gzipped else content)
    return path
