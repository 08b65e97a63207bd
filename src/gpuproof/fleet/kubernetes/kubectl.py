"""Running kubectl, with the user's own context."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from gpuproof.errors import GpuproofError, UnavailableError
from gpuproof.fleet.kubernetes.api_server import ApiServer, Json
from gpuproof.fleet.stopping import stoppable

# Enough for a login in a browser, which kubectl's plug-ins may ask for.
_PATIENCE_S = 120
_USED_PATHS = "^/api/v1/(nodes|namespaces),^/apis/authorization.k8s.io/"
_NO_PATH = "^$"


class KubectlError(GpuproofError):
    """kubectl's own words."""


@dataclass(frozen=True)
class Kubectl:
    options: Sequence[str] = ()

    def transform(self, manifest: Json, *words: str) -> Json:
        """What a command that changes nothing makes of a manifest."""
        command = ["kubectl", *words, *self.options, "--filename=-", "--output=json"]
        try:
            done = subprocess.run(
                command, input=json.dumps(manifest).encode(), capture_output=True, timeout=_PATIENCE_S
            )
        except subprocess.TimeoutExpired as error:
            # It may be waiting for a login, of which the user has seen nothing.
            raise KubectlError(f"no answer in {_PATIENCE_S} s, after {_complaint(error.stderr or b'')}") from error
        if done.returncode:
            raise KubectlError(_complaint(done.stderr))
        try:
            return dict(json.loads(done.stdout))
        except ValueError as error:
            first_line = done.stdout.strip().partition(b"\n")[0]
            raise KubectlError(f"its answer is no JSON, but starts with {_complaint(first_line)}") from error

    @contextmanager
    def proxy(self) -> Iterator[ApiServer]:
        """Whoever reaches the proxy has the user's rights, so it has no port, and its socket is in a private folder."""
        with TemporaryDirectory(prefix="gpuproof-") as folder:
            socket_file, error_file = Path(folder) / "api", Path(folder) / "errors"
            command = ["kubectl", "proxy", *self.options, f"--unix-socket={socket_file}", "--append-server-path"]
            # By default it rejects exec.
            command += [f"--accept-paths={_USED_PATHS}", f"--reject-paths={_NO_PATH}"]
            # In its own session it outlasts Ctrl-C. Its input closes, and so stops it, even if gpuproof is killed.
            with (
                error_file.open("wb") as errors,
                subprocess.Popen(
                    # kubectl may be a script that starts the real one.
                    stoppable(command, with_its_group=True),
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    start_new_session=True,
                ) as process,
            ):
                assert process.stdin and process.stdout
                process.stdin.write(b"\n")
                if not any(b"Starting to serve" in line for line in process.stdout):
                    raise UnavailableError(f'kubectl proxy didn\'t start: "{_complaint(error_file.read_bytes())}"')
                yield ApiServer(socket_file)


def _complaint(output: bytes) -> str:
    """Its log lines come before its last word, and only a hint at --help after it."""
    lines = [line for line in output.decode(errors="replace").strip().splitlines() if not line.startswith("See '")]
    return " ".join(lines[-1].split()) if lines else "nothing"
