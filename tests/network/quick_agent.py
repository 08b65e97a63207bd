"""The real agent and the real tcp transport, with short rounds.

usage: python quick_agent.py [CALL:SIGNAL:NUMBER] agent

`run:KILL:2` has it send itself that signal at its second call of `run`. With HANG, the call never returns.
"""

import os
import signal
import sys
from itertools import count

from gpuproof.node.network.agent import serve
from gpuproof.node.network.tcp import TcpTransport
from gpuproof.node.network.tcp_flow import Timing

QUICK = Timing(warm_up_s=0.01, measured_s=0.05, tail_s=0.01, patience_s=float(os.environ.get("PATIENCE_S", 10)))


def open_transport(settings):
    transport = TcpTransport(settings.interface, QUICK)
    for mishap in sys.argv[1:-1]:
        arrange(transport, *mishap.split(":"))
    return transport


def arrange(transport, call, signal_name, number):
    method, calls = getattr(transport, call), count(1)

    def after_mishap(*arguments):
        if next(calls) == int(number):
            if signal_name == "HANG":
                signal.pause()
            os.kill(os.getpid(), signal.Signals[f"SIG{signal_name}"])
        return method(*arguments)

    setattr(transport, call, after_mishap)


if __name__ == "__main__":
    serve(open_transport)
