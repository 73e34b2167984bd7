"""Poses and labels drawn over frames, and the plot of accuracy against rate."""

from pathlib import Path

import cv2
import numpy as np

from pcacodec.errors import OutputError
from pcacodec.pose.frame import Example, Frame, Pose, project
from pcacodec.pose.keypoints import ObjectModel
from pcacodec.system.output import atomic_output

TINTS = np.array([(0, 255, 0), (0, 160, 255), (255, 0, 255), (255, 160, 0), (0, 255, 255), (160, 0, 255)])
AXIS_COLOURS = ((255, 0, 0), (0, 255, 0), (0, 0, 255))
YELLOW, WHITE = (255, 255, 0), (255, 255, 255)
PICTURE_SUFFIXES, PLOT_SUFFIXES = (".png", ".jpg", ".jpeg"), (".png", ".svg", ".pdf")


def check_suffix(path: Path, suffixes: tuple[str, ...]) -> None:
    if path.suffix.lower() not in suffixes:
        raise OutputError(f"{path} must end in one of {', '.join(suffixes)}")


def draw_poses(frame: Frame, poses: list[Pose], objects: dict[int, ObjectModel]) -> np.ndarray:
    """Each object's axes (x red, y green, z blue), keypoints (yellow), centre (white) and id."""
    picture = frame.rgb.copy()
    for pose in poses:
        model = objects[pose.object_id]
        points = pose.apply(np.vstack([model.centre + model.radius * np.eye(3), model.landmarks]))
        if points[:, 2].min() <= 1:
            continue
        x, y, z, centre, *keypoints = np.rint(project(points, frame.camera)).astype(int).tolist()
        for tip, colour in zip((x, y, z), AXIS_COLOURS, strict=True):
            cv2.line(picture, centre, tip, colour, 2, cv2.LINE_AA)
        for keypoint in keypoints:
            cv2.circle(picture, keypoint, 2, YELLOW, -1, cv2.LINE_AA)
        cv2.circle(picture, centre, 3, WHITE, -1, cv2.LINE_AA)
        cv2.putText(picture, str(pose.object_id), (x[0] + 4, x[1]), cv2.FONT_HERSHEY_SIMPLEX, 0.5, WHITE)
    return picture


def draw_truth(example: Example, objects: dict[int, ObjectModel]) -> np.ndarray:
    """The true poses, over a tint for each instance's pixels."""
    frame, labelled = example.frame, example.owners >= 0
    rgb = frame.rgb.copy()
    rgb[labelled] = 0.6 * rgb[labelled] + 0.4 * TINTS[example.owners[labelled] % len(TINTS)]
    return draw_poses(Frame(rgb, frame.depth, frame.camera), example.poses, objects)


def write_picture(path: Path, rgb: np.ndarray) -> None:
    with atomic_output(path) as file:
        file.write(cv2.imencode(path.suffix.lower(), rgb[..., ::-1])[1].tobytes())


def plot_rates(path: Path, plain: dict, coded: list[dict]) -> None:
    """Accuracy against colour bits a point; dashed lines are the frames as they were."""
    from matplotlib.figure import Figure

    coded = sorted(coded, key=lambda result: result["rate"])
    bits = [result["colour_bpp"] for result in coded]
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for key, label in ("add_01d", "ADD within 0.1 diameter"), ("add_auc", "ADD AUC"), ("adds_auc", "ADD-S AUC"):
        (line,) = axes.semilogx(bits, [result[key] for result in coded], "o-", label=label)
        axes.axhline(plain[key], color=line.get_color(), linestyle="--", linewidth=0.8)
    axes.plot([], [], "k--", linewidth=0.8, label="not compressed")
    axes.set_xticks(bits, [f"{result['colour_bpp']:.2g}\nrate {result['rate']:g}" for result in coded])
    axes.minorticks_off()
    axes.set(xlabel="colour bits per point", ylabel="percent")
    axes.legend()
    with atomic_output(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=110)
