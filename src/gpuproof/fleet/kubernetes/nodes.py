"""Which nodes a run is for, and which devices each offers."""

import re
from http import HTTPStatus
from urllib.parse import quote

from gpuproof.errors import InputError
from gpuproof.fleet.kubernetes.api_server import ApiError, ApiServer, Json
from gpuproof.fleet.kubernetes.obstacle import Obstacle, condition_of, reason_in
from gpuproof.hostlist import is_host_name

GPU = "nvidia.com/gpu"
# None of these can be in a host list: `pool=gpu`, `pool in (a,b)`, `nvidia.com/gpu.present`, `!spare`.
_SIGN_OF_A_SELECTOR = re.compile(r"[=(/]|^\s*!")
# Each site names its own. These are the names that the usual device plug-ins and their manuals give.
_RDMA = re.compile(
    r"rdma/.+|[^/]+/.*(?:rdma|roce(?!ss)|infiniband|mlnx|mlx|hostdev).*|mellanox\.com/.+|vpc\.amazonaws\.com/efa"
)
# A plug-in that shares the same cards between pods offers as many as it allows pods, and one gives them all.
_MOST_RDMA_CARDS = 32


def is_selector(nodes: str) -> bool:
    return _SIGN_OF_A_SELECTOR.search(nodes) is not None


def select_nodes(server: ApiServer, selector: str) -> list[str]:
    try:
        nodes = server.list_objects("/api/v1/nodes", {"labelSelector": selector}, only_metadata=True)
        names = [node["metadata"]["name"] for node in nodes]
    except ApiError as error:
        if error.status == HTTPStatus.BAD_REQUEST:
            raise InputError(
                f'{selector!r} is not a label selector: "{error.message}". Write it like pool=gpu.'
            ) from None
        raise
    if not names:
        raise InputError(f"No node has the labels {selector!r}. See kubectl get nodes --show-labels.")
    for name in names:
        if not is_host_name(name):
            raise InputError(f"The node {name!r} has too long a name for its record's file. Leave it out.")
    return names


def read_ready_node(server: ApiServer, name: str) -> Json:
    try:
        node = server.request("GET", f"/api/v1/nodes/{quote(name, safe='')}")
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            raise Obstacle("The cluster has no such node.", error.message) from error
        raise
    ready = condition_of(node.get("status", {}), "Ready")
    if ready.get("status") != "True":
        raise Obstacle("The node isn't ready.", reason_in(ready))
    return node


def devices_of(node: Json, *, with_rdma: bool) -> dict[str, int]:
    """How many to ask for of each resource, so that a pod gets all the node's GPUs, and perhaps its RDMA cards."""
    devices = {}
    for name, quantity in node["status"].get("capacity", {}).items():
        if name == GPU:
            devices[name] = _count(quantity)
        elif with_rdma and _RDMA.fullmatch(name):
            devices[name] = 1 if _count(quantity) > _MOST_RDMA_CARDS else _count(quantity)
    return {name: count for name, count in devices.items() if count}


def require_healthy(node: Json, name: str, count: int) -> None:
    """A plug-in withholds a device that it takes for faulty. To test only the others would pass the node."""
    healthy = _count(node["status"].get("allocatable", {}).get(name, "0"))
    if healthy < count:
        raise Obstacle(
            f"Kubernetes offers only {healthy} of the node's {count} {name}. Its device plug-in takes the rest for "
            "unhealthy, or isn't running: see the plug-in's log."
        )


def _count(quantity: str) -> int:
    """Kubernetes writes 1,000 as `1k`."""
    factors = {"": 1, "k": 10**3, "M": 10**6, "Ki": 2**10, "Mi": 2**20}
    whole = re.fullmatch(r"(\d+)(|k|M|Ki|Mi)", quantity)
    return int(whole[1]) * factors[whole[2]] if whole else 0
