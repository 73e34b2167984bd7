"""ADD and ADD-S (Hinterstoisser et al., 2012), and the area under their accuracy curve (Xiang et al., 2018)."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pcacodec.pose.bop import Dataset
from pcacodec.pose.frame import Pose

AUC_LIMIT = 100.0
MOST_QUERIES = 2000  # ADD-S averages over about this many vertices, each matched among all of them


class Errors(NamedTuple):
    """Of one true instance. They are infinite if it was not found."""

    object_id: int
    add: float
    adds: float


def add(vertices: np.ndarray, truth: Pose, estimate: Pose) -> float:
    return float(np.linalg.norm(truth.apply(vertices) - estimate.apply(vertices), axis=1).mean())


def adds(vertices: np.ndarray, truth: Pose, estimate: Pose) -> float:
    queries = truth.apply(vertices[:: max(1, len(vertices) // MOST_QUERIES)])
    return float(KDTree(estimate.apply(vertices), balanced_tree=False).query(queries)[0].mean())


def match(dataset: Dataset, truths: list[Pose], estimates: list[Pose]) -> list[Errors]:
    """As in BOP, an object with n instances is judged by its n best-scored estimates. Each takes the nearest truth."""
    errors = []
    for object_id, mesh in dataset.meshes.items():
        left = [pose for pose in truths if pose.object_id == object_id]
        for estimate in [pose for pose in estimates if pose.object_id == object_id][: len(left)]:
            distances = [np.linalg.norm(pose.apply(mesh.centre) - estimate.apply(mesh.centre)) for pose in left]
            truth = left.pop(int(np.argmin(distances)))
            errors.append(Errors(object_id, add(mesh.vertices, truth, estimate), adds(mesh.vertices, truth, estimate)))
        errors += [Errors(object_id, np.inf, np.inf)] * len(left)
    return errors


def summarise(dataset: Dataset, errors: list[Errors]) -> dict[str, float]:
    """Percentages. As is usual, the `add` figures judge an object with symmetries by ADD-S."""
    limits = np.array([0.1 * dataset.meshes[each.object_id].diameter for each in errors])
    distances = {
        "add": np.array([each.adds if len(dataset.symmetries[each.object_id]) > 1 else each.add for each in errors]),
        "adds": np.array([each.adds for each in errors]),
    }
    summary: dict[str, float] = {"instances": len(errors), "missed": int(np.isinf(distances["add"]).sum())}
    for name, values in distances.items():
        summary[f"{name}_01d"] = round(100 * float((values < limits).mean()), 2)
        summary[f"{name}_auc"] = round(100 * float((1 - values / AUC_LIMIT).clip(min=0).mean()), 2)
    return summary
