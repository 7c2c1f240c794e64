"""A hub on loopback that serves one folder as one commit of any repository."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

COMMIT = "0fb93dd23a7339b6dcd27e241cb9b5eca62d4d18"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = urlsplit(self.path).path
        status = self.server.fault(path)
        body = None if status else self._body(path, self.server.files)
        headers = {"X-Repo-Commit": COMMIT, "Content-Length": len(body or b"")}
        headers["ETag"] = f'"{hashlib.sha1(body or b"").hexdigest()}"'
        if body is None and not status:
            status, headers["X-Error-Code"] = 404, "EntryNotFound"
        with suppress(OSError):  # the client may have given up
            self.send_response(status or 200)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body or b"")

    def _body(self, path, files):
        entries = [
            {"type": "file", "path": k, "size": len(x), "oid": "0" * 40} for k, x in files.items()
        ]
        if found := re.search(f"/resolve/(?:{COMMIT}|main)/(.*)", path):
            return files.get(found[1])
        if re.search(f"/revision/({COMMIT}|main)$|/api/models/[^/]+/[^/]+$", path):
            info = {"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": x} for x in files]}
            return json.dumps(info).encode()
        if path.rstrip("/").endswith(f"/tree/{COMMIT}"):
            return json.dumps(entries).encode()
        if "/paths-info/" in path:
            asked = self.rfile.read(int(self.headers["Content-Length"])).decode()
            return json.dumps([x for x in entries if x["path"] in asked]).encode()
        return None

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


def files_of(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@contextmanager
def stand_in(files, port=0):
    """`server.fault(path)` may return a status to answer with."""
    with ThreadingHTTPServer(("127.0.0.1", port), _Handler) as server:
        server.files, server.fault = files, lambda _path: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
