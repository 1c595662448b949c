"""These tests run on a card, or with `no_card` on PYTHONPATH in the simulator, or not at all."""

from stormlens.errors import UsageError
from stormlens.runtime.gpus import require_gpu

collect_ignore = ["no_card"]
try:
    require_gpu()
except UsageError:
    collect_ignore_glob = ["*"]
