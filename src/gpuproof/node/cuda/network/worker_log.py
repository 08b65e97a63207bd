"""What NCCL's log says of the way that a worker's bytes took."""

import os
import re
import tempfile

from gpuproof.nccl_log import CHANNEL_LINE, NETWORK_LINE, is_tcp


class WorkerLog:
    """A file without a name, so that even a killed agent leaves none behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self.path = f"{os.path.realpath('/proc/self')}/fd/{self._file.fileno()}"
        self.network: str | None = None
        self.uses_gpudirect: bool | None = None

    def read(self) -> None:
        """The first answer stands: once its port has gone down, a new worker would fall back to sockets."""
        if self.uses_gpudirect is not None or (self.network and is_tcp(self.network)):
            return
        size_bytes = os.fstat(self._file.fileno()).st_size
        text = os.pread(self._file.fileno(), size_bytes, 0).decode(errors="replace")
        if self.network is None and (chosen := re.search(NETWORK_LINE, text, re.IGNORECASE)):
            self.network = chosen["network"]
        channels = [line for line in re.finditer(CHANNEL_LINE, text, re.IGNORECASE) if not is_tcp(line["network"])]
        if channels:
            self.network = channels[0]["network"]
            # Older GPUs receive by GPUDirect and send without it, by design.
            self.uses_gpudirect = any(line["direct"] for line in channels)

    def close(self) -> None:
        self._file.close()
