"""The lines in which NCCL says how bytes travel between hosts. Match them without regard to case."""

NETWORK_LINE = r"nccl info using network (?P<network>\w+)"
CHANNEL_LINE = (
    r"nccl info (?:channel|ring|coll).{0,80} via net/(?P<network>[\w ]{1,40})/\d+(?:\(\d+\))?(?P<direct>/gdrdma)?"
)


def is_tcp(network: str) -> bool:
    return "socket" in network.lower()
