"""An OpenAI-compatible embedding server on loopback. A text's vector counts its words."""

import json
import re
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked, server = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        server.keys.add(self.headers["Authorization"])
        rows = [dict(index=index, embedding=server.vector(text)) for index, text in enumerate(asked["input"])]
        status, body = server.instead(asked["input"]) or (200, json.dumps({"data": rows[::-1]}))
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    def __init__(self, dimensions):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.dimensions, self.keys = f"http://127.0.0.1:{self.server_port}/v1", dimensions, set()
        self.instead = lambda texts: None
        """May return a status and a body."""

    def vector(self, text):
        vector = [0] * self.dimensions
        for word in re.findall(r"\w+", text.lower()):
            vector[zlib.crc32(word.encode()) % self.dimensions] += 1
        return vector


@contextmanager
def embedding_server(dimensions):
    with _Server(dimensions) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
