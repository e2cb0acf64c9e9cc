"""ONNX files.

`reader` opens a model, and `graph` interprets it on constants and symbolic tensors. To handle a new
operator, write a function from a `Node` and its inputs to its output, and list it in `operators`.
"""
