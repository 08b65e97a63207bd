"""What the agents of a network test do with their transports, without the agents."""

from concurrent.futures import ThreadPoolExecutor

from gpuproof.record.meetings import Meeting


def meet(transports, rails, is_all_reduce=False):
    """For each transport its meetings, with the ids exchanged: a ring through all of them on each rail."""
    count = len(transports)
    meetings = [
        [Meeting(rail=rail, rank=rank, rank_count=count, is_all_reduce=is_all_reduce) for rail in rails]
        for rank in range(count)
    ]
    with ThreadPoolExecutor(count) as pool:
        rendezvous_ids = list(pool.map(lambda transport, own: transport.offer(own), transports, meetings))
    for rank, own in enumerate(meetings):
        for place, meeting in enumerate(own):
            meeting.first_rendezvous_id, meeting.next_rendezvous_id = (
                rendezvous_ids[0][place],
                rendezvous_ids[(rank + 1) % count][place],
            )
    return meetings


def run_round(transports, rails, is_all_reduce=False):
    """For each transport, its outcome on each rail."""
    meetings = meet(transports, rails, is_all_reduce)
    with ThreadPoolExecutor(len(transports)) as pool:
        list(pool.map(lambda transport, own: transport.connect(own), transports, meetings))
        return list(pool.map(lambda transport: transport.run(), transports))
