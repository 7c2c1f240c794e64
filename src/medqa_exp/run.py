"""One cell of the grid, from top to bottom."""

from medqa_exp.data.subset import load_exam
from medqa_exp.metrics import measure
from medqa_exp.metrics.predictions import Predictions
from medqa_exp.models.cache import Cache
from medqa_exp.models.model import Model
from medqa_exp.protocols import build_protocol
from medqa_exp.settings import Settings
from medqa_exp.tracking.provenance import provenance
from medqa_exp.tracking.recording import Cell, Recording
from medqa_exp.tracking.result import Result


def run_cell(settings: Settings, cell: Cell) -> Result:
    """Whatever happens is recorded and returned. Only an interrupt is raised again."""
    protocol, prompt = build_protocol(settings.protocol), settings.prompt
    with Recording(settings, protocol, cell) as recording:
        exam = cell.exam or load_exam(
            settings.dataset, settings.subset, cell.root, protocol.n_train
        )
        model = Model(settings.model, cell.root, Cache.open(settings.cache, cell.root))
        model.require(protocol.capability, chat=prompt.uses_chat(*protocol.templates))
        recording.describe(provenance(settings, protocol, exam, model, cell.root))
        if settings.resume and recording.take_earlier_run():
            return recording.result
        recording.start()

        items = [question.item for question in exam.test]  # the answers stay behind
        scored = protocol.run(model, prompt, items, exam.train)

        predictions = Predictions.of(exam.test, scored, settings.metric)
        metrics = measure(predictions, settings.protocol.name) | {"n_train": len(exam.train)}
        recording.finish(predictions.records(), metrics | scored.metrics | model.work, model.tags)
    return recording.result
