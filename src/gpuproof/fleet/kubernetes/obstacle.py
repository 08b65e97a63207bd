"""Why a node's pod can't run."""

from gpuproof.fleet.kubernetes.api_server import Json


class Obstacle(Exception):
    """It concerns one node, and the run goes on."""

    def __init__(self, cause: str, message: str = "") -> None:
        self.cause = cause
        self.message = message
        """Kubernetes' own words."""


def reason_in(state: Json) -> str:
    """The reason and the message of a status, a condition, a container's state or an event."""
    return ": ".join(state[key] for key in ("reason", "message") if state.get(key))


def condition_of(status: Json, kind: str) -> Json:
    return next((condition for condition in status.get("conditions") or () if condition["type"] == kind), {})
