import pytest

import pirx
from tests.support import capture_cases, functions
from tests.support.sampling import sample


def assert_case_holds(case, backend, folder):
    pirx.serialize_program(pirx.trace(case.fn, *(pirx.Spec(*spec) for spec in case.specs)), folder / "m.json")
    session = pirx.Session(pirx.deserialize_program(folder / "m.json"), backend)
    for arguments in case.samples:
        assert capture_cases.matches(session.run(*arguments), capture_cases.expected(case, arguments))


REFUSED = {
    "write_through_view",
    "recursion_on_data",
    "dtype_depends_on_branch",
}
CASES = [*capture_cases.CASES, *capture_cases.MUST_NOT_MISCOMPILE]


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("case", [case for case in CASES if case.name not in REFUSED], ids=lambda case: case.name)
def test_case(case, backend, tmp_path):
    assert_case_holds(case, backend, tmp_path)


@pytest.mark.parametrize("case", [case for case in CASES if case.name in REFUSED], ids=lambda case: case.name)
def test_trap_is_refused(case):
    with pytest.raises(pirx.PirxError, match=r"capture_cases.py:\d+"):
        pirx.trace(case.fn, *(pirx.Spec(*spec) for spec in case.specs))


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_generated_functions(first):
    verdicts = [functions.judge(seed) for seed in range(first, first + 50)]
    assert [details for verdict, details in verdicts if verdict == "wrong"] == []
    assert sum(verdict == "refused" for verdict, _ in verdicts) < 0.05 * len(verdicts)


@pytest.mark.parametrize("seed", sample(range(300), 12))
def test_generated_functions_natively(seed):
    verdict, details = functions.judge(seed, "native")
    assert verdict != "wrong", details


def test_the_generator_notices_a_tracer_that_forgets_aliases(monkeypatch):
    monkeypatch.setattr(pirx.tracing.values.storage.Storage, "links", lambda storage: {})
    assert any(functions.judge(seed)[0] == "wrong" for seed in range(300))
