"""The agent that `network` starts on each node."""

import os

from gpuproof.errors import UnavailableError
from gpuproof.node.network.agent import serve
from gpuproof.node.network.protocol import Transport
from gpuproof.record.agent_messages import AgentSettings


def run_agent() -> None:
    serve(_open_transport)


def _open_transport(settings: AgentSettings) -> Transport:
    if settings.transport == "tcp":
        from gpuproof.node.network.tcp import TcpTransport

        return TcpTransport(settings.interface)
    from gpuproof.node.cuda.network import open_nccl_transport

    if settings.interface:
        # NCCL's ranks meet over this interface. Without the = it would be a prefix.
        os.environ["NCCL_SOCKET_IFNAME"] = f"={settings.interface}"
    try:
        return open_nccl_transport(settings.gpus)
    except UnavailableError as error:
        if "--transport tcp" in str(error):
            raise
        raise UnavailableError(f"{error} To test the network without GPUs, pass --transport tcp.") from error
