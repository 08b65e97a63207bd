"""The arguments with which `check_fleet` and `check_network` reach the nodes."""

import re
from collections.abc import Sequence

from gpuproof.api.arguments import StrPath, of_type, optional_path_of, words_of
from gpuproof.errors import InputError
from gpuproof.fleet.kubernetes.options import PodOptions

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def command_of(command: str | Sequence[str]) -> list[str]:
    words = words_of("--command", command)
    if not words:
        raise InputError("--command is empty. Name gpuproof as the nodes know it, such as /opt/venv/bin/gpuproof.")
    return words


def pod_options_of(
    kubernetes: bool,
    image: str | None,
    namespace: str | None,
    pod_patch: StrPath | None,
    *,
    needs_gpus: bool,
    takes_rdma: bool,
) -> PodOptions | None:
    if not kubernetes:
        if any(value is not None for value in (image, namespace, pod_patch)):
            raise InputError("--image, --namespace and --pod-patch are for --kubernetes. Drop them, or use that.")
        return None
    if image is None or not of_type("image", image, str, "the image's name").strip():
        raise InputError("--kubernetes needs --image, an image that holds gpuproof. Its Containerfile builds one.")
    if namespace is not None and not _NAMESPACE.fullmatch(of_type("namespace", namespace, str, "its name")):
        raise InputError(f"--namespace: {namespace!r} is not a namespace's name. See kubectl get namespaces.")
    return PodOptions(image, namespace, optional_path_of("pod_patch", pod_patch), needs_gpus, takes_rdma)
