"""Making a command that reads no input end when its input closes."""

from collections.abc import Sequence


def stoppable(command: Sequence[str], *, with_its_group: bool = False) -> list[str]:
    """The command gets SIGTERM when its standard input closes after one line.

    ssh sends no signal when its connection ends, so a check would go on loading the GPUs. Closing the input also leaves
    the connection open for the record of what it had measured. The line comes first, since an ssh that passes on no
    input (-n, StdinNull, a wrapper) would stop every check at once.
    """
    target = "0" if with_its_group else "$$"
    watch = f"(read -r _ && {{ read -r _; kill -TERM {target}; }}) <&3 >/dev/null 2>&1"
    return ["sh", "-c", f'exec 3<&0; {watch} & exec "$@" </dev/null 3<&-', "sh", *command]
