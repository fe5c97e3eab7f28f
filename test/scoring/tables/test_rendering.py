import math

import pytest

from voiceqa.scoring.bootstrap import IntervalEstimate
from voiceqa.scoring.tables.rendering import (
    Emphasis,
    Table,
    render_document,
    render_latex,
    render_markdown,
)

TABLE = Table(
    ["", "patients", "MSE", "difference"],
    [
        ["5-fold", 20, 0.12345, Emphasis(IntervalEstimate(-0.1, -0.2, -0.05), "bold")],
        ["wav2vec2-2", 7, math.nan, (IntervalEstimate(1, 0.5, 2), "90%")],
        [Emphasis("Noise floor", "italic"), 20, "0.100 ±0.200 (0.300)"],
    ],
)


def test_markdown_is_unpadded_and_fills_short_rows():
    assert render_markdown(TABLE).splitlines() == [
        "|  | patients | MSE | difference |",
        "| --- | --- | --- | --- |",
        "| 5-fold | 20 | 0.123 | **-0.100 [-0.200, -0.050]** |",
        "| wav2vec2-2 | 7 | - | 1.000 [0.500, 2.000], 90% |",
        "| *Noise floor* | 20 | 0.100 ±0.200 (0.300) |  |",
    ]


def test_latex_has_booktabs_rules_emphasis_and_minus_signs():
    assert render_latex(TABLE).splitlines() == [
        r"\begin{tabular}{lrrr}",
        r"\toprule",
        r" & patients & MSE & difference \\",
        r"\midrule",
        r"5-fold & 20 & 0.123 & \textbf{$-$0.100 [$-$0.200, $-$0.050]} \\",
        r"wav2vec2-2 & 7 & - & 1.000 [0.500, 2.000], 90\% \\",
        r"\textit{Noise floor} & 20 & 0.100 $\pm$0.200 (0.300) &  \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


@pytest.mark.parametrize(
    ("text", "markdown", "latex"),
    [
        ("007", "007", "007"),
        ("1e3", "1e3", "1e3"),
        ("True", "True", "True"),
        ("a | b", r"a \| b", r"a \textbar{} b"),
        ("*new*", r"\*new\*", "{}*new*"),
        ("[1] x", r"\[1\] x", "{}[1] x"),
        ("two\n lines", "two lines", "two lines"),
        ("R&D_{1} 5% $#", "R&D_{1} 5% $#", r"R\&D\_\{1\} 5\% \$\#"),
        (r"\input", r"\\input", r"\textbackslash{}input"),
        ("<b>", r"\<b\>", r"\ensuremath{<}b\ensuremath{>}"),
    ],
)
def test_user_text_stays_text_in_headers_and_cells(text, markdown, latex):
    table = Table([text], [[text]])
    assert render_markdown(table).splitlines()[::2] == [f"| {markdown} |"] * 2
    assert render_latex(table).splitlines()[2:5:2] == [rf"{latex} \\"] * 2


def test_emphasised_text_is_escaped():
    table = Table(["label"], [[Emphasis("{a*b}", "italic")]])
    assert r"| *{a\*b}* |" in render_markdown(table)
    assert r"\textit{\{a*b\}}" in render_latex(table)


def test_a_table_without_rows_keeps_its_header():
    assert render_markdown(Table(["a", "b"], [])) == "| a | b |\n| --- | --- |"


def test_a_document_omits_empty_blocks_and_does_not_escape_its_markdown():
    blocks = ["## *Title*", "", Table(["a"], [[1]])]
    assert render_document(blocks) == "## *Title*\n\n| a |\n| --- |\n| 1 |\n"
