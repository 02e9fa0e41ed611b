"""A webhook on loopback, and the Prefect block that posts to it."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BLOCK = "custom-webhook/ops"


@contextmanager
def inbox(served):
    """Yields the list of messages received."""
    messages = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        kind = served.ask("/block_types/slug/custom-webhook")["id"]
        query = {"block_schemas": {"block_type_id": {"any_": [kind]}}}
        schema = served.ask("/block_schemas/filter", query)[0]["id"]
        data = {
            "name": "ops",
            "url": f"http://127.0.0.1:{server.server_port}",
            "json_data": {"subject": "{{subject}}", "body": "{{body}}"},
        }
        block = {"name": "ops", "block_type_id": kind, "block_schema_id": schema, "data": data}
        served.ask("/block_documents/", block)
        yield messages
        server.shutdown()
