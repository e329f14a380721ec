import runpy
from pathlib import Path

import pytest

from tests.support.inspected import command

SCRIPT = Path(__file__).parents[2] / "examples" / "debug_control_flow.py"
REPORTS = {
    "NaN": (0, "First NaN: {line}", "in iteration 2 of the loop", "in iteration 6 of the loop"),
    "never runs": (0, "Never entered: `then`", "it starts at {line}"),
    "never ends": (0, "after 1,000 trips of the loop at {line}", "%x stopped changing at iteration 4"),
    "off by one": (1, "op: less -> less_equal", "in iteration 4 of the loop at {line}"),
}


@pytest.mark.parametrize("bug", REPORTS)
def test_one_command_finds_the_bug_and_names_its_line(tmp_path, monkeypatch, bug):
    example = runpy.run_path(str(SCRIPT))
    example["prepare"](tmp_path)
    monkeypatch.chdir(tmp_path)
    ((number, text),) = [pair for pair in enumerate(SCRIPT.read_text().splitlines(), 1) if f"# bug: {bug}" in pair[1]]
    status, out, _ = command(*example["COMMANDS"][bug].split())
    assert status == REPORTS[bug][0]
    for phrase in REPORTS[bug][1:]:
        assert phrase.format(line=f"{SCRIPT.name}:{number}  {text.strip()}") in out
