"""What a run must be allowed. deploy/kubernetes/role.yaml grants just this."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuproof.errors import InputError
from gpuproof.fleet.kubernetes.api_server import ApiServer


class Permission(NamedTuple):
    verb: str
    resource: str


TO_SELECT_NODES = Permission("list", "nodes")
TO_RUN_PODS = (
    Permission("get", "nodes"),
    Permission("create", "pods"),
    Permission("list", "pods"),
    Permission("watch", "pods"),
    Permission("delete", "pods"),
    # An exec over a WebSocket is a GET, and newer servers ask for `create` as well.
    Permission("get", "pods/exec"),
    Permission("create", "pods/exec"),
    Permission("watch", "events"),
)


def require_permissions(server: ApiServer, namespace: str, needed: Sequence[Permission]) -> None:
    missing = [" ".join(permission) for permission in needed if not _is_allowed(server, namespace, permission)]
    if missing:
        raise InputError(
            f"Kubernetes doesn't allow you to {', '.join(missing)} (in the namespace {namespace!r}). Name another "
            "with --namespace, or ask for the role in gpuproof's deploy/kubernetes/role.yaml."
        )


def _is_allowed(server: ApiServer, namespace: str, permission: Permission) -> bool:
    resource, _, subresource = permission.resource.partition("/")
    attributes = {"verb": permission.verb, "resource": resource, "subresource": subresource}
    if resource != "nodes":
        attributes["namespace"] = namespace
    review = {"spec": {"resourceAttributes": attributes}}
    answer = server.request("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)
    return bool(answer["status"]["allowed"])
