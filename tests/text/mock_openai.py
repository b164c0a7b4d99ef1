"""A loopback server that stands in for OpenAI's embeddings API, with its documented limits."""

import base64
import json
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np

KEY = "dummy-key-of-the-tests"


def vector(piece, width=4):
    return np.random.default_rng(zlib.crc32(piece.encode())).normal(size=width).astype("<f4")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        texts = request["input"]
        tokens = [len(piece.encode()) for piece in texts]  # the most that there can be
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if len(texts) > 2048 or sum(tokens) > 300_000 or not 0 < min(tokens) <= max(tokens) <= 8192:
            status = 400
        if self.headers["Authorization"] != f"Bearer {KEY}" or self.path != "/v1/embeddings":
            status = 401
        answer = {"error": {"message": f"Failed for {self.headers['Authorization']}."}}
        if status == 200:
            self.server.paid.append(texts)
            assert request["encoding_format"] == "base64"
            packed = (base64.b64encode(vector(t, request.get("dimensions", 4))) for t in texts)
            data = [
                {"object": "embedding", "index": i, "embedding": row.decode()}
                for i, row in enumerate(packed)
            ]
            answer = {"object": "list", "model": request["model"], "data": data[::-1]}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(monkeypatch, tmp_path):
    """Point the client to a new server, and the cache of embeddings to `tmp_path`."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paid, server.statuses = [], []
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("GPUCLUST_CACHE_DIR", str(tmp_path))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
