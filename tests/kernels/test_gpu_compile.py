"""What the GPU functions launch compiles for real cards, with no card at hand."""

import re
from importlib import import_module
from pkgutil import iter_modules
from types import SimpleNamespace

import numpy as np
import pytest
from numba.cuda import codegen, dispatcher, types

from stormlens.kernels import gpu
from stormlens.kernels.gpu import (
    cells,
    counts,
    flood,
    infrared_window,
    jit,
    overshoot,
    parts,
    tally,
    texture,
)
from stormlens.kernels.tally import absent
from tests.gpu.no_card import cupy as stand_in
from tests.support.fields import cell_rule, texture_plan
from tests.support.scans import by_texture, synthetic_parts, synthetic_scan, synthetic_tables

MODULES = [import_module(f"{gpu.__name__}.{found.name}") for found in iter_modules(gpu.__path__)]
IN_FLOAT64 = (texture._quantise, cells._smooth_down, cells._smooth_across)


@pytest.fixture(scope="module")
def launches():
    """Each kernel with the types of its arguments, from calls on NumPy arrays."""
    seen = {}

    def record(kernel, blocks, *arguments):
        seen[kernel, tuple(map(kernel.typeof_pyval, arguments))] = None

    on_host = SimpleNamespace(
        empty=np.empty, zeros=np.zeros, full=np.full, asarray=np.asarray, cuda=stand_in.cuda
    )
    with pytest.MonkeyPatch.context() as patch:
        for module in MODULES:
            patch.setattr(module, "cupy", on_host, raising=False)
            patch.setattr(module, "launch", record, raising=False)
        scan = synthetic_scan((2, 5, 6))
        for each in (scan, scan._replace(visible=absent(np.uint16), labels=absent(np.int8))):
            overshoot.find_features(each)
            overshoot.detect_by_model(each, synthetic_tables(), 7)
        parts.detect_by_parts(scan, *synthetic_parts())
        kelvin, codes = overshoot.viewed_temperature(scan)
        tally.tally(
            infrared_window.detect_tops(kelvin, *by_texture(kelvin.shape)), codes, scan.labels
        )
        counts.count_pairs(kelvin.ravel(), kelvin.ravel())
        counts.count_pairs(scan.labels.ravel(), kelvin.ravel())
        texture.texture_of(kelvin, (0.0, 1.0), texture_plan(), (-3, -3), kelvin.shape[1:])
        for connectivity in (1, 2):
            flood.flood(kelvin, np.zeros(kelvin.shape, np.int32), absent(np.bool_), connectivity)
        cells.depth_of(kelvin[0], cell_rule())
    return list(seen)


def test_no_kernel_is_left_out_or_compiled_again_for_absent_pixels(launches):
    values = [value for module in MODULES for value in vars(module).values()]
    compiled = {value for value in values if isinstance(value, dispatcher.CUDADispatcher)}
    kernels = {function for function in compiled if not function.targetoptions.get("device")}
    assert {kernel for kernel, _ in launches} == kernels
    assert (
        len(launches) == len(kernels) + 3
    )  # a model or none; two kinds of counts, and of neighbours


def can_be_passed(kind):
    if isinstance(kind, types.BaseTuple):
        return all(map(can_be_passed, kind))
    return (
        kind.layout == "C"
        if isinstance(kind, types.Array)
        else isinstance(kind, types.Number | types.Boolean)
    )


@pytest.mark.parametrize("capability", [(8, 0), (9, 0)])
def test_kernels_compile_to_float32_that_rounds_like_the_cpu(launches, monkeypatch, capability):
    card = SimpleNamespace(compute_capability=capability)
    monkeypatch.setattr(dispatcher, "get_current_device", lambda: card)
    monkeypatch.setattr(codegen.devices, "get_context", lambda: SimpleNamespace(device=card))
    for kernel, kinds in launches:
        assert all(map(can_be_passed, kinds)), kernel
        library = dispatcher._Kernel(kernel.py_func, kinds, **kernel.targetoptions).library
        ptx = library.get_asm_str()
        assert f".target sm_{capability[0]}{capability[1]}" in ptx
        assert ".f64" not in ptx or kernel in IN_FLOAT64, kernel
        assert ".local" not in ptx, kernel  # so its small arrays are registers
        # An assembler may fuse what names no rounding. Only squares of whole numbers are fused.
        assert not re.search(r"\b(add|sub|mul)\.f(32|64)|\.approx|\.ftz", ptx), kernel
        assert all(a == b for a, b in re.findall(r"fma\S+\s+\S+, (\S+), (\S+),", ptx)), kernel
        assert library.get_cubin().code.startswith(b"\x7fELF")


def test_a_launch_is_configured_as_numba_cuda_expects(monkeypatch):
    """Up to the driver, with the real stream class and the real dispatcher."""
    from numba.cuda.cudadrv import driver

    calls = []
    monkeypatch.setattr(jit, "cupy", stand_in)
    monkeypatch.setattr(jit, "_stream", lambda _, pointer: driver.Stream(pointer, external=True))
    monkeypatch.setattr(dispatcher.CUDADispatcher, "call", lambda *call: calls.append(call[1:]))
    with stand_in.cuda.Stream() as stream:
        jit.launch(tally._tally, (200, 3), "argument")
    ((arguments, launch),) = calls
    assert (arguments, launch.griddim, launch.blockdim) == (("argument",), (200, 3, 1), (128, 1, 1))
    assert int(launch.stream.handle) == stream.ptr
