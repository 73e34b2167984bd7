# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""Records what a network sees while it codes, and replays the records through it to find its weights' gradient."""

from __future__ import annotations

import cython
import numpy as np
from cython.cimports.libc.string import memcpy
from cython.cimports.pcacodec.core.network import MAX_ACTIVE, MAX_LAYERS, MAX_WIDTH, ONE, Layer, Network


@cython.cclass
class Recorder:
    def start(self, capacity: int) -> np.ndarray:
        """Returns the rows of bytes that `record` will fill. Each starts with its weight, a float32."""
        size = cython.sizeof(RecordHeader) + self.sample_size + 2 * self.most_active * cython.sizeof(cython.short)
        records = np.empty((capacity, size), np.uint8)
        self.records, self.count = records, 0
        return records

    def record(self, network: Network, weight: cython.float) -> cython.void:
        """Keeps the network's inputs and the sample, unless the records are full."""
        if self.count == self.records.shape[0]:
            return
        first = network.first
        header = cython.cast(cython.pointer(RecordHeader), cython.address(self.records[self.count, 0]))
        sample = cython.cast(cython.p_uchar, header + 1)
        rows = cython.cast(cython.p_short, sample + self.sample_size)
        values = rows + first.active
        header.weight, header.active = weight, first.active
        memcpy(sample, self.sample, self.sample_size)
        for i in range(first.active):
            rows[i], values[i] = first.rows[i], first.values[first.rows[i]]
        self.count += 1

    def restore(self, network: Network, record: cython.p_const_uchar) -> cython.float:
        """Undoes `record`, and returns the record's weight."""
        first = network.first
        header = cython.cast(cython.pointer(RecordHeader), record)
        sample = cython.cast(cython.p_uchar, header + 1)
        rows = cython.cast(cython.p_short, sample + self.sample_size)
        values = rows + header.active
        first.active = header.active
        memcpy(self.sample, sample, self.sample_size)
        for i in range(header.active):
            first.rows[i], first.values[rows[i]] = rows[i], values[i]
        return header.weight

    def replay(self, network: Network, records: cython.uchar[:, ::1], picks: cython.longlong[::1]) -> list[np.ndarray]:
        """By layer: how fast the weighted sum of the picked records' losses falls as each weight rises."""
        gradients = [np.zeros(matrix.shape, np.float32) for matrix in network.weights]
        totals = cython.declare(cython.p_float[MAX_LAYERS])
        for k in range(network.depth):
            view: cython.float[:, ::1] = gradients[k]
            totals[k] = cython.address(view[0, 0])
        with cython.nogil:
            for n in range(picks.shape[0]):
                weight: cython.float = self.restore(network, cython.address(records[picks[n], 0]))
                network.forward()
                network.backpropagate()
                for k in range(network.depth):
                    add_weight_gradient(network.layers[k], weight / ONE / ONE, totals[k])
        return gradients


def make_recorder(network: Network, sample: cython.p_void, sample_size: cython.int) -> Recorder:
    recorder: Recorder = Recorder()
    recorder.sample, recorder.sample_size = sample, sample_size
    recorder.most_active = min(network.first.inputs, MAX_ACTIVE)
    return recorder


def add_weight_gradient(layer: cython.pointer(Layer), weight: cython.float, total: cython.p_float) -> cython.void:
    weighted = cython.declare(cython.float[MAX_WIDTH])
    width: cython.Py_ssize_t = layer.width
    for j in range(width):
        weighted[j] = layer.gradient[j] * weight
    for i in range(layer.active + 1):
        row = total + layer.rows[i] * width
        value: cython.float = layer.values[layer.rows[i]]
        for j in range(width):
            row[j] += weighted[j] * value


def run_network(network: Network, inputs: dict[int, int]) -> np.ndarray:
    """The outputs for some active inputs, by row. With `step_network`, it drives a network that has no model."""
    first = network.first
    if len(inputs) >= MAX_ACTIVE or not all([0 <= row < first.inputs for row in inputs]):
        raise ValueError("the network has no such inputs")
    first.active = 0
    for row, value in inputs.items():
        first.rows[first.active], first.values[row] = row, value
        first.active += 1
    network.forward()
    return np.array([network.outputs[j] for j in range(network.layers[network.depth - 1].width)])


def step_network(network: Network, gradient: np.ndarray) -> None:
    """Learns from the outputs' gradient, after `run_network`."""
    for j in range(network.layers[network.depth - 1].width):
        network.gradient[j] = gradient[j]
    network.learn()
