import numpy as np
import pytest

import pirx
from examples import gpt2

PROMPTS = [
    "Hello",
    "The meaning of life is",
    "In 1969 the first people walked on the Moon, and when they came home they",
]


@pytest.mark.slow
def test_the_saved_program_decodes_the_same_tokens_natively(tmp_path):
    model, tokenizer = gpt2.load_model(), gpt2.load_tokenizer()
    pirx.serialize_program(pirx.trace(model.generate, *gpt2.SPECS), tmp_path / "gpt2.json")
    program = pirx.deserialize_program(tmp_path / "gpt2.json")
    assert [op.name for op in program.walk()].count("while") == 1
    session, stop, endings = pirx.Session(program, backend="native"), tokenizer.token_to_id("."), set()
    for prompt in PROMPTS:
        tokens = np.array(tokenizer.encode(prompt).ids)
        for max_new in (0, 3, 24):
            result = session.run(tokens, max_new, stop)
            assert result.tolist() == model.generate(tokens, max_new, stop).tolist()
            endings.add(len(result) < len(tokens) + max_new)
    assert endings == {True, False}  # some runs stopped early, and some ran to their limit
