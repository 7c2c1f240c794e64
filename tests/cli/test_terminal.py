import sys

from medqa_exp.cli.terminal import show_table


def test_a_narrow_terminal_keeps_names_whole_and_inert(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "30")
    show_table(["model", "accuracy"], [["runs/a/checkpoint-500\x1b[2J", "0.250"]])
    assert capsys.readouterr().out.splitlines() == [
        "model",
        "      accuracy",
        "-" * 30,
        "runs/a/checkpoint-500\ufffd[2J",
        "      0.250",
    ]
