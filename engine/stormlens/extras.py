"""What is installed beside the base."""

from importlib.util import find_spec

from stormlens.errors import UsageError


def how_to_install(extra: str) -> str:
    """stormlens is not on PyPI, so its name alone would fetch a stranger's package or none."""
    return (
        f"Run `pip install '.[{extra}]'` in a clone of stormlens, or `pip install "
        f"'stormlens[{extra}] @ URL'` with the git+ or file:// URL that you installed it from."
    )


NO_TORCH = f"Concepts and nowcasts need PyTorch and safetensors. {how_to_install('torch')}"


def has_torch() -> bool:
    return all(map(find_spec, ("torch", "safetensors")))


def require_captum() -> None:
    if not has_torch() or not find_spec("captum"):
        raise UsageError(f"SmoothGrad needs PyTorch and Captum. {how_to_install('torch')}")
