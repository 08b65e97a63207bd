"""The record in a node's reply, or why there is none."""

import re

from gpuproof.errors import InputError
from gpuproof.fleet.ending import STOPS
from gpuproof.fleet.launch import HostReply
from gpuproof.record.record import Record
from gpuproof.record.store import FORMAT_NAME, parse_record

# Login scripts may print before and after it.
_RECORD_LINE = re.compile(rb'\{"format":"%s".*' % FORMAT_NAME.encode())
_NOT_A_RECORD = "The node answered, but not with a record. Check its login scripts, and --command."
_RESUME = " Continue it with --resume."


def read_reply(reply: HostReply) -> tuple[Record | None, str | None]:
    """The record, and what went wrong. A check that was stopped gives both."""
    ending = reply.ending
    problem = STOPS.get(ending.stopped)
    if problem and ending.stopped == "interrupt":
        problem += _RESUME
    if line := _RECORD_LINE.search(reply.output):
        try:
            return parse_record(line[0], "The node's reply"), problem
        except InputError as error:
            # A record that the engine cut short is no fault of the node's gpuproof.
            return None, problem or (ending.explain(reply.host) if ending.cause else str(error))
    if ending.stopped == "interrupt":
        return None, problem
    no_record = f"The check gave no record, and exit status {ending.status}." if ending.status else _NOT_A_RECORD
    return None, ending.explain(reply.host, otherwise=no_record, output=reply.output)
