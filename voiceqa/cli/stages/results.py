"""Commands of stages 6 and 7: score the experiments, and pack their models."""

import logging
from argparse import Namespace

from voiceqa.cli.stages import Command
from voiceqa.cli.stages.arguments import add_plan_arguments, read_plan
from voiceqa.packing.pack import pack_experiments
from voiceqa.scoring.report import write_results_report

log = logging.getLogger(__name__)


def score_experiments(options: Namespace) -> None:
    """Score every finished experiment, and write RESULTS.md with its figures."""
    plan = read_plan(options)
    scores = write_results_report(plan)
    if not scores.empty:
        table = scores.pivot(index=["experiment", "scale"], columns=["level", "metric"])["value"]
        print(table.to_string(float_format="{:.3f}".format))
    log.info("Wrote %s", (plan.expdir / "RESULTS.md").absolute())


def pack_models(options: Namespace) -> None:
    """Pack each experiment's model into exp/<name>/model, for `voiceqa assess`."""
    pack_experiments(read_plan(options))


COMMANDS = {
    "score": Command(score_experiments, add_plan_arguments),
    "pack": Command(pack_models, add_plan_arguments),
}
