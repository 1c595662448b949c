"""The Zarr v3 and CF metadata that lets any reader open a store."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stormlens.archive import codec, index
from stormlens.archive.manifest import Manifest, SectorLayout
from stormlens.archive.physical import Grid
from stormlens.archive.schema import TIME_UNITS, Column, Variable
from stormlens.archive.sector import Sector
from stormlens.archive.storage import NOTES, Content
from stormlens.kernels import geometry
from stormlens.kernels.jit import Array

Document = dict[str, Any]
DOCUMENT_NAME = "zarr.json"
SPARE_ROOT = f"{NOTES}/spare/root.json"


def dimensions(zoom: int) -> tuple[str, str, str]:
    return ("time", "y", "x") if zoom == 1 else ("time", "y_fine", "x_fine")


def projection(manifest: Manifest, sector: str) -> Document:
    if plane := manifest.plane:
        in_degrees = {"grid_mapping_name": "latitude_longitude"}
        return plane.mapping or (in_degrees if plane.units == "degrees" else {})
    return {
        "grid_mapping_name": "geostationary",
        "perspective_point_height": geometry.SATELLITE_HEIGHT_M,
        "semi_major_axis": geometry.EQUATORIAL_RADIUS_M,
        "semi_minor_axis": geometry.POLAR_RADIUS_M,
        "latitude_of_projection_origin": 0.0,
        "longitude_of_projection_origin": manifest.sectors[sector].projection_longitude,
        "sweep_angle_axis": "x",
        "comment": "Each scene has its own x_origin, y_origin and projection_longitude.",
    }


def global_attributes(manifest: Manifest) -> Document:
    origin = "weather radar" if manifest.plane else "NOAA GOES ABI imagery"
    origin = "synthetic scenes" if manifest.synthetic else origin
    return {
        "Conventions": "CF-1.11",
        "title": f"stormlens {manifest.kind} of {origin}",
        "source": f"stormlens {manifest.version}",
    }


def plane_axes(manifest: Manifest, sector: Sector) -> dict[str, tuple[Array, Document]]:
    """The coordinates y and x of a radar grid, with their attributes."""
    if not (plane := manifest.plane):
        return {}
    y, x = plane.coordinates(*Grid.of(manifest).scan_pixels(*map(np.arange, sector.shape)))
    units = {"degrees": ("degrees_north", "degrees_east"), "rotated degrees": ("degrees",) * 2}
    down, across = units.get(plane.units, (plane.units.replace("pixels", "1"),) * 2)
    return {"y": (y, {"axis": "Y", "units": down}), "x": (x, {"axis": "X", "units": across})}


def axis_chunks(manifest: Manifest, sector: Sector) -> dict[str, Content]:
    axes = plane_axes(manifest, sector).items()
    return {f"{sector.name}/{name}/c.0": codec.encode(axis[0], "shuffle") for name, axis in axes}


def sector_nodes(sector: Sector, manifest: Manifest) -> dict[str, Document]:
    """The metadata of a sector's group and arrays, by path."""
    layout = manifest.sectors[sector.name]
    arrays = {name: _column(c, layout) for name, c in sector.schema.columns.items()}
    arrays |= {name: _pixels(v, sector, layout) for name, (_, v) in sector.schema.variables.items()}
    arrays["layers"]["attributes"] |= {
        "flag_masks": [layer.bit for layer in sector.schema.layers],
        "flag_meanings": " ".join(sector.schema.names),
    }
    mapping = Column("projection", "int32", 0, projection(manifest, sector.name))
    arrays[mapping.name] = array_node(mapping, (), (), (), "noshuffle", ".")
    for name, (values, about) in plane_axes(manifest, sector).items():
        axis = Column(name, "float64", math.nan, about)
        arrays[name] = array_node(axis, [name], values.shape, values.shape, "shuffle", ".")
    return {
        sector.name: group_node(global_attributes(manifest), arrays),
        **{f"{sector.name}/{name}": array for name, array in arrays.items()},
    }


def root_node(manifest: Manifest, nodes: Mapping[str, Document]) -> Document:
    """The root repeats every node, so that one read gives a consistent view of the store."""
    record = manifest.model_dump(mode="json", exclude=None if manifest.plane else {"plane"})
    attributes = {**global_attributes(manifest), "stormlens": record}
    flat = {
        path: group_node(node["attributes"], {}) if node["node_type"] == "group" else node
        for path, node in nodes.items()
    }
    return group_node(attributes, flat)


def to_bytes(document: Document) -> bytes:
    return json.dumps(document, allow_nan=False).encode()


def group_node(attributes: Document, members: Mapping[str, Document]) -> Document:
    return {
        "zarr_format": 3,
        "node_type": "group",
        "attributes": attributes,
        "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": members},
    }


def _column(column: Column, layout: SectorLayout) -> Document:
    array = array_node(column, ["time"], [layout.slots], [index.PAGE_ROWS], index.SHUFFLE, ".")
    if column.attributes.get("units") == TIME_UNITS["units"]:
        array["attributes"]["_FillValue"] = column.fill
    return array


def _pixels(variable: Variable, sector: Sector, layout: SectorLayout) -> Document:
    shape = [layout.slots, *(side * variable.zoom for side in sector.shape)]
    chunk = sector.chunk_shape(variable)
    names = dimensions(variable.zoom)
    array = array_node(variable, names, shape, chunk, variable.shuffle, sector.separator)
    array["attributes"]["grid_mapping"] = "projection"
    if not math.isnan(variable.fill):
        array["attributes"]["_FillValue"] = variable.fill
    return array


def array_node(
    content: Column | Variable,
    names: Sequence[str],
    shape: Sequence[int],
    chunk: Sequence[int],
    shuffle: str,
    separator: str,
) -> Document:
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "dimension_names": names,
        "data_type": content.dtype,
        "fill_value": "NaN" if math.isnan(content.fill) else content.fill,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": separator}},
        "codecs": codec.codec_metadata(content.dtype, shuffle),
        "attributes": dict(content.attributes),
    }
