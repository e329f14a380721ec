import runpy
from pathlib import Path

import numpy as np
import pytest

from pirx.interop.rules import USER_RULES

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_extend_lowers_an_unknown_op_and_rewrites_the_result():
    program, result = runpy.run_path(str(EXAMPLES / "extend.py"))["main"]()
    USER_RULES.clear()
    np.testing.assert_allclose(result, [[0.6, 0.8], [0.3, 0.4]], rtol=1e-6)
    assert program.inputs[0] in [op.operands[0] for op in program.walk() if op.name == "absolute"]


@pytest.mark.slow
def test_embed_ranks_the_sentences_about_speeding_up_code_above_bread():
    pytest.importorskip("tokenizers")
    example = runpy.run_path(str(EXAMPLES / "embed.py"))
    ranked = [sentence for _, sentence in example["rank"](example["QUERY"], example["SENTENCES"])]
    assert {sentence.split()[0] for sentence in ranked[:2]} == {"Profile", "Vectorizing"}
    assert "dough" in ranked[-1]
