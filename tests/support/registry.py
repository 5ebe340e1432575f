"""The read side of Schema Registry's REST API, on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def registry(pages, outages=0, tls=None, requests=None):
    """`pages` maps a path to its JSON. The first `outages` requests get a 503. `requests` collects the paths."""
    failures = [503] * outages

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if requests is not None:
                requests.append(self.path)
            page = pages.get(self.path.split("?")[0])
            status = failures.pop() if failures else 200 if page else 404
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(page if status == 200 else {"error_code": status, "message": "no"}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
