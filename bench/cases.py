"""What `python -m bench` times: each command on a small input and on large ones."""

import shutil
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray
from PIL import Image
from sklearn.datasets import load_sample_images

import stormlens
from bench import inputs, peer_radar, scripts
from stormlens.kernels.features import FEATURES
from stormlens.overshoot.synthetic import synthetic_scenes, write_synthetic
from tests.support.processes import ROOT
from tests.support.real import DATA, retimed_copy, retimed_radar

MANY, MORE, CROP = 96, 480, (236, 316)
SHORT_TRAINING = {"training_steps": 100, "epochs": 2, "blends": 2000, "cluster_steps": 400}


class Case(NamedTuple):
    command: str
    input: str
    arguments: dict
    script: Callable | None = None
    """Takes `spread` and the output."""
    against: str = ""
    least: float = 2
    copy_of: object = None
    """The store that the output begins as."""


class Cases:
    """Each public method yields cases. Inputs are made when first needed."""

    def __init__(self, work):
        self._work = work

    def abi(self):
        for name, (pairs, _) in self._files.items():
            given = {"sources": pairs[0][0].parent}
            script = partial(scripts.ingest_abi, pairs=pairs)
            yield Case("ingest abi", name, given, script, "satpy")
            script = partial(scripts.features, pairs=pairs)
            yield Case("ot features", name, given, script, "satpy, OpenCV")

    def detect(self):
        model, classifier = self._model
        for name, (pairs, shape) in self._files.items():
            script = partial(scripts.detect, pairs=pairs, shape=shape, classifier=classifier)
            for source, path in (("files", pairs[0][0].parent), ("archive", self._archive(name))):
                own = partial(script, in_memory=source == "archive")
                given = {"sources": path, "model": model}
                yield Case("ot detect --model", f"{name}, {source}", given, own, "satpy, interpret")
        for name, pairs in (("1 at night", [inputs.real_pair("abi/night")]), *self._infrared):
            pairs = [[path for path in pair if "C13" in path.name] for pair in pairs]
            script = partial(scripts.read_infrared, pairs=pairs)
            yield Case(
                "ot detect", name, {"sources": pairs[0][0].parent}, script, "satpy's reading"
            )

    def radar(self):
        for name in list(self._files)[:2]:
            scenes = stormlens.open(archive := self._archive(name))
            times = map(inputs.start_of, range(0, scenes.sizes["time"], 2))
            files = [retimed_radar(self._work / f"radar {name}", time) for time in times]
            place = (scenes[axis][0].values for axis in ("latitude", "longitude"))
            script = partial(scripts.label, radar=files, cells=peer_radar.nearest_cells(*place))
            given = {"sources": files[0].parent}
            yield Case("ingest mrms", name, given, script, "ecCodes", copy_of=archive)
        for name, pattern in (
            ("KNMI, 180 frames", "radar/knmi_2021_winter.nc"),
            ("Trentino, 20,480 frames", "radar/trentino_*.nc"),
            ("MRMS, 8 frames", "mrms/rate/*.grib2"),
        ):
            pattern = str(DATA / pattern)
            script = partial(scripts.ingest_radar, pattern=pattern)
            yield Case("ingest radar", name, {"sources": pattern}, script, "xarray")

    def models(self):
        for name, days, shape in (
            ("12 of 72 x 90", 3, (72, 90)),
            ("80 of 380 x 420", 20, (380, 420)),
        ):
            archive, tops, model = (self._work / f"{days}{end}" for end in ("", "-tops", ".json"))
            write_synthetic(synthetic_scenes(days, shape), archive)
            stormlens.ot_train(archive, model)
            stormlens.ot_detect(archive, tops, model)
            script = partial(scripts.train, table=self._pixels(archive)) if days < 5 else None
            yield Case("ot train", name, {"archive": archive}, script, "interpret")
            script = partial(scripts.verify, detections=tops, archive=archive)
            yield Case("ot verify", name, {"store": tops}, script, "scores")
            yield Case(
                "ot compare", name, {"contenders": [model, "infrared-window"], "labels": archive}
            )
            edits = {"model": model, "edits": ROOT / "jobs/paper-edits.toml", "archive": archive}
            yield Case("ot edit", name, edits)
            yield Case("seca tops", name, {"store": tops})
        yield Case("ot explain", "a model", {"model": model})

    def stores(self):
        for name, archive in self._infrared_archives:
            stormlens.ot_detect(archive, tops := archive.with_suffix(".tops"))
            field = {"store": archive, "variable": "temperature"}
            for command, given, script, store, against in (
                ("ot catalog", {"store": tops}, scripts.catalog, tops, "scikit-image"),
                ("ot climatology", {"store": tops}, scripts.climatology, tops, "xarray"),
                ("texture", field | {"features": "contrast"}, scripts.contrast, archive, "SciPy"),
                ("segment", field | {"min_distance": 10}, scripts.segment, archive, "scikit-image"),
            ):
                yield Case(command, name, given, partial(script, store=store), against)
        for name in list(self._files)[:2]:
            script = partial(scripts.read_store, store=self._archive(name))
            yield Case("check", name, {"store": self._archive(name)}, script, "zarr")

    def concepts(self):
        archive, atlas = self._work / "june", self._work / "atlas"
        stormlens.ingest_radar(DATA / "radar/trentino_2016_jun.nc", archive)
        stormlens.concepts_discover(archive, atlas, **SHORT_TRAINING)
        shape = stormlens.open(archive)["rain_rate"].shape[1:]
        for name, window in (("a day", {"end": "2016-06-03"}), ("a month", {})):
            given = {"discovery": atlas, "archive": archive, **window}
            done = stormlens.concepts_apply(output=self._work / name, **given)
            wet = len(pd.read_parquet(self._work / name / "concepts.parquet")["time"].unique())
            floor = partial(scripts.run_network, scenes=wet, shape=shape)
            name = f"{name}, {done.written:,} frames"
            yield Case("concepts apply", name, given, floor, "the bare network", 0.5)
        yield Case("seca nowcast", "a month", {"discovery": atlas})

    def seca(self):
        tables = {name: pd.read_csv(DATA / f"seca/{name}.csv") for name in ("boxes", "predictions")}
        for copies in (1, 25):
            given = {name: self._work / f"{name}{copies}.csv" for name in tables}
            for name, table in tables.items():
                repeated = (table.assign(image=table["image"] + f"_{n}") for n in range(copies))
                pd.concat(repeated).to_csv(given[name], index=False)
            script = partial(scripts.analyze, **given)
            yield Case("seca analyze", f"{801 * copies:,} images", given, script, "SciPy, mlxtend")
        photo, random = load_sample_images().images[1], np.random.default_rng(0)
        for network, side, count in (
            ("tests.support.networks:Stamps", 32, 600),
            ("bench.resnet:ResNet", 160, 24),
        ):
            (folder := self._work / f"photos{side}").mkdir()
            for n, (y, x) in enumerate(random.integers(0, 200, (count, 2))):
                Image.fromarray(photo[y : y + side, x : x + side]).save(folder / f"{n}.png")
            script = partial(scripts.smoothgrad, folder=folder, side=side)
            given = {"sources": folder, "network": network}
            yield Case("seca saliency", f"{count} of {side} x {side}", given, script, "Captum")

    @cached_property
    def _files(self):
        """Pairs of files and their shape. The crops were saved again by xarray."""
        many = inputs.make_scenes(self._work / "many", MANY)
        (self._work / "crops").mkdir()
        for zoom, path in zip((4, 1), many[0], strict=True):
            with xarray.open_dataset(path, decode_cf=False) as file:
                crop = file.isel(y=slice(zoom * CROP[0]), x=slice(zoom * CROP[1]))
                crop.to_netcdf(self._work / path.name)
        crops = [
            [retimed_copy(self._work / path.name, self._work / "crops", start) for path in many[0]]
            for start in map(inputs.start_of, range(MANY))
        ]
        return {
            "1 scene": (inputs.make_scenes(self._work / "one", 1), (500, 500)),
            f"{MANY} scenes": (many, (500, 500)),
            f"{MANY} crops": (list(map(tuple, crops)), CROP),
        }

    @cached_property
    def _model(self):
        return inputs.make_model(self._files[f"{MANY} scenes"][0], self._work)

    def _archive(self, name):
        """The crops get chunks of another size, with several scenes in each."""
        chunks = {"chunk_size": 128, "chunk_scenes": 3} if "crops" in name else {}
        stormlens.ingest_abi(self._files[name][0][0][0].parent, self._work / name, **chunks)
        return self._work / name

    @cached_property
    def _infrared(self):
        return [
            (f"{MORE} {name}", inputs.make_scenes(self._work / real, MORE, f"abi/{real}"))
            for name, real in (("stormy", "supercells"), ("clear", "clear"))
        ]

    @cached_property
    def _infrared_archives(self):
        stormy = self._infrared[0][1]
        for name, pairs in (("1 stormy", stormy[:1]), (f"{MORE} stormy", stormy)):
            stormlens.ingest_abi([path for pair in pairs for path in pair], self._work / name)
        return [(name, self._work / name) for name in ("1 stormy", f"{MORE} stormy")]

    def _pixels(self, archive):
        """Of the day that a model is fitted on, at the least."""
        stormlens.ot_features(archive, self._work / "table", end="2024-05-26")
        scenes = stormlens.open(self._work / "table").assign(
            label=stormlens.open(archive)["convection"]
        )
        table = np.stack([scenes[name].values.ravel() for name in (*FEATURES, "label")], axis=1)
        shutil.rmtree(self._work / "table")
        np.save(path := self._work / "pixels.npy", table[~np.isnan(table).any(axis=1)])
        return path
