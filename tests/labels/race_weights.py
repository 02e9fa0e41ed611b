"""Seeded stand-ins for deepface's race weights, with the real file's input and output shapes."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def race_matrix(seed=0):
    """The stand-in's logits are its input's three channel means times this."""
    return np.random.default_rng(seed).normal(0, 4, (3, 6)).astype(np.float32)


def install_race_weights(
    home, monkeypatch, *, matrix=None, batch="n", file="race_model_single_batch"
):
    """Write the weights where deepface looks, so that `--labeller deepface` works offline."""
    matrix = race_matrix() if matrix is None else matrix
    graph = helper.make_graph(
        [
            helper.make_node("ReduceMean", ["input"], ["means"], axes=[1, 2], keepdims=0),
            helper.make_node("MatMul", ["means", "matrix"], ["logits"]),
            helper.make_node("Softmax", ["logits"], ["output"], axis=1),
        ],
        "race",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, [batch, 224, 224, 3])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, [batch, matrix.shape[1]])],
        [numpy_helper.from_array(matrix, "matrix")],
    )
    path = home / ".deepface" / "weights" / f"{file}.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    opset = helper.make_opsetid("", 13)
    onnx.save(helper.make_model(graph, opset_imports=[opset], ir_version=8), path)
    monkeypatch.setenv("DEEPFACE_HOME", str(home))
    return path


def install_gender_and_age(home, monkeypatch):
    """A reddish face is a woman of 64 or 65, and a bluish one a man of 29."""
    gender, age = np.float32([[0, 9], [0, 0], [9, 0]]), np.zeros((3, 101), np.float32)
    age[0, 29], age[2, 64:66] = 90, 90
    for name, matrix in (("gender", gender), ("age", age)):
        install_race_weights(home, monkeypatch, matrix=matrix, file=f"{name}_model_weights")
