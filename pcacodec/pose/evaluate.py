"""Pose accuracy over a data set, with or without the codec in between."""

import time
from collections.abc import Callable

import numpy as np

from pcacodec.errors import InputError
from pcacodec.pose import metrics
from pcacodec.pose.bop import Dataset, Shot
from pcacodec.pose.clouds import through_codec
from pcacodec.pose.config import CONFIGS
from pcacodec.pose.estimator import Estimator
from pcacodec.pose.frame import Example, Pose
from pcacodec.pose.inputs import sample_pixels, targets
from pcacodec.pose.keypoints import ObjectModel, describe_all
from pcacodec.pose.voting import vote

Method = Callable[[Example], list[Pose]]


def trained(estimator: Estimator, dataset: Dataset) -> Method:
    """The network, which is shown the frame and none of its truth."""
    for object_id, mesh in dataset.meshes.items():
        if object_id not in estimator.objects:
            raise InputError(f"the checkpoint was not trained on object {object_id}")
        known = estimator.objects[object_id]
        if max(abs(known.diameter - mesh.diameter), *abs(known.centre - mesh.centre)) > 0.02 * known.diameter:
            raise InputError(f"the mesh of object {object_id} has another size, unit or origin than in the checkpoint")
    return lambda example: estimator.predict(example.frame)


def ground_truth(dataset: Dataset) -> Method:
    """True labels and offsets in place of the network's, through the same clustering and fit."""
    objects = describe_all(dataset.meshes)
    return lambda example: vote_with_truth(example, objects)


def vote_with_truth(example: Example, objects: dict[int, ObjectModel]) -> list[Pose]:
    count = min(CONFIGS["paper"].points, int(np.count_nonzero(example.frame.depth)))
    pixels = sample_pixels(example.frame, count, np.random.default_rng(0))
    labels, offsets = targets(example, pixels, objects)
    return vote(example.frame.xyz[*pixels.T], np.eye(1 + len(objects))[labels], offsets, objects)


def evaluate(
    dataset: Dataset,
    shots: list[Shot],
    method: Method,
    rate: float | None = None,
    threads: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict:
    errors: list[metrics.Errors] = []
    found, seconds, streams = 0, [], []
    for done, shot in enumerate(shots, 1):
        example = dataset.load(shot)
        if rate is not None:
            frame, stream = through_codec(example.frame, rate, threads)
            example = Example(frame, example.poses, example.owners)
            streams.append(stream)
        start = time.perf_counter()
        poses = [pose for pose in method(example) if pose.object_id in dataset.meshes]
        seconds.append(time.perf_counter() - start)
        errors += metrics.match(dataset, example.poses, poses)
        found += len(poses)
        progress(done, len(shots))
    if not errors:
        raise InputError("none of the frames to evaluate has a true pose")
    result: dict = {"frames": len(shots), **metrics.summarise(dataset, errors)}
    result["extra"] = found - (result["instances"] - result["missed"])
    result["seconds_per_frame"] = round(float(np.median(seconds)), 3)
    if streams:
        points = sum(each.points for each in streams)
        result["rate"] = rate
        result["colour_bpp"] = round(8 * sum(each.bytes.colour for each in streams) / points, 4)
        result["total_bpp"] = round(8 * sum(each.size for each in streams) / points, 4)
    result["objects"] = {
        str(key): metrics.summarise(dataset, [each for each in errors if each.object_id == key])
        for key in sorted({each.object_id for each in errors})
    }
    return result
