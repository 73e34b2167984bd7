"""From each point's label and offsets to poses: MeanShift on the votes, then a least-squares fit."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from pcacodec.pose.frame import Pose
from pcacodec.pose.keypoints import ObjectModel

# Lengths are in diameters of the object.
BANDWIDTH = 0.1
INSTANCE_REACH = 0.2  # centre votes this near a mode belong to its instance
LARGEST_MISFIT = 0.2  # voted keypoints that stray further from the object's shape are not the object
FEWEST_VOTES = 10
SEEDS = 64
SHIFTS = 20


def vote(xyz: np.ndarray, chances: np.ndarray, offsets: np.ndarray, objects: dict[int, ObjectModel]) -> list[Pose]:
    """Poses, the best first. `chances` is (points, 1 + objects), `offsets` (points, landmarks, 3) in diameters."""
    labels, poses = chances.argmax(1), []
    for label, (object_id, model) in enumerate(objects.items(), 1):
        own = labels == label
        votes = xyz[own, None].astype(float) / model.diameter + offsets[own]
        for members in _instances(votes[:, 0]):
            landmarks = np.array([_mode(each) for each in votes[members].swapaxes(0, 1)]) * model.diameter
            rotation, translation = fit(model.landmarks, landmarks)
            misfit = np.linalg.norm(model.landmarks @ rotation.T + translation - landmarks, axis=1).mean()
            if misfit < LARGEST_MISFIT * model.diameter:
                poses.append(Pose(object_id, rotation, translation, float(chances[own, label][members].sum())))
    return sorted(poses, key=lambda pose: -pose.score)


def fit(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rotation and translation that take `source` nearest to `target`."""
    rotation = Rotation.align_vectors(target - target.mean(0), source - source.mean(0))[0].as_matrix()
    return rotation, target.mean(0) - rotation @ source.mean(0)


def _instances(centres: np.ndarray) -> list[np.ndarray]:
    """The voters of each mode of the centre votes, densest first."""
    instances, left = [], np.arange(len(centres))
    while len(left) >= FEWEST_VOTES:
        distances = np.linalg.norm(centres[left] - _mode(centres[left]), axis=1)
        members = left[distances < INSTANCE_REACH]
        if len(members) < FEWEST_VOTES:
            break
        instances.append(members)
        left = left[distances >= 1.5 * INSTANCE_REACH]  # a mode's stragglers must not make another
    return instances


def _mode(votes: np.ndarray) -> np.ndarray:
    """MeanShift with a Gaussian kernel, from the densest of some of the votes."""
    seeds = votes[:: -(-len(votes) // SEEDS)]
    mode = seeds[_kernel(seeds, votes).sum(1).argmax()]
    for _ in range(SHIFTS):
        weights = _kernel(mode[None], votes)[0]
        mode = weights @ votes / weights.sum()
    return mode


def _kernel(places: np.ndarray, votes: np.ndarray) -> np.ndarray:
    return np.exp(cdist(places, votes, "sqeuclidean") / (-2 * BANDWIDTH**2))
