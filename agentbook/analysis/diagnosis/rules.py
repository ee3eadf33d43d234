"""All the rules, those on a wrong answer before those on a slow one."""

from collections.abc import Sequence

from agentbook.analysis.diagnosis import context, files, instructions, order
from agentbook.analysis.diagnosis.case import Case, Diagnosis
from agentbook.core.records import RunRecord

RULES = (
    instructions.coordinators_without_task,
    order.early_starts,
    context.missing_context,
    context.dropped_sources,
    context.invented_citations,
    files.shared_workspaces,
    order.needless_sequences,
    instructions.scripts,
)


def diagnose(record: RunRecord, earlier: Sequence[RunRecord]) -> list[Diagnosis]:
    case = Case(record, earlier)
    return [diagnosis for rule in RULES for diagnosis in rule(case)]
