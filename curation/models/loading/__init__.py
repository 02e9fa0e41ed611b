"""Read checkpoints and ONNX files, whoever wrote them."""
