"""The attrition table: counts of the rated, included and excluded visits, and of their losses."""

from voiceqa.experiments.attrition import (
    STATUS_INCLUDED,
    count_inclusion_statuses,
    list_visits_by_loss,
)
from voiceqa.scoring.results import ExperimentResult
from voiceqa.scoring.tables.rendering import Table
from voiceqa.text import escape_markdown

MAX_LISTED_VISITS = 12


def build_inclusion_table(result: ExperimentResult, title: str) -> Table:
    """Count a result's visits, recordings and tasks, by class or third of its first scale."""
    counts = count_inclusion_statuses(result.inclusion_statuses)
    header = [f"{title}, by {result.config.scales[0]}", *counts.columns]
    return Table(header, list(counts.itertuples(name=None)))


def format_excluded_visits(result: ExperimentResult) -> str:
    """Format a Markdown list of the exclusion reasons and the losses, each with its visit ids."""
    statuses = result.inclusion_statuses["inclusion_status"]
    visits_by_status = {
        str(status): list(group.index)
        for status, group in statuses[statuses != STATUS_INCLUDED].groupby(statuses)
    }
    lines = []
    for label, visits in (
        visits_by_status | list_visits_by_loss(result.inclusion_statuses)
    ).items():
        visit_ids = ", ".join(visits[:MAX_LISTED_VISITS])
        if len(visits) > MAX_LISTED_VISITS:
            visit_ids += ", ..."
        lines.append(f"- {label} ({escape_markdown(visit_ids)}).")
    return "\n".join(lines)
