"""The site's own NCCL settings, and the few that a worker gets in their place."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpuproof.node.cuda.host import read_system_file
from gpuproof.node.cuda.node import HARMFUL_SETTINGS
from gpuproof.record.ports import Port

_NEEDED_SETTINGS = {
    "CUDA_MODULE_LOADING": "LAZY",
    # Only a ring loads each port evenly, so that the bus bandwidth can be held against the port's rate.
    "NCCL_ALGO": "Ring",
    # Within a rack's NVLink domain, no byte would touch a port.
    "NCCL_MNNVL_ENABLE": "0",
    # It would listen on more ports, and keep in touch with every earlier partner.
    "NCCL_RAS_ENABLE": "0",
    "NCCL_DEBUG": "INFO",
    "NCCL_DEBUG_SUBSYS": "INIT,ENV",
}
# Such a file holds rings through all of a node's GPUs, and a worker sees only one.
_GRAPH_FILE = "NCCL_GRAPH_FILE"
_CHANNEL_SETTINGS = ("NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS", "NCCL_MIN_CTAS", "NCCL_MAX_CTAS")
# NCCL gives a lone GPU 4 channels for a 400G port, each on one SM. So few might set the pace in place of the port.
_LEAST_CHANNELS = "8"


def read_site_settings() -> dict[str, str]:
    """As NCCL finds them: the environment counts first, then the user's file, and then the machine's."""
    users_file = os.environ.get("NCCL_CONF_FILE") or Path(os.environ.get("HOME", "/"), ".nccl.conf")
    settings = dict(os.environ)
    for path in (Path(users_file).absolute(), "/etc/nccl.conf"):
        for line in read_system_file(path).splitlines():
            name, _, value = line.partition("=")
            settings.setdefault(name, value)
    return settings


def is_allowed(port: Port, site: Mapping[str, str]) -> bool:
    """By NCCL_IB_HCA, a list of prefixes such as `mlx5_1:1`. `^` makes it exclude them, and `=` means whole names."""
    choice = site.get("NCCL_IB_HCA", "")
    excludes, choice = choice.startswith("^"), choice.removeprefix("^")
    is_exact, choice = choice.startswith("="), choice.removeprefix("=")
    if not choice or not _obeys_choice(port):
        return True
    for entry in choice.split(","):
        device, number, *_ = f"{entry}:".split(":")
        is_named = port.device == device if is_exact else port.device.startswith(device)
        if device and is_named and number in ("", str(port.number)):
            return not excludes
    return excludes


def worker_environment(site: Mapping[str, str], gpu_uuid: str, ports: Sequence[Port]) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if name not in (*HARMFUL_SETTINGS, _GRAPH_FILE)}
    environment |= _NEEDED_SETTINGS
    environment["CUDA_VISIBLE_DEVICES"] = gpu_uuid
    if not any(name in site for name in _CHANNEL_SETTINGS):
        environment["NCCL_MIN_NCHANNELS"] = _LEAST_CHANNELS
    # A communicator knows only its own GPUs, so two GPUs on one PCIe switch would each take the same port, or both.
    if ports and all(_obeys_choice(port) and is_allowed(port, site) for port in ports):
        environment["NCCL_IB_HCA"] = "=" + ",".join(f"{port.device}:{port.number}" for port in ports)
    return environment


def _obeys_choice(port: Port) -> bool:
    """EFA's plug-in deals out the ports by itself."""
    return port.link_layer != "EFA"
