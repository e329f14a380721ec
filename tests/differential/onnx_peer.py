"""Runs a drawn ONNX model in pirx and ONNX Runtime. The standard's reference decides where that has no kernel."""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from tests.differential import onnx_extensions, onnx_layers, onnx_tensors  # noqa: F401
from tests.differential.onnx_draft import FAMILIES, Draft, Unfit
from tests.differential.verdicts import Verdict, difference, run_pirx


def family_of(seed):
    return sorted(FAMILIES)[seed % len(FAMILIES)]


def _reference(model, feed):
    try:
        with np.errstate(all="ignore"):
            return ReferenceEvaluator(model).run(None, feed)
    except Exception as error:  # it fails in any way on what it does not implement
        return str(error)


def judge(seed, folder, backend="numpy", show=False):
    draft = Draft(seed)
    try:
        model = draft.model(FAMILIES[family_of(seed)](draft))
    except Unfit:
        return Verdict("no oracle")
    onnx.save(model, folder / "m.onnx")
    got, wanted = run_pirx(folder / "m.onnx", draft.feed.values(), backend), draft.in_runtime(model)
    if show:
        print(onnx.printer.to_text(model), draft.feed, got, wanted, _reference(model, draft.feed), sep="\n")
    if isinstance(wanted, str) and "NOT_IMPLEMENTED" in wanted:
        wanted = _reference(model, draft.feed)
    if isinstance(wanted, str):
        return Verdict("no oracle")
    if isinstance(got, str):
        return Verdict("refused", got)
    found = difference(got, wanted, draft.tolerance, draft.steps)
    if found is None:
        return Verdict("agrees")
    standard = _reference(model, draft.feed)
    follows = not isinstance(standard, str) and difference(got, standard, draft.tolerance, draft.steps) is None
    detail = "; pirx agrees with the reference" * follows
    if draft.known:
        return Verdict("explained", draft.known + detail)
    return Verdict("DIFFERS", f"{model.graph.node[-1].op_type}: {found}{detail}")
