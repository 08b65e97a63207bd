"""The two shell scripts that run in a pod.

Its container only waits, and the command is started in it by exec. A container's own streams wouldn't do: attaching
loses early output, and logs merge both streams and rotate. The scripts talk to each other through two files.
"""

import re
from collections.abc import Sequence

# It follows the command's output on both streams, with its exit status. Without it, output may have been lost.
END_MARK = re.compile(rb"\x1eended (\d{3})\x1e")
END_MARK_BYTES = len(b"\x1eended 000\x1e")

# How long a pod waits for its command to start, and for it to end once its input has closed.
UNATTENDED_S = 30
_PID_FILE, _INPUT_CLOSED_FILE = "/dev/shm/.gpuproof-pid", "/dev/shm/.gpuproof-input-closed"
# A pod outlives a killed gpuproof, so it must end by itself. It counts down, except while the command runs with its
# input open, and ends at once when the exec has gone. Kubernetes would turn a `$$` here into `$`.
_WAIT_FOR_THE_COMMAND = f"""\
trap 'exit 0' TERM
left={UNATTENDED_S}
while [ "$left" -gt 0 ]; do
  sleep 1 & wait $!
  left=$((left - 1))
  if [ -s {_PID_FILE} ]; then
    read -r pid <{_PID_FILE}
    kill -0 "$pid" 2>/dev/null || exit 0
    [ -e {_INPUT_CLOSED_FILE} ] || left={UNATTENDED_S}
  fi
done
"""
# An exec that ends can lose the output that is still on its way. cat keeps this one alive until gpuproof has seen
# both marks and left. The sleep serves where gpuproof closed the input earlier, to stop the command.
_RUN_THE_COMMAND = f"""\
echo $$ >{_PID_FILE}
{{ cat; : >{_INPUT_CLOSED_FILE}; }} | {{
  "$@"
  mark=$(printf '\\036ended %03d\\036' $?)
  printf %s "$mark" >&2
  printf %s "$mark"
}}
sleep 2
"""


def container_command() -> list[str]:
    return ["sh", "-c", _WAIT_FOR_THE_COMMAND]


def exec_command(command: Sequence[str]) -> list[str]:
    """What to exec in the pod so that it runs `command`."""
    return ["sh", "-c", _RUN_THE_COMMAND, "sh", *command]
