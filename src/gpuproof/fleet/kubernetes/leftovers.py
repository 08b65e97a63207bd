"""The pods of a killed run, which hold their nodes' GPUs for a while and then stay listed."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection

from gpuproof.fleet.kubernetes.api_server import ApiServer
from gpuproof.fleet.kubernetes.manifest import NODE_ANNOTATION, RUN_LABEL
from gpuproof.fleet.kubernetes.pod_scripts import UNATTENDED_S
from gpuproof.fleet.kubernetes.pod_state import RETRY_PATIENCE_S, PodState

_PATIENCE_S = UNATTENDED_S + 10
_PAUSE_S = 2
# A live run would have given up on such a pod by now. It never runs its script, so it can't end by itself.
_ABANDONED_AFTER_S = RETRY_PATIENCE_S + 5


def remove_leftovers(server: ApiServer, pods_path: str, nodes: Collection[str], delete: Callable[[str], None]) -> None:
    """Wait for other runs' pods on these nodes to end, and delete them. Those of a live run are left alone."""
    states: dict[str, PodState] = defaultdict(PodState)
    deleted: set[str] = set()
    give_up_at = time.monotonic() + _PATIENCE_S
    while True:
        some_hold_gpus = False
        for pod in server.list_objects(pods_path, {"labelSelector": RUN_LABEL}):
            name = pod["metadata"]["name"]
            if pod["metadata"].get("annotations", {}).get(NODE_ANNOTATION) not in nodes:
                continue
            states[name].note_pod("MODIFIED", pod)
            has_ended = pod["status"].get("phase") in ("Succeeded", "Failed")
            some_hold_gpus |= not has_ended
            if name not in deleted and (has_ended or states[name].has_been_stuck_for(_ABANDONED_AFTER_S)):
                deleted.add(name)
                delete(name)
        if not some_hold_gpus or time.monotonic() >= give_up_at:
            return
        time.sleep(_PAUSE_S)
