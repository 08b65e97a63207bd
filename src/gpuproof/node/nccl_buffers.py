"""Fitting NCCL into a small /dev/shm, such as Docker's 64 MiB.

Between GPUs that it doesn't join directly, NCCL keeps a buffer in /dev/shm for each connection. Smaller buffers leave
the bytes on the way that a job's take. Forcing P2P instead would hang machines on which it is broken, and NCCL's
socket transport needs over 30 MB of /dev/shm for each rank.

The need is worked out beforehand, since a start that fails can leave its segments behind.
"""

from collections.abc import Sequence

from gpuproof.node.protocol import Inventory
from gpuproof.record.inventory import ClaimedPath
from gpuproof.units import KIB, MIB

# By default a connection has a buffer for each of three protocols.
DEFAULT_BUFFER_BYTES = {"NCCL_BUFFSIZE": 4 * MIB, "NCCL_LL_BUFFSIZE": 512 * KIB, "NCCL_LL128_BUFFSIZE": 4800 * KIB}
# Two pages at each of its ends.
HEADER_BYTES = 16 * KIB
_SMALLEST_BUFFER_BYTES = 64 * KIB
# The two protocols for small messages are turned off, and keep the least room in which their steps still fit.
_UNUSED_BUFFER_BYTES = 16 * KIB
# Through the host, NCCL seldom makes over 4 channels. It is held to that once room is short.
_MOST_CHANNELS, _LIMITED_CHANNELS = 8, 4
_CHANNELS_PER_PEER = 2


def settings_that_fit(inventory: Inventory, gpus: Sequence[int], room_bytes: float) -> dict[str, str]:
    """The variables with which NCCL can join these GPUs. There are none if its defaults fit."""
    paths = [path for path in inventory.topology if path.src in gpus and path.dst in gpus]
    host_paths = sum(_goes_through_host(path, inventory.host.environment) for path in paths)
    default_bytes = sum(DEFAULT_BUFFER_BYTES.values()) + HEADER_BYTES
    if not host_paths or _connections(len(gpus), host_paths, _MOST_CHANNELS) * default_bytes <= room_bytes:
        return {}
    share_bytes = room_bytes / _connections(len(gpus), host_paths, _LIMITED_CHANNELS)
    left_bytes = share_bytes - 2 * _UNUSED_BUFFER_BYTES - HEADER_BYTES
    buffer_bytes = DEFAULT_BUFFER_BYTES["NCCL_BUFFSIZE"]
    while buffer_bytes > max(left_bytes, _SMALLEST_BUFFER_BYTES):
        buffer_bytes //= 2
    return {
        "NCCL_BUFFSIZE": str(buffer_bytes),
        "NCCL_LL_BUFFSIZE": str(_UNUSED_BUFFER_BYTES),
        "NCCL_LL128_BUFFSIZE": str(_UNUSED_BUFFER_BYTES),
        "NCCL_PROTO": "Simple",
        "NCCL_MAX_NCHANNELS": str(_LIMITED_CHANNELS),
    }


def _connections(ranks: int, host_paths: int, channels: int) -> int:
    """At most: each channel has a ring and a two-way tree, and an all-to-all joins every pair."""
    return channels * (ranks + 2 * (ranks - 1)) + _CHANNELS_PER_PEER * host_paths


def _goes_through_host(path: ClaimedPath, environment: dict[str, str]) -> bool:
    if path.peer_access is False or environment.get("NCCL_P2P_DISABLE") == "1":
        return True
    # A path of unknown kind may be NVLink, which small buffers would slow.
    if path.kind is None or path.kind.startswith("NV"):
        return environment.get("NCCL_P2P_LEVEL", "").upper() in ("0", "LOC")
    return not path.is_behind_one_switch or "NCCL_P2P_LEVEL" in environment
