"""A price list in the format of genai-prices, served on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def price_list(**prices):
    model = {"id": "acme-1", "match": {"equals": "acme-1"}, "prices": prices}
    return [{"id": "acme", "name": "Acme", "api_pattern": "acme", "models": [model]}]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetches += 1
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.document).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def price_server(document):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.document, server.status, server.fetches = document, 200, 0
        server.url = f"http://127.0.0.1:{server.server_port}/prices.json"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
