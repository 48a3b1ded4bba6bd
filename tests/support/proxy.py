"""A proxy on loopback that speaks HTTP or SOCKS 5. Whatever host it is asked for, it connects to loopback."""

import base64
import contextlib
import select
import socket
import socketserver
import threading
from urllib.parse import urlsplit


class ProxyServer(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, socks=False, login=""):
        super().__init__(("127.0.0.1", 0), _Socks if socks else _Http)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.login = login
        """`user:password`, if it wants them."""
        self.hosts = []
        """Those that it was asked for, one for each connection."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    rbufsize = 0

    def relay(self, host, port, first=b""):
        self.server.hosts.append(host)
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as far:
            far.sendall(first)
            other = {far: self.connection, self.connection: far}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)


class _Http(_Handler):
    def handle(self):
        if not (first := self.rfile.read(1)).isalpha():
            self.connection.recv(4096)
            self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            return
        method, target, version = (first + self.rfile.readline()).decode().split()
        headers = b"".join(iter(self.rfile.readline, b"\r\n"))
        if self.server.login and base64.b64encode(self.server.login.encode()) not in headers:
            self.wfile.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            self.rfile.read()
        elif method == "CONNECT":
            url = urlsplit(f"//{target}")
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.relay(url.hostname, url.port)
        else:
            # Later requests on this connection would need their first lines rewritten too, so there are none.
            url = urlsplit(target)
            line = f"{method} {target.partition(url.netloc)[2]} {version}\r\nConnection: close\r\n"
            self.relay(url.hostname, url.port, line.encode() + headers + b"\r\n")


class _Socks(_Handler):
    def counted(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def handle(self):
        if self.rfile.read(1) != b"\5":
            return
        self.counted()
        self.wfile.write(b"\5\2" if self.server.login else b"\5\0")
        if self.server.login and self.rfile.read(1):
            right = b":".join([self.counted(), self.counted()]).decode() == self.server.login
            self.wfile.write(b"\1\0" if right else b"\1\1")
        if self.rfile.read(4) == b"\5\1\0\3":
            host, port = self.counted().decode(), int.from_bytes(self.rfile.read(2))
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            self.relay(host, port)
