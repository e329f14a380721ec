"""`jvp` against `vjp` and finite differences, and `vmap` against a loop."""

import numpy as np
import pytest

import pirx
from pirx import passes
from pirx.ops import basic
from pirx.ops.control import branch, counted_loop, loop
from pirx.ops.interpreter import interpret
from pirx.ops.tensor import apply
from tests.passes.test_gradient import CASES, sample_arguments
from tests.support import transformed_functions
from tests.support.native import assert_agrees, build
from tests.support.programs import input_sets, random_program
from tests.support.samples import sample_cases
from tests.support.sampling import sample

STEP = 1e-6


def is_float(value):
    return value.type.dtype.kind == "f"


def assert_derivatives_agree(program, arguments):
    rng = np.random.default_rng(0)
    wrt = [value.name for value in program.inputs if is_float(value)]
    ways = [
        rng.uniform(-1, 1, np.shape(a)) if is_float(v) else None for v, a in zip(program.inputs, arguments, strict=True)
    ]
    tangents, count = [way for way in ways if way is not None], len(program.outputs)
    forward, backward = passes.jvp(program, wrt), passes.vjp(program, wrt)
    forward.verify(), backward.verify()
    ahead, behind = (
        interpret(program, [a if way is None else a + step * way for a, way in zip(arguments, ways, strict=True)])
        for step in (STEP, -STEP)
    )
    slopes = interpret(forward, [*arguments, *tangents])[count:]
    floats = [at for at, value in enumerate(program.outputs) if is_float(value)]
    for at in floats:
        np.testing.assert_allclose(slopes[at], (ahead[at] - behind[at]) / (2 * STEP), 1e-5, 1e-6, strict=True)
    weights = [rng.uniform(-1, 1, np.shape(slopes[at])) for at in floats]
    gradients = interpret(backward, [*arguments, *weights])[count:]
    assert sum(map(np.vdot, gradients, tangents)) == pytest.approx(
        sum(map(np.vdot, weights, (slopes[at] for at in floats)))
    )


def assert_batches(program, items, shared=()):
    """`items` are the arguments of each call. Those at the positions `shared` are the first call's in all."""
    items = [[items[0][at] if at in shared else a for at, a in enumerate(arguments)] for arguments in items]
    batched = passes.vmap(program, [None if at in shared else 0 for at in range(len(program.inputs))])
    batched.verify()
    columns = [column[0] if at in shared else np.stack(column) for at, column in enumerate(zip(*items, strict=True))]
    wanted = zip(*(interpret(program, arguments) for arguments in items), strict=True)
    for got, want in zip(interpret(batched, columns), wanted, strict=True):
        np.testing.assert_allclose(got, np.stack(want), 2e-2 if got.dtype == np.float16 else 1e-4, 1e-5, strict=True)
    return batched, columns


def varied(arguments):
    return [
        arguments,
        *([np.asarray(a * k, a.dtype) if a.dtype.kind == "f" else a for a in arguments] for k in (-0.5, 0.9)),
    ]


def first_of_each(cases):
    """The other samples of a primitive are slow tests."""
    firsts = {case.primitive: case.id for case in reversed(cases)}.values()
    return [case if case.id in firsts else pytest.param(case, marks=pytest.mark.slow) for case in cases]


@pytest.mark.parametrize("case", first_of_each(CASES), ids=lambda case: case.id)
def test_derivatives_of_a_primitive(case):
    assert_derivatives_agree(case.program, sample_arguments(case)[-1])


@pytest.mark.parametrize("case", first_of_each(sample_cases()), ids=lambda case: case.id)
def test_batching_a_primitive(case):
    count, items = len(case.program.inputs), varied(case.inputs(3, special=False))
    if case.primitive == "draw":  # no parameter may be negative
        items = [[np.asarray(abs(array)) for array in item] for item in items]
    for shared in {(), *((at,) for at in range(1, min(count, 4))), tuple(range(2, count))}:
        assert_batches(case.program, items, shared)


def check_generated(seed):
    program = random_program(seed, smooth=True)
    arguments = list(input_sets(program))[-1]
    assert_derivatives_agree(program, arguments)
    items = varied(arguments)
    if len({tuple(np.shape(output) for output in interpret(program, item)) for item in items}) == 1:
        assert_batches(program, items)
        assert_batches(pirx.grad(program), items)


