"""The whole engine against a stand-in for `kubectl proxy`, which can misbehave as a real cluster seldom does."""

import json
import queue
import socketserver
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
from wsproto import ConnectionType, WSConnection, events

from gpuproof.fleet.kubernetes import api_server, pod_connection
from gpuproof.fleet.kubernetes.engine import Kubernetes
from gpuproof.fleet.kubernetes.exec_stream import MarkedStream
from gpuproof.fleet.kubernetes.manifest import pod_template
from gpuproof.fleet.kubernetes.options import PodOptions
from gpuproof.fleet.launch import run_all
from gpuproof.fleet.replies import read_reply
from gpuproof.record.record import Record
from gpuproof.record.store import dump_record

MARK = b"\x1eended 000\x1e"
RECORD = dump_record(Record()).encode()
WHOLE = [b"\x01" + RECORD[:9], b"\x02" + MARK, b"\x01" + RECORD[9:] + MARK[:4], b"\x01" + MARK[4:]]
NODE = {"metadata": {"name": "gpu1"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}
RUNNING = {"containerStatuses": [{"name": "gpuproof", "state": {"running": {}}}]}


class Proxy(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        if "/exec?" in self.path:
            self.run_exec()
        elif "/pods?" in self.path and "watch=" in self.path:
            self.send_response(200)
            self.end_headers()
            for kind, pod in iter(self.server.changes.get, None):
                self.wfile.write(json.dumps({"type": kind, "object": pod}).encode() + b"\n")
        elif "watch=" in self.path:
            self.answer(403, {"message": "no events"})
        else:
            self.answer(200, NODE if "/nodes/" in self.path else {"items": None, "metadata": {}})

    def do_POST(self):
        pod = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, message = self.server.creations.pop(0)
        if status in (201, 504):
            self.server.pods.append(pod)
            self.server.changes.put(("ADDED", pod | {"status": RUNNING}))
        self.answer(status, {"message": message})

    def do_DELETE(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.changes.put(("DELETED", self.server.pods.pop()))
        self.answer(200, {})

    def run_exec(self):
        if self.server.messages is None:
            self.answer(500, {"message": "error dialing backend"})
            return
        socket = WSConnection(ConnectionType.SERVER)
        socket.receive_data(self.raw_requestline + str(self.headers).replace("\n", "\r\n").encode())
        self.wfile.write(socket.send(events.AcceptConnection("v5.channel.k8s.io")))
        for message in self.server.messages:
            self.wfile.write(socket.send(events.BytesMessage(message[:3], message_finished=False)))
            self.wfile.write(socket.send(events.BytesMessage(message[3:])))


@pytest.fixture
def check(monkeypatch):
    """The record and the problem of one node, whose exec sends `messages`."""
    monkeypatch.setattr(api_server, "_PAUSES_BEFORE_RETRIES_S", (0, 0, 0))
    monkeypatch.setattr(pod_connection, "_STATUS_PATIENCE_S", 0)

    class Kubectl:
        @contextmanager
        def proxy(self):
            yield api_server.ApiServer(Path(server.server_address))

    def run(messages, creations=((201, ""),)):
        server.messages, server.creations = messages, list(creations)
        template, replies = pod_template("image"), []
        template["metadata"]["namespace"] = "default"
        engine = Kubernetes(Kubectl(), template, PodOptions("image", needs_gpus=False))
        run_all(engine, {"gpu1": ["gpuproof"]}, replies.append, parallel=1, timeout_s=30)
        assert server.pods == []
        return read_reply(replies[0])

    # A socket's path must be short.
    with (
        tempfile.TemporaryDirectory() as folder,
        socketserver.ThreadingUnixStreamServer(f"{folder}/api", Proxy) as server,
    ):
        server.daemon_threads, server.pods, server.changes = True, [], queue.Queue()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield run
        server.changes.put(None)
        server.shutdown()


def test_a_record_arrives_in_pieces(check):
    assert check(WHOLE) == (Record(), None)


def test_a_stream_that_loses_its_end_but_reports_success_is_known_to_have_broken(check):
    record, problem = check([b"\x01" + RECORD[:-5], b'\x03{"status":"Success"}'])
    assert record is None
    assert problem.startswith("The connection to the pod broke.")


def test_a_refused_exec_is_quoted(check):
    assert check(None) == (None, 'Nothing could be started in the pod. Kubernetes says: "error dialing backend"')


def test_a_busy_server_and_a_lost_answer_still_make_one_pod(check):
    assert check(WHOLE, [(429, "later"), (504, "timeout"), (409, "already exists")]) == (Record(), None)


def test_a_quota_is_quoted(check):
    assert check(WHOLE, [(403, "exceeded quota")])[1].endswith('Kubernetes says: "exceeded quota"')


def test_the_mark_is_found_and_kept_back_wherever_the_stream_is_cut():
    sent = b"a\x1eb\n" + MARK.replace(b"000", b"137") + b"later"
    for cut in range(len(sent)):
        stream, read = MarkedStream(), b""
        for piece in (sent[:cut], sent[cut:]):
            stream.add(piece)
            read += stream.read()
        assert (read, stream.status) == (b"a\x1eb\n", 137)
