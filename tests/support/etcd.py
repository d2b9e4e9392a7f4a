"""Real etcd members on loopback, and a proxy that can cut a master off from them."""

import base64
import contextlib
import http.client
import http.server
import json
import select
import socket
import socketserver
import ssl
import subprocess
import threading

from harness import free_port, wait_for


def encode(data):
    return base64.b64encode(data if isinstance(data, bytes) else data.encode()).decode()


class Etcd:
    def __init__(self, spawn, size, *flags, tls=None, key=None):
        self.spawn, self.flags, self.tls, self.key = spawn, flags, tls, key
        ports = set()
        while len(ports) < 2 * size:
            ports.add(free_port())
        self.ports, self.peer_ports = sorted(ports)[:size], sorted(ports)[size:]
        self.urls = [f"http{'s' if tls else ''}://127.0.0.1:{port}" for port in self.ports]
        self.endpoints = ",".join(self.urls)
        self.members = {}
        self.start(*range(size))

    def start(self, *members):
        peers = [f"http://127.0.0.1:{port}" for port in self.peer_ports]
        for i in members:
            flags = [
                f"--name=m{i}",
                f"--data-dir=etcd{self.ports[i]}",
                f"--listen-client-urls={self.urls[i]}",
                f"--advertise-client-urls={self.urls[i]}",
                f"--listen-peer-urls={peers[i]}",
                f"--initial-advertise-peer-urls={peers[i]}",
                "--initial-cluster=" + ",".join(f"m{j}={peer}" for j, peer in enumerate(peers)),
                "--heartbeat-interval=50",
                "--election-timeout=500",
                "--unsafe-no-fsync",  # Or a busy disk would pass for an outage.
            ]
            self.members[i] = self.spawn(["etcd", *flags, *self.flags], stderr=subprocess.DEVNULL)
        for i in members:
            wait_for(lambda i=i: self.answers(i))

    def kill(self, *members):
        for i in members:
            self.members[i].kill()
            self.members.pop(i).wait()

    def answers(self, member):
        with contextlib.suppress(OSError, http.client.HTTPException):
            return "header" in self.call("kv/range", member, key=encode("x"))

    def call(self, path, member=None, **fields):
        port = self.ports[min(self.members) if member is None else member]
        if self.tls:
            context = ssl.create_default_context(cafile=self.tls)
            if self.key:
                context.load_cert_chain(self.tls, self.key)
            connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=10, context=context)
        else:
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
        with contextlib.closing(connection):
            connection.request("POST", "/v3/" + path, json.dumps(fields))
            return json.load(connection.getresponse())

    def leader(self):
        statuses = {i: self.call("maintenance/status", i) for i in self.members}
        return next(i for i, s in statuses.items() if s["leader"] == s["header"]["member_id"])

    def keys(self, prefix):
        found = self.call("kv/range", key=encode(prefix), range_end=encode(prefix + "\x7f"))
        return {
            base64.b64decode(kv["key"]).decode(): base64.b64decode(kv["value"])
            for kv in found.get("kvs", [])
        }

    def put(self, key, value):
        assert "header" in self.call("kv/put", key=encode(key), value=encode(value))


class Proxy(socketserver.ThreadingTCPServer):
    """Passes requests on. It drops each reply for whose request `drops` is true."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.drops = port, lambda request: False
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, near, _):
        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self.port)) as far,
        ):
            dropping = False
            while True:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(1 << 20)):
                    return
                if source is near:
                    dropping = dropping or self.drops(data)
                    far.sendall(data)
                elif not dropping:
                    near.sendall(data)


class Gateway(http.server.ThreadingHTTPServer):
    """Stands for another version's gateway. `edit` may give its own status and body for a reply."""

    def __init__(self, port, edit):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                request = self.rfile.read(int(self.headers["Content-Length"]))
                with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as etcd:
                    etcd.request("POST", self.path, request, dict(self.headers))
                    reply = etcd.getresponse()
                    status, body = reply.status, reply.read()
                if edited := edit(self, body):
                    status, body = edited[0], json.dumps(edited[1]).encode()
                with contextlib.suppress(OSError):
                    self.send_response(status)
                    self.send_header("Content-Length", len(body))
                    self.send_header("Connection", "close")
                    self.end_headers()
                    self.wfile.write(body)

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
