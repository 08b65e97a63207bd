"""Making a command that reads no input end when its input closes."""

from collections.abc import Sequence


def stoppable(command: Sequence[str], *, with_its_group: bool = False) -> list[str]:
    """The command gets SIGTERM when its standard input closes after one line.

    ssh sends no signal when its connection ends, so a check would go on loading the GPUs. Closing the input also leaves
    the connection open for the record of what it had measured. The line comes first, since an ssh that passes on no
    input (-n, StdinNull, a wrapper) would stop every check at once.
    """
    # The shell becomes the command, so `$$` is its process id. `kill 0` also reaches whatever the command has started.
    target = "0" if with_its_group else "$$"
    # The first read takes the line, and the second returns when the input closes. Descriptor 3 is the input.
    watch = f"(read -r _ && {{ read -r _; kill -TERM {target}; }}) <&3 >/dev/null 2>&1"
    return ["sh", "-c", f'exec 3<&0; {watch} & exec "$@" </dev/null 3<&-', "sh", *command]
