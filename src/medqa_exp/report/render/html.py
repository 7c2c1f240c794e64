"""A report as one page that needs no network."""

import base64
import hashlib
import math
from collections.abc import Sequence
from datetime import date
from importlib.resources import files

import jinja2
from markupsafe import Markup

from medqa_exp.base.escaping import printable
from medqa_exp.config.exams import DEMO_NOTE
from medqa_exp.report.build import BoardReport, Report
from medqa_exp.report.findings.explorer import explorer_data, flagged_in, replies_to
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
    environment.globals |= {"training": training, "drawn": _drawn, "drawn_curve": _drawn_curve}
    folder = files("medqa_exp.report.render") / "page"
    script = (folder / "explorer.js").read_text("utf-8")
    page = environment.get_template("report.html.jinja").render(
        report=report,
        tables=tables,
        span=_span,
        explorer_data=explorer_data,
        flagged_in=flagged_in,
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
    low, high = math.floor(min(values, default=0) * 10), math.ceil(max(values, default=1) * 10)
    return low / 10, max(high, low + 1) / 10


def _drawn(report: BoardReport) -> dict[str, tuple[Markup, str]]:
    """The board's plots with their captions, by their section's heading."""
    if not (report.versions or report.frontier or any(x.source for x in report.confidences)):
        return {}
    from medqa_exp.report.render.plots import board_plots  # Matplotlib is slow to import

    return {x.heading: (Markup(x.inline_svg()), x.caption) for x in board_plots(report)}


def _drawn_curve(chart: training.Chart) -> Markup:
    from medqa_exp.report.render.plots import curve_plot

    return Markup(curve_plot(chart).inline_svg())
