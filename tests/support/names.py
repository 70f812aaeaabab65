"""A DNS server on loopback that gives every name the same addresses."""

import socket
import socketserver
import struct
import threading
from contextlib import contextmanager

A_RECORD = b"\0\1\0\1"


class _Answer(socketserver.BaseRequestHandler):
    def handle(self):
        query, connection = self.request
        question, known = query[12 : query.index(0, 12) + 5], self.server.addresses
        given = known if question.endswith(A_RECORD) else []
        self.server.queries += question.endswith(A_RECORD)
        head = query[:2] + struct.pack(">5H", 0x8580 if known else 0x8583, 1, len(given), 0, 0)
        records = (
            b"\xc0\x0c" + A_RECORD + struct.pack(">IH", 0, 4) + socket.inet_aton(each) for each in given
        )
        connection.sendto(head + question + b"".join(records), self.client_address)


@contextmanager
def name_server():
    with socketserver.UDPServer(("127.0.0.1", 0), _Answer) as server:
        server.addresses, server.queries = [], 0
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