@pytest.mark.parametrize("seed", range(2))
def test_generated_programs(seed):
    check_generated(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", sample(range(2, 300), 12))
def test_more_generated_programs(seed):
    check_generated(seed)


def test_traced_functions():
    assert transformed_functions.judge(0) == "right"


@pytest.mark.slow
@pytest.mark.parametrize(("seeds", "backend"), [(sample(range(500), 15), "numpy"), (sample(range(50), 1), "native")])
def test_more_traced_functions(seeds, backend):
    assert {transformed_functions.judge(seed, backend) for seed in seeds} <= {"right", "skipped"}


def halved_until_small(x):
    return loop(x.max() > 1, [x], lambda y: [y.max() > 2, np.sin(y) + y / 2])[0].sum()


def fixed_steps(x):
    return counted_loop(x.shape[0], [x], lambda at, y: [y * np.tanh(y[at])])[0].sum()


@pytest.mark.slow
@pytest.mark.parametrize("function", [halved_until_small, fixed_steps, lambda x: (x[x > 1] ** 2).sum()])
def test_per_item_gradients_of_control_flow_and_ragged_sizes(function):
    items = [[np.array(x)] for x in ([0.5, 0.2, 0.1], [9.0, 1, 3], [1.5, 40, 2])]
    assert_agrees(*assert_batches(pirx.grad(build(function, "f64[n]"), ["x0"]), items))


def test_what_all_items_do_alike_needs_no_loop_over_them():
    weight = np.linspace(-1, 1, 6).reshape(3, 2)
    per_sample = passes.vmap(pirx.grad(build(lambda x, w: np.tanh(x @ w).sum(), "f64[3]", w=weight), ["w"]))
    assert "while" not in str(per_sample)
    assert str(passes.vmap(build(fixed_steps, "f64[n]"))).count("while") == 1


def test_axes_go_where_they_are_asked_to():
    program = passes.vmap(build(lambda a, b: a * b, "f64[n]", "f64[]"), {"x0": -1}, out_axes=1)
    x = np.arange(6.0).reshape(2, 3)
    np.testing.assert_equal(pirx.Session(program, "numpy").run(x, 2.0), x * 2)


def test_batches_of_different_sizes_and_faults_of_one_item_are_errors():
    def checked(a, b):
        basic.require(a < b, "{} is too large", a)
        return a

    session = pirx.Session(passes.vmap(build(checked, "i64[]", "i64[]")), "numpy")
    with pytest.raises(ValueError, match="batch"):
        session.run([1, 2], [3, 4, 5])
    with pytest.raises(ValueError, match="7 is too large"):
        session.run([1, 7], [3, 4])


def test_transforms_take_and_give_the_structures_that_they_promise(tmp_path):
    program = build(lambda x, w: (x * w, x.sum()), "f64[n]", w=np.array(3.0))
    pirx.serialize_program(passes.jvp(program, ["w"]), tmp_path / "m.json")
    forward = pirx.Session(pirx.deserialize_program(tmp_path / "m.json"), "numpy")
    np.testing.assert_equal(forward.run([1, 2], tangents={"w": 1.0}), (([3, 6], 3), ([1, 2], 0)))
    backward = pirx.Session(passes.vjp(program, ["x0", "w"]), "numpy")
    np.testing.assert_equal(backward.run([1, 2], ([1, 0], 5.0)), (([3, 6], 3), {"x0": [8, 5], "w": 1}))


def test_each_item_draws_for_itself_and_a_gradient_never_draws_again():
    def scaled(x):
        return x * apply("random_below", 2**40)

    assert len(set(interpret(passes.vmap(build(scaled, "f64[]")), [np.ones(3)])[0])) == 3
    value, gradient = interpret(pirx.grad(build(scaled, "f64[]"), ["x0"]), [np.float64(1)])
    assert value == gradient
    with pytest.raises(pirx.errors.UnsupportedError, match="it would draw again"):
        pirx.grad(build(lambda x: branch(x > 0, lambda: [scaled(x)], lambda: [x]), "f64[]"), ["x0"])


def written(a, value, *indices):
    return apply("scatter", a, value, *indices, axis=0, mode="set")


def scan(x):
    return counted_loop(x.size - 1, [x], lambda i, a: [written(a, np.tanh(a[i] * a[i + 1]), i + 1)])[0].sum()


def table(x):
    def row(i, a):
        def cell(j, a):
            value = np.sin(a[i - 1, j] * a[i, j - 1]) + x[j]
            return branch(value > 0, lambda: [written(a, value, i, j)], lambda: [a])

        a = counted_loop(x.size, [a], cell)[0]
        return [basic.put_window(a, a[:, i : i + 1] ** 2 / 2, {1: (i, 1, 1)})]

    return (counted_loop(x.size, [x[:, None] * x], row)[0] ** 2).sum()


@pytest.mark.parametrize("function", [scan, table])
def test_a_loop_that_writes_parts_of_an_array_records_only_those(function):
    program = build(function, "f64[n]")
    for size in (1, 4):
        assert_derivatives_agree(program, [np.linspace(-1, 0.9, size)])
    derived = pirx.grad(program, ["x0"])
    assert_agrees(derived, [np.linspace(-1, 0.9, 7)])
    taped = [op.operands[1].type for op in derived.walk() if op.name == "list_append"]
    assert taped and all(type_.size == 1 or (function is table and type_.rank == 1) for type_ in taped)
