"""The `nccl` transport: GPU to GPU between nodes, by whatever network the site has set NCCL up for."""

from gpuproof.node.cuda.network.transport import open_nccl_transport

__all__ = ["open_nccl_transport"]
