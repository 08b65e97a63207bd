"""How a host's command ended, and the words for it."""

import re
from dataclasses import dataclass
from typing import Literal

from gpuproof.units import MIB, format_size

# A hundred times a record of 8 GPUs. It keeps a node that prints without end from filling the disk.
MAX_OUTPUT_BYTES = 64 * MIB
# Only the end of the standard error is ever quoted.
KEPT_ERROR_BYTES = 8192
_QUOTED_LINES = 3
_QUOTED_CHARACTERS = 400
# A failed pull names the image four times before it gives the cause.
_QUOTED_REASON_CHARACTERS = 1000

StopReason = Literal["finished", "timeout", "flood", "interrupt"]

STOPS: dict[StopReason | None, str] = {
    "timeout": "The check ran out of time, and was stopped. Raise --timeout if the node is only slow.",
    "interrupt": "The run was interrupted.",
    "flood": f"The node printed over {format_size(MAX_OUTPUT_BYTES)}, and was cut off. Check its login scripts.",
}
_NO_COMMAND = "gpuproof isn't on the node's PATH, or can't be run. Install it there, or name it with --command."
_SHELL_STATUSES: dict[int | None, str] = {126: _NO_COMMAND, 127: _NO_COMMAND}


@dataclass(frozen=True)
class Ending:
    status: int | None = None
    """None if the command never started, or its end wasn't seen."""
    errors: bytes = b""
    """The end of its standard error, and of the engine's."""
    cause: str | None = None
    """What the engine knows to have gone wrong, in its own terms."""
    kubernetes_says: str = ""
    stopped: StopReason | None = None
    """Why it was stopped from here."""

    def explain(self, host: str, *, otherwise: str | None = None, output: bytes = b"") -> str:
        """Why the command didn't do its work. `otherwise` serves where nothing but its exit status is known."""
        cause = STOPS.get(self.stopped) or self.cause or _SHELL_STATUSES.get(self.status) or otherwise
        if cause is None:
            cause = "gpuproof never started." if self.status is None else f"gpuproof exited with status {self.status}."
        source, words = "Its last output", _last_words(self.errors) or _last_words(output)
        if self.kubernetes_says:
            source, words = "Kubernetes says", " ".join(self.kubernetes_says.split())[:_QUOTED_REASON_CHARACTERS]
        # Without its name, a node shares one entry of the report with all that say the same.
        words = re.sub(rf"(?<![\w.-]){re.escape(host)}(?![\w-])", "HOST", words)
        return cause + (f' {source}: "{words}"' if words else "")


def _last_words(output: bytes) -> str:
    lines = output.strip()[-_QUOTED_CHARACTERS:].decode(errors="replace").splitlines()
    return " ".join(" ".join(lines[-_QUOTED_LINES:]).split())
