"""The parts of FFB6D, on rendered scenes."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch")
pytest.importorskip("cv2")
pytest.importorskip("trimesh")

import safetensors.torch
import torch
from pose_scenes import BRICK, CAMERA, CAN, SHAPE, pose_at, scene, write_dataset

from pcacodec.errors import OptionError, WeightsError
from pcacodec.pose import metrics
from pcacodec.pose.augment import Samples, canonical
from pcacodec.pose.bop import Dataset
from pcacodec.pose.config import CONFIGS
from pcacodec.pose.evaluate import vote_with_truth
from pcacodec.pose.frame import Pose
from pcacodec.pose.inputs import collate, prepare, sample_pixels, targets
from pcacodec.pose.keypoints import describe_all
from pcacodec.pose.network import Ffb6d
from pcacodec.pose.render import render
from pcacodec.pose.train import Trainer, loss, state_path
from pcacodec.pose.voting import vote

CPU = torch.device("cpu")
TINY = replace(CONFIGS["small"], blocks=(1, 1), layer_strides=(1, 2), stage_ends=(1, 2, 2), crop=64, batch=2, steps=4)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return Dataset(write_dataset(tmp_path_factory.mktemp("bop")), "train")


@pytest.fixture(scope="module")
def objects(dataset):
    return describe_all(dataset.meshes)


def off_the_brick(points):
    return np.abs((np.abs(points - [20, -10, 30]) - [30, 45, 20]).max(1))


@pytest.mark.parametrize("seed", range(3))
def test_rendered_depth_lies_on_the_mesh(dataset, seed):
    pose = pose_at(BRICK, 10, seed)
    frame = render(dataset.meshes[BRICK], pose, CAMERA, SHAPE)
    seen = (frame.xyz[frame.depth > 0] - pose.translation) @ pose.rotation
    assert len(seen) > 400
    assert off_the_brick(seen).max() < 0.01


def test_keypoints_are_spread_over_the_surface(objects):
    assert off_the_brick(objects[BRICK].keypoints).max() < 0.01
    for model in objects.values():  # the can has no texture
        gaps = np.linalg.norm(model.keypoints[:, None] - model.keypoints, axis=2)[np.triu_indices(8, 1)]
        assert gaps.min() > 0.2 * model.diameter


@pytest.mark.parametrize("seed", range(10))
def test_two_instances_are_told_apart_despite_noise_and_outliers(dataset, objects, seed):
    rng = np.random.default_rng(seed)
    example = scene(dataset.meshes, [pose_at(BRICK, -70, seed), pose_at(BRICK, 70, seed + 100)])
    pixels = sample_pixels(example.frame, 3000, rng)
    labels, offsets = targets(example, pixels, objects)
    offsets += rng.normal(0, 0.04, offsets.shape)
    offsets[::5] = rng.normal(0, 0.5, offsets[::5].shape)
    poses = vote(example.frame.xyz[*pixels.T], np.eye(3)[labels], offsets, objects)
    assert len(poses) == 2
    assert max(each.add for each in metrics.match(dataset, example.poses, poses)) < 2


def test_a_symmetric_object_has_one_target_and_is_judged_by_adds(dataset, objects):
    truth, symmetries = pose_at(CAN, 0, 1), dataset.symmetries[CAN]
    turned = Pose(CAN, truth.rotation @ symmetries[75, :3, :3], truth.translation)
    assert np.allclose(canonical(truth, symmetries).rotation, canonical(turned, symmetries).rotation)
    errors = metrics.match(dataset, [truth], vote_with_truth(scene(dataset.meshes, [turned]), objects))
    assert errors[0].add > 30 and errors[0].adds < 2
    assert metrics.summarise(dataset, errors)["add_01d"] == 100


def test_a_miss_counts_against_accuracy(dataset):
    truths = [pose_at(BRICK, -70, 0), pose_at(BRICK, 70, 1)]
    shifted = replace(truths[1], translation=truths[1].translation + np.array([6, 0, 8]))
    summary = metrics.summarise(dataset, metrics.match(dataset, truths, [shifted]))
    assert (summary["missed"], summary["add_01d"], summary["add_auc"]) == (1, 50, 45)


def test_augmented_samples_keep_their_labels_true(dataset, objects):
    samples, checked = Samples(dataset, dataset.shots, objects, CONFIGS["small"]), 0
    for seed in range(20):
        example = samples.example(np.random.default_rng(seed))
        for index, pose in enumerate(example.poses):
            seen = (example.frame.xyz[example.owners == index] - pose.translation) @ pose.rotation
            if pose.object_id == BRICK and len(seen) > 100:
                assert np.median(off_the_brick(seen)) < 1.5
                checked += 1
    assert checked > 10


def test_the_papers_configuration_goes_forward_and_backward(dataset, objects):
    config = replace(CONFIGS["paper"], points=16 * CONFIGS["paper"].points)  # the frame has a sixteenth of the pixels
    inputs, labels, offsets = Samples(dataset, dataset.shots[:1], objects, config)[0]
    assert inputs.points.shape == (12_288, 9)
    network = Ffb6d(config, len(objects), 8)
    assert sum(each.numel() for each in network.image.resnet.parameters()) == 21_284_672  # ResNet34 less its classifier
    assert len(network.fusions) == 8
    loss(network, network(collate([inputs])), labels[None], offsets[None]).backward()
    for name, weight in network.named_parameters():
        assert weight.grad.isfinite().all() and weight.grad.any(), name


@pytest.mark.parametrize("fusion", [True, False])
def test_only_fusion_lets_each_branch_see_the_other(dataset, fusion):
    config, frame = replace(TINY, fusion=fusion), dataset.load(dataset.shots[0]).frame
    inputs = collate([prepare(frame, sample_pixels(frame, 768, np.random.default_rng(0)), config)])
    network, split = Ffb6d(config, 1, 8).eval(), config.decoder_widths[-1]
    plain = network(inputs)
    other_image, other_points = inputs._replace(image=255 - inputs.image), inputs._replace(points=-inputs.points)
    assert torch.equal(network(other_image)[..., split:], plain[..., split:]) != fusion
    assert torch.equal(network(other_points)[..., :split], plain[..., :split]) != fusion


def test_training_lowers_the_loss(dataset, tmp_path):
    losses = []
    Trainer(dataset, dataset.shots, replace(TINY, steps=40), CPU).run(tmp_path / "a", lambda _, x: losses.append(x))
    assert np.mean(losses[-10:]) < 0.7 * np.mean(losses[:10])


def test_a_resumed_run_ends_as_an_unbroken_one(dataset, tmp_path):
    def stop(step, _loss):
        if step == 2:
            raise KeyboardInterrupt

    whole, broken = tmp_path / "whole", tmp_path / "broken"
    Trainer(dataset, dataset.shots, TINY, CPU).run(whole, lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        Trainer(dataset, dataset.shots, TINY, CPU).run(broken, stop)
    with pytest.raises(OptionError, match="other options"):
        Trainer(dataset, dataset.shots[:2], TINY, CPU).resume(broken)
    trainer = Trainer(dataset, dataset.shots, TINY, CPU)
    trainer.resume(broken)
    assert trainer.step == 2
    trainer.run(broken, lambda *_: None)
    assert broken.read_bytes() == whole.read_bytes()
    assert not state_path(broken).exists()


def test_backbone_weights_load_by_their_published_names(dataset, tmp_path):
    trainer, path = Trainer(dataset, dataset.shots, TINY, CPU), tmp_path / "resnet.safetensors"
    resnet = trainer.network.image.resnet
    published = {name: torch.ones(each.shape, dtype=each.dtype) for name, each in resnet.state_dict().items()}
    safetensors.torch.save_file({**published, "fc.bias": torch.ones(1000)}, path)
    trainer.load_backbone(path)
    assert resnet.get_parameter("layer2.0.downsample.0.weight").eq(1).all()
    safetensors.torch.save_file({"fc.bias": torch.ones(1000)}, path)
    with pytest.raises(WeightsError, match="resnet18"):
        trainer.load_backbone(path)
