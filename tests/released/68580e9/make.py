"""Make this folder's fixtures with release 68580e9: `PYTHON_OF_THE_RELEASE make.py EMPTY_FOLDER`.

They stand for what users have stored, so a later release adds its own and never renews these.
"""

import json
import os
import subprocess
import sys
import tarfile
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).resolve().parent
PORT = 18931  # the address is in the cache's keys
SERVED = f"model=openai model.base_url=http://127.0.0.1:{PORT}/v1 protocol=cot"
BRIEF = "protocol.max_new_tokens=4"
SWEEPS = {
    "local": f"model=hf model.id=models/gpt2,models/llama protocol=zero_shot,generate {BRIEF}",
    "votes": f"model=models/llama protocol=cot {BRIEF} protocol.samples=2 protocol.seed=1,2",
    "shots": "model=models/gpt2 protocol=few_shot protocol.shots=1 subset.train_seed=1,2",
    "prompts": "model=hf model.id=models/llama,./gone prompt=chat,options_only",
    "probe": "model=models/bert protocol=probe,zero_shot protocol.C=2 metric=full",
    "window": "model=models/gpt2 model.max_length=200 model.dtype=float64",
    "own": "-cd conf model=models/gpt2 protocol=tempered dataset=files dataset.test_file=own.jsonl",
    "steps": "model=hf model.id=run1/checkpoint-10,run1/checkpoint-20 subset.pool=dev,test",
    "trainings": "model=hf model.id=runs/slow,runs/fast subset.pool=dev,test",
    "pinned": f"{SERVED} model.id=big model.revision=v1 tracking.replies=true",
    "labelled": f"{SERVED} model.id=default model.label=base",
    "saved": "model=saved model.id=ours.csv,theirs.csv model.label=ours,theirs protocol=cot",
}
PROTOCOL = """\
from dataclasses import dataclass

from medqa_exp.extend import SCORE, Scored


@dataclass(frozen=True)
class Tempered:
    heat: float = 2.0
    capability = SCORE
    templates = ("letters",)
    n_train = 0

    def run(self, model, prompt, test, train):
        found = model.score([prompt.ask_letters(item) for item in test])
        scores = [[x / self.heat for x in one.log_probs] for one in found]
        return Scored(scores, [one.truncated for one in found])
"""


class Server(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        text = f"I have weighed them.\nFinal answer: {'ABCD'[zlib.crc32(body) % 4]}"
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 9}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice], "usage": usage}).encode())


def write_inputs(package):
    from tiny_models import save_model

    small = {"hidden_size": 8, "num_attention_heads": 2}
    for kind in ("gpt2", "llama", "bert"):
        save_model(f"models/{kind}", kind, **small)
    steps = {"run1/checkpoint-10": 10, "run1/checkpoint-20": 20, "runs/slow": 50, "runs/fast": 90}
    for folder, step in steps.items():
        save_model(folder, "gpt2", step, **small)
        Path(folder, "trainer_state.json").write_text(json.dumps({"global_step": step}))
    for name, letters in {"ours": "ABCD", "theirs": "BBA"}.items():
        rows = (f"demo-test-{n:04},{letters[n % len(letters)]}\n" for n in range(32))
        Path(f"{name}.csv").write_text("item_id,reply\n" + "".join(rows))
    questions = (package / "data/demo/train.jsonl").read_text().splitlines(keepends=True)
    Path("own.jsonl").write_text("".join(questions[:8]))
    Path("tempered.py").write_text(PROTOCOL)
    Path("conf/protocol").mkdir(parents=True)
    Path("conf/protocol/tempered.yaml").write_text("name: tempered\n_target_: tempered.Tempered\n")


def command(*words):
    subprocess.run([sys.executable, "-B", "-m", "medqa_exp", *map(str, words)], check=False)


def without_owner(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


if __name__ == "__main__":
    import medqa_exp

    package = Path(medqa_exp.__file__).parent
    sys.path.insert(0, str(package.parents[1] / "tests"))
    os.chdir(sys.argv[1])
    write_inputs(package)
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Server)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for name, words in SWEEPS.items():
        common = f"-m dataset=demo subset=smoke cache.dir=cache hydra.sweep.dir=outputs/{name}"
        command(*common.split(), *words.split())
    command("report", "--json", "report.json")
    with tarfile.open(HERE / "study.tar.xz", "w:xz") as archive:
        archive.add(".", filter=without_owner)
