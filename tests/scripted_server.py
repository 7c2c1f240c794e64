"""An OpenAI-compatible server on loopback, whose answers a test decides."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from medqa_exp import evaluate

KEY = "sk-not-a-real-key-0123456789"


def chat(content, finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return {
        "model": "m-1",
        "choices": [choice],
        "usage": {"prompt_tokens": 50, "completion_tokens": 3},
    }


def error(status, message, headers=None, **fields):
    return status, {"error": {"message": message, **fields}}, headers or {}


def streamed(*pieces, thinking=(), ends=True):
    deltas = [{"reasoning_content": x} for x in thinking] + [{"content": x} for x in pieces]
    events = [{"model": "", "choices": []}]
    events += [{"model": "m-1", "choices": [{"delta": x, "finish_reason": None}]} for x in deltas]
    if ends:
        events += [{"choices": [{"delta": {}, "finish_reason": "stop"}]}]
        events += [{"choices": [], "usage": chat("")["usage"]}]
    text = ": waiting\n\n" + "".join(f"data: {json.dumps(x)}\r\n\r\n" for x in events)
    return 200, text + ("data: [DONE]\n\n" if ends else ""), {"Content-Type": "text/event-stream"}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        listing = {"data": [{"id": name} for name in self.server.names]}
        self._send(listing if self.path == "/v1/models" else error(404, "Not Found"))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.server.keys.add(self.headers["Authorization"])
        self.server.headers = self.headers
        path = "/v1/chat/completions" if "messages" in body else "/v1/completions"
        path = "/v1/embeddings" if "input" in body else path
        self._send(self.server.answer(body) if self.path == path else error(404, "Not Found"))

    def _send(self, answer):
        if isinstance(answer, Iterator):  # the response's own bytes
            self.close_connection = True
            return self.wfile.writelines(answer)
        status, body, headers = answer if isinstance(answer, tuple) else (200, answer, {})
        data = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        with suppress(OSError):  # the client may have given up
            self.send_response(status)
            usual = {"Content-Type": "application/json", "Content-Length": str(len(data))}
            for name, value in (usual | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def scripted(answer=lambda _: chat("B"), name="m"):
    """`answer(body)` gives a JSON value, or a status, a value and headers, or yields bytes."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.names, server.bodies, server.keys = answer, [name], [], set()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def ask(server, protocol="generate", track=False, prompt="reference", **keys):
    keys = {key.replace("_", ".", 1): x for key, x in keys.items()}
    keys = {"model.id": "m", "model.base_url": server.url, "model.retries": 0} | keys
    groups = {"dataset": "demo", "subset": "smoke", "prompt": prompt, "track": track}
    return evaluate("openai", protocol, overrides=keys, **groups)


def command(server, *more):
    model = ["model=openai", "model.id=m", f"model.base_url={server.url}"]
    return [*model, "dataset=demo", "subset=smoke", "protocol=cot", *more]


def letters(result):
    return "".join(line["prediction"] or "-" for line in result.predictions)


def failing_after(n, answer):
    calls = count()
    return lambda _: chat(answer) if next(calls) < n else error(503, "down")
