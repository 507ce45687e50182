"""Prints the tensors that a training step copies, with a second CPU in the place of a GPU.

Where a GPU would hold each tensor is read from TensorFlow's registry of GPU kernels.
"""

import json

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import kernels, op_def_registry

import tf_mtree as mt
from tests.samples import as_ids, sentences

HOST, DEVICE = "CPU:0", "CPU:1"


def gpu_kernel(node):
    def allows(constraint):
        given = node.attr[constraint.name]
        return {given.type, *given.list.type} - {0} <= set(constraint.allowed_values.list.type)

    found = kernels.get_registered_kernels_for_op(node.op).kernel
    for kind in ("GPU", "DEFAULT"):
        for kernel in found:
            if kernel.device_type == kind and all(map(allows, kernel.constraint)):
                return kernel
    return None


def in_gpu_memory(node, side):
    """For each of a node's inputs or outputs, whether a GPU would have it in its own memory."""
    kernel, flags = node.device.endswith(DEVICE) and gpu_kernel(node), []
    for argument in getattr(op_def_registry.get(node.op), side):
        count = node.attr[argument.number_attr].i if argument.number_attr else 1
        if argument.type_list_attr:
            count = len(node.attr[argument.type_list_attr].list.type)
        flags += [bool(kernel) and argument.name not in kernel.host_memory_arg] * count
    return flags


def crossings(graph):
    """A CPU runs any op. A GPU leaves some to the host, and keeps most int32 tensors there."""
    made = {node.name: in_gpu_memory(node, "output_arg") for node in graph.node}
    found = {False: set(), True: set()}
    for node in graph.node:
        for tensor, wanted in zip(node.input, in_gpu_memory(node, "input_arg"), strict=False):
            name, _, index = tensor.partition(":")
            if made[name][int(index or 0)] != wanted:
                found[wanted].add(tensor)
    return {"to host": sorted(found[False]), "to device": sorted(found[True])}


def copies(owns_embedding, padded):
    """The tensors that are sent between the two CPUs, and those that a GPU would copy."""
    ids = as_ids(sentences(4), padded=padded)
    with tf.device(DEVICE):
        embedding = mt.layers.Embedding(8, 4)
        embedding.build()
        layer = mt.layers.MTreeLSTM(4, 4, 2, embedding=embedding if owns_embedding else None)
        layer.build((None, None) if owns_embedding else (None, None, 4), {"parents": None})

    def loose(value):
        if isinstance(value, tf.RaggedTensor):
            return tf.RaggedTensorSpec([None, None], value.dtype, 1, value.row_splits.dtype)
        return tf.TensorSpec([None] * value.shape.rank, value.dtype)

    @tf.function(input_signature=[tf.nest.map_structure(loose, dict(ids))], autograph=False)
    def step(ids):
        with tf.device(DEVICE), tf.GradientTape() as tape:
            inputs = ids["tokens"] if owns_embedding else embedding(ids["tokens"])
            loss = tf.reduce_sum(layer(inputs, ids, training=True))
        with tf.device(DEVICE):
            return tf.linalg.global_norm(tape.gradient(loss, tape.watched_variables()))

    context.enable_run_metadata()
    assert step(dict(ids)) > 0
    step_graphs = max(context.export_run_metadata().function_graphs, key=lambda f: f.ByteSize())
    context.disable_run_metadata()
    nodes = [node for graph in step_graphs.partition_graphs for node in graph.node]
    sent = [node.name for node in nodes if node.op in ("_Recv", "_HostRecv")]
    return {"sent": sent, **crossings(step_graphs.post_optimization_graph)}


if __name__ == "__main__":
    tf.config.optimizer.set_experimental_options({"remapping": False})  # It makes CPU-only ops.
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    print(json.dumps({"owned, padded": copies(True, True), "in front": copies(False, False)}))
