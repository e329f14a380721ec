"""Files that scikit-learn's converter, and ONNX Runtime's optimizer and quantizer, write."""

import numpy as np
import pytest

import pirx
from pirx.errors import UnsupportedError
from pirx.interop import lower
from tests.support.paddle_corpus import assert_outputs

onnxruntime, skl2onnx = pytest.importorskip("onnxruntime"), pytest.importorskip("skl2onnx")
import onnx  # noqa: E402
from onnxruntime import quantization  # noqa: E402
from skl2onnx.common.data_types import FloatTensorType, StringTensorType  # noqa: E402
from sklearn import compose, ensemble, impute, linear_model, naive_bayes, neighbors, neural_network, preprocessing, svm  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402

from tests.support.onnx_models import onnx_runtime, save_text  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
X = np.random.default_rng(0).normal(size=(90, 4)).astype(np.float32)
NAMES = np.array(["setosa", "versicolor", "virginica"])
TARGETS = {"two": (X[:, 0] > X[:, 1]) * 5 + 2, "three": NAMES[X[:, :3].argmax(1)], "real": X[:, 0] * X[:, 1]}
MODELS = [
    *(
        (make, target)
        for target in ("two", "three")
        for make in (
            linear_model.LogisticRegression,
            linear_model.RidgeClassifier,
            naive_bayes.GaussianNB,
            neighbors.KNeighborsClassifier,
            lambda: neural_network.MLPClassifier(5, max_iter=20),
            svm.SVC,
            lambda: svm.SVC(probability=True),
            lambda: ensemble.RandomForestClassifier(5),
            lambda: ensemble.GradientBoostingClassifier(n_estimators=5),
            lambda: ensemble.AdaBoostClassifier(n_estimators=3),
        )
    ),
    *(
        (make, "real")
        for make in (linear_model.Ridge, svm.SVR, lambda: ensemble.GradientBoostingRegressor(n_estimators=5))
    ),
]


def assert_same(got, wanted):
    for ours, theirs in zip(got if isinstance(got, tuple) else [got], wanted, strict=True):
        if isinstance(theirs, list):
            assert [list(row) for row in ours] == [list(row) for row in theirs]
            ours, theirs = (np.float32([list(row.values()) for row in rows]) for rows in (ours, theirs))
        assert_outputs([ours], [theirs])


@pytest.mark.parametrize(("make", "target"), MODELS)
def test_pipelines_agree_with_their_labels(make, target, tmp_path):
    pipeline = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler(), make()).fit(X, TARGETS[target])
    onnx.save(skl2onnx.to_onnx(pipeline, X[:1]), path := tmp_path / "m.onnx")
    x = np.where(X[::-1] > 1.5, np.nan, X[::-1] * 0.9)
    assert_same(pirx.Session(pirx.load_program(path), backend="numpy").run(x), onnx_runtime(path)(x))


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_strings_go_in_and_come_out_also_after_a_save(backend, tmp_path):
    colours = np.array(["red", "green", "青"], object)[X[:, 1:].argmax(1), None]
    columns = [("colour", preprocessing.OneHotEncoder(handle_unknown="ignore"), [0]), ("size", "passthrough", [1])]
    pipeline = make_pipeline(compose.ColumnTransformer(columns), ensemble.RandomForestClassifier(5, random_state=0))
    pipeline.fit(np.c_[colours, X[:, :1]], TARGETS["three"])
    types = [("colour", StringTensorType([None, 1])), ("size", FloatTensorType([None, 1]))]
    onnx.save(skl2onnx.convert_sklearn(pipeline, initial_types=types), path := tmp_path / "m.onnx")
    pirx.serialize_program(lower(pirx.load_program(path)), tmp_path / "m.json")
    colours[::7] = "unheard of"
    session = pirx.Session(pirx.load_program(tmp_path / "m.json"), backend=backend)
    assert_same(session.run(colours, size=X[:, :1]), onnx_runtime(path)(colours, X[:, :1]))
    with pytest.raises(pirx.PirxError, match="`colour` should be an array of strings"):
        session.run(X[:, :1], X[:, :1])
    with pytest.raises(UnsupportedError, match="strings"):
        pirx.export(pirx.load_program(path), file_name=tmp_path / "again.onnx")


def test_other_uses_of_strings_are_refused(tmp_path):
    for body in ("y = Identity(x)", "y = StringConcat(x, x)"):
        program = pirx.load_program(
            save_text(f"g (string[2] x) => (string[2] y) {{ {body} }}", tmp_path / "m.onnx", 20)
        )
        with pytest.raises(UnsupportedError, match="string"):
            lower(program)


def _network(path):
    body = """c = Conv <pads = [1, 1, 1, 1]> (x, k, b) r = Relu(c) s = Sigmoid(r) m = Mul(r, s) a = Add(m, r)
        p = AveragePool <kernel_shape = [2, 2]> (a) j = Concat <axis = 1> (p, p) g = GlobalAveragePool(j) f = Flatten(g)
        h = Gemm(f, w, v) l = LeakyRelu(h) o = MatMul(l, w) y = Softmax(o)"""
    model = onnx.load(save_text(f"g (float[n,3,6,6] x) => (float[n,8] y) {{ {body} }}", path))
    for name, shape in {"k": (4, 3, 3, 3), "b": (4,), "w": (8, 8), "v": (8,)}.items():
        weights = np.random.default_rng(len(shape)).normal(0, 0.3, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path


class _Samples(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.batches = iter([{"x": x}])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("is_optimized", [False, True])
@pytest.mark.parametrize("form", ["float", "dynamic", "QDQ", "QOperator"])
def test_optimized_and_quantized_models_agree(form, is_optimized, tmp_path):
    x, path = np.random.default_rng(0).normal(size=(5, 3, 6, 6)).astype(np.float32), _network(tmp_path / "m.onnx")
    unsigned = quantization.QuantType.QUInt8
    if form == "dynamic":
        quantization.quantize_dynamic(path, path, weight_type=unsigned)
    elif form != "float":
        options = {"quant_format": quantization.QuantFormat[form], "per_channel": True, "reduce_range": True}
        quantization.quantize_static(path, path, _Samples(x), activation_type=unsigned, **options)
    if is_optimized:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
        onnxruntime.InferenceSession(path, options)
        path = tmp_path / "optimized.onnx"
        assert any("com.microsoft" in op.name for op in pirx.load_program(path).walk())
    got = pirx.Session(pirx.load_program(path), backend="numpy").run(x)
    assert_outputs(got, onnx_runtime(path)(x), atol=1e-4 if form == "float" else 2 / 255)  # two steps of the output
