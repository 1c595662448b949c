"""What is installed beside the base."""

from importlib.util import find_spec

NO_TORCH = (
    "Concepts and nowcasts need PyTorch and safetensors. Run `pip install '.[torch]'` in "
    "stormlens's source folder."
)


def has_torch() -> bool:
    return all(map(find_spec, ("torch", "safetensors")))
