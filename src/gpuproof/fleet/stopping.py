"""Making a command that reads no input end when its input closes."""

from collections.abc import Sequence

# ssh sends no signal when its connection ends, so a check would go on loading the GPUs. This stops it when its
# standard input closes, which also leaves the connection open for the record of what it had measured. It first
# waits for a line, since an ssh that passes on no input (-n, StdinNull, a wrapper) would stop every check at once.
_STOP_WHEN_INPUT_ENDS = (
    'exec 3<&0; (read -r _ && { read -r _; kill -TERM $$; }) <&3 >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'
)


def stoppable(command: Sequence[str]) -> list[str]:
    """The command gets SIGTERM when its standard input closes after one line."""
    return ["sh", "-c", _STOP_WHEN_INPUT_ENDS, "sh", *command]
