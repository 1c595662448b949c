"""Texture and watershed beside their peers on one core, and through Dask and the commands.

Usage: python -m bench.fields [PART...] [--rounds 3] [--work DIR]
"""

import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask.array
import eccodes
import numpy as np
import xarray
from scipy import ndimage

import stormlens
from bench import inputs
from bench import peer_fields as peer
from bench.timing import HEADING, Row, in_turns, require, run_parts
from stormlens.fields.segment import decided, rule_of
from stormlens.kernels.cells import find_cells, lowest_apart
from stormlens.settings import Segment
from tests.support.real import DATA, real_file

CORES, SCENES, KELVIN = os.cpu_count(), 192, (180, 330)
LEAST_PIXELS = 2_000_000  # of a turn, so that small images are repeated


class Fields:
    def __init__(self, work, rounds):
        self.work, self.rounds = work, rounds
        for name in ("supercells", "day"):
            stormlens.ingest_abi(DATA / "abi" / name, work / name)
        self.kelvin = stormlens.open(work / "supercells")["temperature"][0].values
        visible = stormlens.open(work / "day")["reflectance"][0].values
        handle = eccodes.codes_new_from_message(real_file("mrms/rate", "*-000000*").read_bytes())
        mrms = eccodes.codes_get_values(handle).reshape(3500, 7000)
        with xarray.open_dataset(DATA / "radar/knmi_2010_front.nc") as file:
            frames = max(file.data_vars.values(), key=lambda variable: variable.size)
            knmi = frames[len(frames) // 2].values
        images = {"infrared": self.kelvin, "visible": visible, "KNMI": knmi, "MRMS": mrms}
        # The peers take no NaN.
        self.images = {k: np.nan_to_num(v).clip(0).astype(np.float32) for k, v in images.items()}
        self.ranges = {"infrared": KELVIN, "visible": (0, 0.5), "KNMI": (0, 8), "MRMS": (0, 32)}

    def rates(self, pixels, least=LEAST_PIXELS, **sides):
        """Millions of pixels a second."""
        times = -(-least // pixels)

        def repeated(side, _):
            for _ in range(times):
                side()

        tidy = partial(shutil.rmtree, self.work / "out", ignore_errors=True)
        took = in_turns(
            {k: partial(repeated, side) for k, side in sides.items()}, self.rounds, tidy
        )
        return {name: pixels * times / 1e6 / took[name] for name in sides}

    def named(self, name, image):
        return f"{name} {image.shape[0]} x {image.shape[1]}"

    def texture(self):
        for name, image in self.images.items():
            ours = partial(stormlens.texture, image, value_range=self.ranges[name])
            rate, theirs = self.rates(image.size, ours=ours)["ours"], None
            if shutil.which(peer.ORFEO):
                # Every nth row and column would be rougher, so Orfeo gets whole rows, spread out.
                step = max(image.size // 500_000, 1)
                some = image[np.arange(len(image)) // 50 % step == 0]
                calls = (
                    peer.orfeo(part, self.ranges[name], self.work) for part in (some, image[:8, :8])
                )
                work, start = in_turns(
                    {n: lambda _, c=c: c() for n, c in enumerate(calls)}, 1
                ).values()
                theirs = some.size / 1e6 / (work - start)
            label = f"nine features, {self.named(name, image)} / Orfeo"
            yield Row(label, rate, theirs, "Mpixel/s", theirs and 10, "25x")

    def contrast(self):
        small = {"infrared crop": self.kelvin[:128, :128].copy()}
        for (name, image), window in itertools.product((small | self.images).items(), (3, 7, 31)):
            if window == 7 or name == "visible":
                limits = self.ranges[name.removesuffix(" crop")]
                ours = partial(
                    stormlens.texture, image, window=window, value_range=limits, features="contrast"
                )
                theirs, inner = partial(peer.contrast, image, window, limits), np.s_[window:-window]
                close = np.isclose(ours()["contrast"].data, theirs(), 1e-3, 1e-2)[inner, inner]
                require(close.mean() > 0.99, "the contrasts differ")
                rates = self.rates(image.size, ours=ours, theirs=theirs).values()
                yield Row(
                    f"contrast {window}, {self.named(name, image)} / SciPy",
                    *rates,
                    "Mpixel/s",
                    5,
                    "10x",
                )

    def floods(self):
        for name, image in self.images.items():
            depth = image if name == "infrared" else -image
            smooth = ndimage.gaussian_filter(depth, 2)
            mask = image > 0.1 if name in ("KNMI", "MRMS") else None
            markers = lowest_apart(smooth if mask is None else np.where(mask, smooth, np.nan), 5)[0]
            yield f"{self.named(name, image)} smoothed", smooth, markers, mask
            yield f"{self.named(name, image)} as it is", depth, markers, mask
            if name == "infrared":
                yield f"{self.named(name, image)} in whole K", np.rint(depth), markers, mask
            elif name == "KNMI":
                yield f"{self.named(name, image)} with no mask", depth, markers, None

    def watershed(self):
        for name, image, markers, mask in self.floods():
            sides = {
                "ours": partial(stormlens.watershed, image, markers, mask=mask),
                "skimage": partial(peer.by_scikit_image, image, markers, mask),
            }
            if mask is None:
                sides["ITK"] = peer.by_simple_itk(image, markers)
            ours, theirs = sides["ours"](), sides["skimage"]()
            agreeing = (ours == theirs)[theirs > 0].mean()
            rates = self.rates(image.size, 500_000, **sides)
            rate, best = rates.pop("ours"), max(rates, key=rates.get)
            aim = f"15x; {agreeing:.2%} as scikit-image"
            yield Row(f"{name} / {best}", rate, rates[best], "Mpixel/s", 5, aim)

    def objects(self):
        for markers in ({"min_distance": 10}, {"prominence": 2}):
            rule = rule_of(decided(Segment(variable="temperature", **markers)))
            theirs = partial(peer.objects, self.kelvin, 235, rule.min_distance, rule.prominence)
            rates = self.rates(
                self.kelvin.size, ours=partial(find_cells, self.kelvin, rule), theirs=theirs
            )
            yield Row(
                f"objects by {next(iter(markers))} / scikit-image", *rates.values(), "Mpixel/s", 2
            )

    def interfaces(self):
        """Against the same work on arrays in memory, with a plain thread for each core."""
        inputs.make_scenes(self.work / "files", SCENES, "abi/supercells")
        stormlens.ingest_abi(self.work / "files", archive := self.work / "archive")
        scenes = stormlens.open(archive)["temperature"].values
        smooth = ndimage.gaussian_filter(scenes, (0, 2, 2))
        markers = np.stack([lowest_apart(scene, 5)[0] for scene in smooth])
        rule = rule_of(decided(Segment(variable="temperature")))

        def bare(function, *arrays):
            with ThreadPoolExecutor(CORES) as pool:
                list(pool.map(lambda *some: function(*some) is None, *arrays))

        def by_dask(lazy):
            """Like the bare side, it keeps no result."""
            corners = (slice(1),) * lazy.ndim
            lazy.map_blocks(lambda block: block[corners].copy(), chunks=(1,) * lazy.ndim).compute()

        def chunked(array, mosaic):
            """Scene by scene, or side by side as one image."""
            whole = (
                np.block([list(row) for row in array.reshape(8, -1, 500, 500)]) if mosaic else array
            )
            return dask.array.from_array(whole, (1000, 1000) if mosaic else (4, -1, -1), name=False)

        def command(function, **settings):
            function(archive, self.work / "out", variable="temperature", **settings)

        def compared(name, **sides):
            rates = self.rates(scenes.size, **sides)
            kernel = rates.pop("bare")
            for way, rate in rates.items():
                yield Row(
                    f"{name}, {way.replace('_', ' ')} / bare", rate, kernel, "Mpixel/s", 0.7, "0.9x"
                )

        lazy = {
            mosaic: [chunked(a, mosaic) for a in (scenes, smooth, markers)] for mosaic in (0, 1)
        }
        for name, chosen in (("nine features", {}), ("contrast", {"features": "contrast"})):
            texture = partial(stormlens.texture, value_range=KELVIN, **chosen)
            yield from compared(
                name,
                bare=partial(bare, texture, scenes),
                Dask_by_scenes=lambda texture=texture: by_dask(
                    texture(lazy[0][0])["contrast"].data
                ),
                Dask_by_tiles=lambda texture=texture: by_dask(texture(lazy[1][0])["contrast"].data),
                command=partial(command, stormlens.texture_store, **chosen),
            )
        tiles = [[block.compute() for block in array.to_delayed().ravel()] for array in lazy[1][1:]]
        for mosaic, way, pieces in (
            (0, "Dask_by_scenes", (smooth, markers)),
            (1, "Dask_by_tiles", tiles),
        ):
            flooding = {way: lambda m=mosaic: by_dask(stormlens.watershed(*lazy[m][1:]))}
            yield from compared(
                "watershed", bare=partial(bare, stormlens.watershed, *pieces), **flooding
            )
        yield from compared(
            "objects",
            bare=partial(bare, partial(find_cells, rule=rule), scenes),
            command=partial(command, stormlens.segment),
        )


if __name__ == "__main__":
    parts = ("texture", "contrast", "watershed", "objects", "interfaces")
    run_parts(Fields, parts, __doc__, 3, HEADING)
