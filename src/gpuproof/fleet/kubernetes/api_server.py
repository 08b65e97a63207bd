"""Requests to Kubernetes' API, through the socket of `kubectl proxy`."""

import json
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from gpuproof.errors import UnavailableError

Json = dict[str, Any]

_PATIENCE_S = 30
# The server ends a watch after this long, which tells one that is merely quiet from one that has died.
_WATCH_S = 120
_PAUSES_BEFORE_RETRIES_S = (0.5, 1, 2, 4)
_PAGE_SIZE = 500
# A node's whole object lists its images, and is tens of kilobytes.
_ONLY_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"


class ApiError(UnavailableError):
    def __init__(self, status: int | None, message: str) -> None:
        super().__init__(f'A request to Kubernetes failed: "{message}". Try kubectl get nodes.')
        self.status = status
        """None if there was no answer."""
        self.message = message

    @property
    def is_transient(self) -> bool:
        """Whether the server was only busy or away. Pods that are made at once also conflict over a quota."""
        if self.status == HTTPStatus.CONFLICT:
            return not self.already_exists
        if self.status is None:
            return True
        return self.status == HTTPStatus.TOO_MANY_REQUESTS or self.status >= HTTPStatus.INTERNAL_SERVER_ERROR

    @property
    def already_exists(self) -> bool:
        return self.status == HTTPStatus.CONFLICT and "already exists" in self.message


class ProxyGoneError(ApiError):
    @property
    def is_transient(self) -> bool:
        return False


@dataclass(frozen=True)
class ApiServer:
    socket_file: Path

    def connect(self, timeout_s: float = _PATIENCE_S) -> socket.socket:
        connected = socket.socket(socket.AF_UNIX)
        try:
            connected.settimeout(timeout_s)
            connected.connect(str(self.socket_file))
        except OSError as error:
            connected.close()
            raise ProxyGoneError(None, f"kubectl proxy can't be reached: {error.strerror or error}") from error
        return connected

    def request(self, method: str, path: str, body: Json | None = None, *, accept: str = "application/json") -> Json:
        pauses = list(_PAUSES_BEFORE_RETRIES_S)
        give_up_at = time.monotonic() + _PATIENCE_S
        while True:
            try:
                with self._response(method, path, body, accept, _PATIENCE_S) as response:
                    return dict(json.load(response))
            except ApiError as error:
                if not (error.is_transient and pauses and time.monotonic() < give_up_at):
                    raise
            time.sleep(pauses.pop(0))

    def list_objects(self, path: str, selectors: Mapping[str, str], *, only_metadata: bool = False) -> Iterator[Json]:
        accept = _ONLY_METADATA if only_metadata else "application/json"
        query = {**selectors, "limit": _PAGE_SIZE}
        while True:
            page = self.request("GET", f"{path}?{urlencode(query)}", accept=accept)
            yield from page["items"] or ()
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    def watch(self, path: str, selectors: Mapping[str, str]) -> Iterator[tuple[str, Json]]:
        """Each object as it is now, and then each change, such as `DELETED`, until the server ends the watch."""
        query = urlencode({**selectors, "watch": "true", "timeoutSeconds": _WATCH_S})
        with self._response("GET", f"{path}?{query}", None, "application/json", _WATCH_S + _PATIENCE_S) as response:
            for line in response:
                change = json.loads(line)
                if change["type"] == "ERROR":
                    raise ApiError(change["object"].get("code"), change["object"].get("message", ""))
                yield change["type"], change["object"]

    @contextmanager
    def _response(
        self, method: str, path: str, body: Json | None, accept: str, timeout_s: float
    ) -> Iterator[HTTPResponse]:
        connection = HTTPConnection("localhost")
        connection.sock = self.connect(timeout_s)
        headers = {"Accept": accept, "Content-Type": "application/json", "User-Agent": "gpuproof"}
        try:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                raise ApiError(response.status, message_in(response.read()) or response.reason)
            yield response
        except (OSError, HTTPException, ValueError) as error:
            raise ApiError(None, str(error)) from error
        finally:
            connection.close()


def message_in(answer: bytes) -> str:
    """The message of a `Status` object, or the plain text with which a proxy on the way has answered."""
    try:
        text = json.loads(answer)["message"]
    except (ValueError, KeyError, TypeError):
        text = answer.decode(errors="replace")
    return " ".join(str(text).split())
