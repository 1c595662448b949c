"""Whether this machine can run GPU kernels, and what is missing if it cannot."""

from functools import cache
from importlib.util import find_spec

from stormlens.errors import UsageError
from stormlens.extras import how_to_install

KERNEL_LIBRARIES = {"cupy": "CuPy", "numba_cuda": "numba-cuda"}
SEGMENT_LIBRARIES = {"cucim": "cuCIM"}
KMEANS_LIBRARIES = {
    "cupy": "CuPy",
    "cuml": "cuML",
    "dask_cudf": "dask-cudf",
    "raft_dask": "raft-dask",
}
CLUSTER_LIBRARIES = {"dask_cuda": "dask-cuda"}
INSTALL = f"{how_to_install('gpu')} Or use --device cpu."
NO_DRIVER = 35  # cudaErrorInsufficientDriver


def require_libraries(libraries: dict[str, str]) -> None:
    if missing := [name for module, name in libraries.items() if not find_spec(module)]:
        raise UsageError(f"--device gpu needs {', '.join(missing)}. {INSTALL}")


@cache
def require_gpu() -> None:
    """Makes no CUDA context, so that a client takes no memory from a worker's card."""
    require_libraries(KERNEL_LIBRARIES)
    try:
        import cupy
        import numba.cuda
    except ImportError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UsageError(f"A GPU library cannot be loaded: {cause}. {INSTALL}") from None
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        lacking = "driver for CUDA 13 (580 or later)" if error.status == NO_DRIVER else "GPU"
        raise UsageError(
            f"--device gpu finds no NVIDIA {lacking}: {error}. Check nvidia-smi and "
            "CUDA_VISIBLE_DEVICES, or use --device cpu."
        ) from None
    if not numba.cuda.is_available():
        raise UsageError(f"numba-cuda finds no CUDA compiler (libNVVM). {INSTALL}")


def card_name() -> str:
    import cupy

    name: bytes = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.get_device_id())["name"]
    return name.decode()


def card_address() -> str:
    """Tells the cards of one machine apart, though every worker calls its own number 0."""
    import cupy

    return str(cupy.cuda.runtime.deviceGetPCIBusId(cupy.cuda.get_device_id()))
