"""Running one cell or a grid: hand the command line to Hydra, then show what came of it."""

import argparse
import shlex
import sys
from collections.abc import Sequence
from itertools import pairwise

from medqa_exp.base.errors import MedqaError
from medqa_exp.base.process import interrupts_raise
from medqa_exp.cli.help import show_help
from medqa_exp.cli.replay import show_likeness
from medqa_exp.cli.summary import exit_status, show_summary
from medqa_exp.cli.terminal import command, program, say
from medqa_exp.config.compose import own_primary, search_path_of
from medqa_exp.config.overrides import check_syntax
from medqa_exp.sweep import replay
from medqa_exp.sweep.consent import NotRepeated
from medqa_exp.sweep.entry import run_through_hydra
from medqa_exp.sweep.grid import Grid

_NO_VALUE = ("", "-m", "--multirun", "-r", "--run", "--resolve", "-h", "--help")


def main(words: Sequence[str]) -> None:
    overrides, flags = _sorted_out(words)
    parser = argparse.ArgumentParser("medqa-exp", add_help=False)  # Hydra has further flags
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-c", "--cfg")  # or it would be short for -cd
    parser.add_argument("-cd", "--config-dir")
    parser.add_argument("-cp", "--config-path")
    parser.add_argument("-cn", "--config-name")
    known, flags = parser.parse_known_args(flags)
    with command(), interrupts_raise():
        check_syntax(overrides, sweep=known.multirun)
        if known.help:
            return show_help(overrides, known.config_dir)
        saved, name = None, known.config_name
        primary = own_primary(known.config_dir, name)
        if known.config_path or (primary and "defaults" not in primary):
            saved = replay.saved_run(known.config_path or known.config_dir, name or "config")
            _register(saved, overrides, words)
            name, primary = replay.NAME, None
        given = {"--cfg": known.cfg, "--config-dir": known.config_dir, "--config-name": name}
        flags += [f"{flag}={value}" for flag, value in given.items() if value]
        if known.multirun:
            flags.append("--multirun")
        grid = Grid(announce=_announce)
        try:
            run_through_hydra(grid, overrides, flags, known.config_dir, search_path_of(primary))
        finally:
            if grid.results:
                show_summary(grid)
        if saved and not show_likeness(saved, grid.results, replay.changes(saved, overrides)):
            sys.exit(1)
        if grid.results:
            sys.exit(exit_status(grid.results))


def _sorted_out(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The overrides, which Hydra takes only in one stretch, and the flags with their values."""
    overrides, flags = list[str](), list[str]()
    for before, word in pairwise(["", *words]):
        names_a_place = before.startswith(("--config", "-cd", "-cp", "-cn")) and "=" not in before
        after_a_flag = before.startswith("-") and before not in _NO_VALUE
        is_value = names_a_place or (after_a_flag and "=" not in word and word[:1] != "~")
        (flags if word.startswith("-") or is_value else overrides).append(word)
    return overrides, flags


def _register(saved: replay.SavedRun, overrides: Sequence[str], words: Sequence[str]) -> None:
    try:
        replay.register(saved, overrides)
    except NotRepeated as refusal:
        risks = "".join(f"\n  {risk.override} {risk.effect}" for risk in refusal.risks)
        repeated = shlex.join([*words, *(risk.override for risk in refusal.risks)])
        raise MedqaError(
            f"Nothing was run. These settings of {saved.path} count only if you type them:"
            f"{risks}\nIf you trust them, run:\n  {program()} {repeated}"
        ) from None


def _announce(line: str) -> None:
    say(line, stderr=True)
