"""A report as one page that needs no network."""

import base64
import hashlib
import math
from collections.abc import Iterator, Sequence
from datetime import date
from importlib.resources import files

import jinja2

from medqa_exp.base.escaping import printable
from medqa_exp.config.reference import DEMO_NOTE
from medqa_exp.report.build import Report
from medqa_exp.report.findings.explorer import explorer_data, replies_to
from medqa_exp.report.render import tables, training
from medqa_exp.report.render.table import Table


def as_html(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("medqa_exp.report.render", "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals |= {"training": training, "accuracy_span": _accuracy_span, "ticks": _ticks}
    folder = files("medqa_exp.report.render") / "page"
    script = (folder / "explorer.js").read_text("utf-8")
    page = environment.get_template("report.html.jinja").render(
        report=report,
        tables=tables,
        span=_span,
        explorer_data=explorer_data,
        replies_to=replies_to,
        date=date.today(),
        demo_note=DEMO_NOTE,
        style=(folder / "report.css").read_text("utf-8"),
        script=script,
        # The page's policy lets no other script run.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return printable(page)


def _span(section: Sequence[Table]) -> tuple[float, float]:
    """One scale, in round numbers, for all of a section's intervals."""
    lines = [line for table in section for line in table.lines if not line.is_yardstick]
    estimates = [line.estimate for line in lines if line.estimate]
    values = [x for one in estimates for x in (one.value, one.low, one.high) if x is not None]
    values += section[0].guides_near(values)
    return _rounded(values)


def _accuracy_span(chart: training.Chart) -> tuple[float, float]:
    entries = [entry for curve in chart.curves for entry in curve.entries]
    return _rounded([y for x in entries for y in (x.ci_low, x.ci_high) if y is not None])


def _ticks(steps: Sequence[int]) -> Iterator[int]:
    """The ends, and between them those that leave room for their labels."""
    room, last = (steps[-1] - steps[0]) / 6, -math.inf
    for step in steps:
        if step == steps[-1] or min(step - last, steps[-1] - step) >= room:
            yield (last := step)


def _rounded(values: Sequence[float]) -> tuple[float, float]:
    low, high = math.floor(min(values, default=0) * 10), math.ceil(max(values, default=1) * 10)
    return low / 10, max(high, low + 1) / 10
