"""What is installed beside the base."""

from importlib.util import find_spec

from stormlens.errors import UsageError

NO_TORCH = (
    "Concepts and nowcasts need PyTorch and safetensors. Run `pip install '.[torch]'` in "
    "stormlens's source folder."
)


def has_torch() -> bool:
    return all(map(find_spec, ("torch", "safetensors")))


def require_captum() -> None:
    if not has_torch() or not find_spec("captum"):
        raise UsageError(
            NO_TORCH.replace(
                "Concepts and nowcasts need PyTorch and", "SmoothGrad needs Captum, PyTorch and"
            )
        )
