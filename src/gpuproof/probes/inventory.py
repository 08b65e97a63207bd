"""Step `inventory`: what the machine says that it is."""

from collections.abc import Sequence

from gpuproof.node.protocol import Inventory
from gpuproof.probes.run import Run
from gpuproof.record.inventory import Gpu
from gpuproof.record.ordered import Census


def take_inventory(run: Run, chosen: Sequence[int] | None) -> None:
    """Fill the record with the chosen GPUs, or with all that are visible."""
    inventory = run.node.inventory()
    kept = inventory.choose(chosen)
    record = run.record
    record.host = inventory.host
    record.gpus = sorted((gpu for gpu in inventory.gpus if gpu.index in kept), key=lambda gpu: gpu.index)
    record.gpus_not_chosen = sorted({gpu.index for gpu in inventory.gpus} - kept)
    record.censuses = [_census(inventory)]
    record.topology = [path for path in inventory.topology if {path.src, path.dst} <= kept]
    for sentence in inventory.left_out:
        run.omit(sentence, blocks_pass=chosen is None)


def _census(inventory: Inventory) -> Census:
    # Nothing that identifies a card, since those that --gpus left out may be someone else's.
    kept_fields = {"index", "model", "memory_bytes", "mig_enabled", "vgpu"}
    gpus = [Gpu(**gpu.model_dump(include=kept_fields)) for gpu in inventory.gpus]
    may_hold_more = bool(inventory.left_out) or inventory.has_hidden_gpus
    return Census(gpus=gpus, is_whole=bool(gpus) and not may_hold_more)
