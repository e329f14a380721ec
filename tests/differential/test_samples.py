"""Some seeds of each generator. `python -m tests.differential` runs any number."""

import importlib

import pytest

from tests.differential.verdicts import summary
from tests.support.sampling import RUN_ALL

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize(
    ("peer", "package", "backend", "count"),
    [
        ("onnx", "onnxruntime", "numpy", 1500),
        ("onnx", "onnxruntime", "native", 35),
        ("paddle", "paddle", "numpy", 600),
        ("paddle", "paddle", "native", 25),
    ],
)
def test_no_case_differs_without_a_reason(tmp_path, peer, package, backend, count):
    pytest.importorskip(package)
    module = importlib.import_module(f"tests.differential.{peer}_peer")
    seeds = range(count * (10 if RUN_ALL else 1))
    verdicts = [(module.family_of(seed), seed, module.judge(seed, tmp_path, backend)) for seed in seeds]
    kinds = [verdict.kind for *_, verdict in verdicts]
    assert "DIFFERS" not in kinds, summary(verdicts)
    assert kinds.count("agrees") > 0.7 * len(kinds), summary(verdicts)
