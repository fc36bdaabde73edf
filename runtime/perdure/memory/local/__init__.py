"""The models that run on this machine, on ONNX Runtime: embedders and a reranker."""
