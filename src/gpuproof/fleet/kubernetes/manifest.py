"""The pod that a node gets."""

from copy import deepcopy
from math import ceil

from gpuproof.errors import InputError
from gpuproof.fleet.kubernetes.api_server import Json
from gpuproof.fleet.kubernetes.nodes import GPU, devices_of, require_healthy
from gpuproof.fleet.kubernetes.obstacle import Obstacle
from gpuproof.fleet.kubernetes.options import PodOptions
from gpuproof.fleet.kubernetes.pod_scripts import UNATTENDED_S, container_command

CONTAINER = "gpuproof"
RUN_LABEL = "gpuproof/run"
NODE_ANNOTATION = "gpuproof/node"
_LONGEST_HOST_NAME = 63
_LONGEST_DEADLINE_S = 2**31 - 1
_EVICTING_PRIORITIES = ("system-node-critical", "system-cluster-critical")


def pod_template(image: str) -> Json:
    """What all nodes' pods share, before the user's patch."""
    container = {
        "name": CONTAINER,
        "image": image,
        "command": container_command(),
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "gpuproof", "labels": {"app.kubernetes.io/name": "gpuproof"}},
        "spec": {
            "containers": [container],
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": 5,
            # Sites name their GPU taints freely, and a node that is to be retested is often tainted as faulty.
            "tolerations": [{"operator": "Exists"}],
            # Without a size it may grow to the node's memory, and it takes only what is written to it.
            "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}],
        },
    }


def check_patched(template: Json) -> None:
    spec = template.get("spec", {})
    if not any(container.get("name") == CONTAINER for container in spec.get("containers", ())):
        raise InputError(f"--pod-patch leaves no container named {CONTAINER}. Patch that one, and don't replace it.")
    if "metadata" not in template or "namespace" in template["metadata"]:
        raise InputError("--pod-patch can't set the namespace or drop the metadata. Name a namespace with --namespace.")
    if spec.get("priorityClassName") in _EVICTING_PRIORITIES:
        raise InputError(f"With {spec['priorityClassName']}, a pod evicts others. Take it out of --pod-patch.")


def pod_for(node: Json, template: Json, options: PodOptions, *, name: str, run: str, timeout_s: float) -> Json:
    node_name = node["metadata"]["name"]
    pod = deepcopy(template)
    metadata, spec = pod["metadata"], pod["spec"]
    metadata["name"] = name
    metadata.setdefault("labels", {})[RUN_LABEL] = run
    metadata.setdefault("annotations", {})[NODE_ANNOTATION] = node_name
    # This bypasses the scheduler, which would refuse a cordoned node, and wait or evict on a busy one.
    spec["nodeName"] = node_name
    spec["hostname"] = node_name.replace(".", "-")[:_LONGEST_HOST_NAME].rstrip("-")
    # It also ends a pod that never gets as far as running its script.
    spec["activeDeadlineSeconds"] = min(ceil(timeout_s) + 2 * UNATTENDED_S, _LONGEST_DEADLINE_S)
    (container,) = (container for container in spec["containers"] if container["name"] == CONTAINER)
    _ask_for_devices(container, node, options)
    return pod


def _ask_for_devices(container: Json, node: Json, options: PodOptions) -> None:
    """What the user's patch has set stays as it is."""
    resources = container.setdefault("resources", {})
    limits = resources.setdefault("limits", {})
    patch_gives_gpus = bool(resources.get("claims")) or any(name.startswith((GPU, "nvidia.com/mig")) for name in limits)
    for name, count in devices_of(node, with_rdma=options.takes_rdma).items():
        if name in limits or (name == GPU and patch_gives_gpus):
            continue
        require_healthy(node, name, count)
        limits[name] = str(count)
        if name != GPU:
            # RDMA locks more memory than a container may, and a pod can't raise that limit.
            container.setdefault("securityContext", {}).setdefault("capabilities", {}).setdefault("add", ["IPC_LOCK"])
    if patch_gives_gpus or GPU in limits:
        return
    if options.needs_gpus:
        raise Obstacle(f"The node offers no {GPU}. Check its driver and its device plug-in.")
    # CUDA's base images ask NVIDIA's runtime for every GPU, also those that Kubernetes has given to others.
    container.setdefault("env", []).insert(0, {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"})
