"""The pod that a node gets.

Its container only waits, and the command is started in it by exec. A container's own streams wouldn't do: attaching
loses early output, and logs merge both streams and rotate.
"""

import re
from collections.abc import Sequence
from copy import deepcopy
from math import ceil

from gpuproof.errors import InputError
from gpuproof.fleet.kubernetes.api_server import Json
from gpuproof.fleet.kubernetes.nodes import GPU, devices_of, require_healthy
from gpuproof.fleet.kubernetes.obstacle import Obstacle
from gpuproof.fleet.kubernetes.options import PodOptions

CONTAINER = "gpuproof"
RUN_LABEL = "gpuproof/run"
NODE_ANNOTATION = "gpuproof/node"
# It follows the command's output on both streams, with its exit status. Without it, output may have been lost.
END_MARK = re.compile(rb"\x1eended (\d{3})\x1e")
END_MARK_BYTES = len(b"\x1eended 000\x1e")

# How long a pod waits for its command to start, and for it to end once its input has closed.
UNATTENDED_S = 30
_PID_FILE, _INPUT_CLOSED_FILE = "/dev/shm/.gpuproof-pid", "/dev/shm/.gpuproof-input-closed"
# A pod outlives a killed gpuproof, so it ends by itself. Kubernetes would turn a `$$` here into `$`.
_WAIT_FOR_THE_COMMAND = f"""\
trap 'exit 0' TERM
left={UNATTENDED_S}
while [ "$left" -gt 0 ]; do
  sleep 1 & wait $!
  left=$((left - 1))
  if [ -s {_PID_FILE} ]; then
    read -r pid <{_PID_FILE}
    kill -0 "$pid" 2>/dev/null || exit 0
    [ -e {_INPUT_CLOSED_FILE} ] || left={UNATTENDED_S}
  fi
done
"""
# An exec that ends can lose what is still on its way. With cat, it lasts until the reader has seen the marks and left.
_RUN_THE_COMMAND = f"""\
echo $$ >{_PID_FILE}
{{ cat; : >{_INPUT_CLOSED_FILE}; }} | {{
  "$@"
  mark=$(printf '\\036ended %03d\\036' $?)
  printf %s "$mark" >&2
  printf %s "$mark"
}}
sleep 2
"""
_EVICTING_PRIORITIES = ("system-node-critical", "system-cluster-critical")


def marked(command: Sequence[str]) -> list[str]:
    """What to exec in the pod so that it runs `command`."""
    return ["sh", "-c", _RUN_THE_COMMAND, "sh", *command]


def pod_template(image: str) -> Json:
    """What all nodes' pods share, before the user's patch."""
    container = {
        "name": CONTAINER,
        "image": image,
        "command": ["sh", "-c", _WAIT_FOR_THE_COMMAND],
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
    # This passes the scheduler by, which would refuse a cordoned node, and wait or evict on a busy one.
    spec["nodeName"] = node_name
    spec["hostname"] = node_name.replace(".", "-")[:63].rstrip("-")
    # It also ends a pod that never gets as far as running its script.
    spec["activeDeadlineSeconds"] = min(ceil(timeout_s) + 2 * UNATTENDED_S, 2**31 - 1)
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
