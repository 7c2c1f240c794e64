"""What MLflow's UI is given to show: a sweep's verdict, and a link to its runs."""

import re
from urllib.parse import parse_qs

from examinees import exam, knows, noisy
from helpers import cli, client, results
from scripted_server import scripted

NOTE = "mlflow.note.content"


def linked(output):
    """The runs that the printed link asks for, in its order."""
    query = parse_qs(re.search(r"/runs\?(\S+)", output)[1])
    assert query["orderByAsc"] == ["false"]
    order = [f"{query['orderByKey'][0]} DESC"]
    return client().search_runs(["1"], query["searchFilter"][0], order_by=order)


def test_a_sweeps_verdict_stands_in_the_descriptions_beside_what_users_wrote(store):
    with scripted(lambda body: (knows if body["model"] == "m" else noisy)(body)) as server:
        server.names += ["n", "o"]
        words = ["-m", "model=openai", f"model.base_url={server.url}", "protocol=generate"]
        words += [
            "dataset=files",
            "subset=full",
            f"dataset.test_file={exam()['dataset.test_file']}",
        ]
        best, other = linked(cli(*words, "model.id=n,m"))
        sweep = results()[0]["tags"]["sweep"]
        assert (best.data.params["model"], other.data.params["model"]) == ("m", "n")
        for tags in (best.data.tags, other.data.tags, client().get_experiment("1").tags):
            assert re.search(r"m leads n .* the lead is real", tags[NOTE])
            assert f"`medqa-exp report --sweep {sweep}`" in tags[NOTE]
        assert "Training overlap: unknown." in best.data.tags[NOTE]

        client().set_experiment_tag("1", NOTE, f"Ours.\n\n{tags[NOTE]}\n\nAsk **first**.")
        runs = linked(cli(*words, "model.id=m,o", "resume=true"))
    assert [run.data.params["model"] for run in runs] == ["m", "o"]
    assert runs[0].info.run_id == best.info.run_id
    note = client().get_experiment("1").tags[NOTE]
    assert re.fullmatch(r"Ours\.\n\n\*\*Verdict:\*\* m leads o [^\n]*\n\nAsk \*\*first\*\*\.", note)
    assert runs[0].data.tags[NOTE].count("Verdict") == 1
