"""One cell of the grid, from top to bottom."""

from medqa_exp.conditions.applying import refuse_unless_it_suits, scores_under, shown_under
from medqa_exp.config.schema import Settings
from medqa_exp.data.questions import Item
from medqa_exp.data.subset import load_exam
from medqa_exp.metrics import measure
from medqa_exp.metrics.cost import costs
from medqa_exp.metrics.predictions import Predictions
from medqa_exp.metrics.scored import Scored
from medqa_exp.prompts import Prompt
from medqa_exp.protocols import ExamProtocol
from medqa_exp.protocols.reviewing import with_review_hashes
from medqa_exp.protocols.saved import with_saved
from medqa_exp.setup.models import at_work, open_model, open_second_models
from medqa_exp.setup.opened import opened_setup
from medqa_exp.tracking.cell import Cell
from medqa_exp.tracking.provenance import findings
from medqa_exp.tracking.recording import Recording
from medqa_exp.tracking.result import Result


def run_cell(settings: Settings, cell: Cell) -> Result:
    """Whatever happens is recorded and returned. Only an interrupt is raised again."""
    protocol: ExamProtocol = settings.protocol.build()
    prompt = Prompt.of(settings.prompt)
    with Recording(settings, cell) as recording:
        refuse_unless_it_suits(settings)
        exam = cell.exam or load_exam(
            settings.dataset, settings.subset, cell.root, protocol.n_train
        )
        shown = shown_under(settings.condition, exam, cell.root)
        model = open_model(settings.model, settings, cell.root, cell.backend, cell.sweep)
        model.require(protocol.capability, chat=prompt.uses_chat(*protocol.templates))
        seconds = open_second_models(settings, cell.root, cell.sweep)
        models = {"model": model, **seconds}
        if model.saved and settings.subset.saved:
            answered = model.saved.answered(exam, shown.questions)
            exam, shown = exam.only(answered), shown.only(answered)
        setup = opened_setup(
            settings, exam, shown, {x: y.info for x, y in models.items()}, cell.root
        )
        recording.describe(setup, findings(settings, exam, model.info, cell.root))

        def ask(items: list[Item]) -> Scored:  # the answers stay behind
            if model.saved is None:
                return protocol.run(model, prompt, items, exam.train, **at_work(seconds))
            # A file runs no model, and its own keys are checked against the exam's.
            model.saved.expect(settings, exam, shown.questions)
            scored = protocol.run(model, prompt, items, exam.train, **at_work(seconds))
            return with_saved(scored, model.saved, prompt, shown.among(scored.item_ids))

        def compute() -> Scored:
            scored = scores_under(shown, model, ask)
            if "judge" in seconds:
                return with_review_hashes(scored, shown.among(scored.item_ids), prompt)
            return scored

        scored = recording.scores(models, compute)
        questions = shown.among(scored.item_ids)

        predictions = Predictions.of(questions, scored, settings.metric)
        metrics = measure(predictions, settings.protocol.name) | {"n_train": len(exam.train)}
        if not settings.condition.is_plain:
            asked = len(questions) + scored.metrics.get("n_unjudged", 0)
            metrics["n_not_applicable"] = len(exam.test) - asked
        metrics |= costs(scored.metrics, settings.models)
        recording.finish(questions, predictions.records(), metrics)
    return recording.result
