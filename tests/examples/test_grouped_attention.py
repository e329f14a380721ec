import pytest

import pirx
from examples import grouped_attention as example


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_one_saved_file_serves_lengths_1_to_50(backend, tmp_path):
    pirx.serialize_program(pirx.trace(example.attention, *example.SPECS), tmp_path / "m.json")
    program = pirx.load_program(tmp_path / "m.json")
    report = pirx.check(example.attention, program, example.samples(), backend=backend)
    assert (report.compared, report.unreached) == (100, [])
    session = pirx.Session(program, backend)
    assert [session.run(*example.sample(time, 0, False))[2] for time in (1, 2, 3, 4)] == [2, 1, 0, 2]
