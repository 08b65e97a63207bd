"""Tools that list a node's RDMA ports, or test them."""

from gpuproof.readers.reader import Format

FORMATS: tuple[Format, ...] = (
    ("ibstat/ibstatus/ibv_devinfo", "network.listings", ("ca '", "ca: '", "infiniband device '", "hca_id")),
    ("perftest", "network.perftest", ("bw average[", "t_typical[", "t_avg[", "number of qps")),
)
