from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from click.testing import CliRunner

from pcacodec.cli.train_sparsepcac import command
from pcacodec.colour import load_model
from pcacodec.colour.sparsepcac import PRIORS
from pcacodec.core.weights import SHIPPED, load_weights
from pcacodec.errors import OptionError, OutputError
from pcacodec.training.sparsepcac_recipes import RECIPES

torch = pytest.importorskip("torch")
pytest.importorskip("PIL")


@pytest.fixture
def data(tmp_path):
    x, y = np.indices((30, 30)).reshape(2, -1)
    (tmp_path / "data").mkdir()
    np.savez(tmp_path / "data/scan.npz", xyz=np.stack([x, y, x // 2], 1), rgb=np.stack([8 * x, 8 * y, x * y // 4], 1))
    return tmp_path / "data"


def train(*arguments):
    threads = ["-T", torch.get_num_threads(), "--device", "cpu"]
    CliRunner().invoke(command, [str(each) for each in (*arguments, *threads)], catch_exceptions=False)


@pytest.mark.parametrize("prior", PRIORS)
def test_a_new_prior_on_a_frozen_transform_codes(data, tmp_path, prior):
    train(data, "-o", tmp_path / "out", "--steps", 2, "--prior", prior, "--transform", SHIPPED)
    old, new = load_weights("sparsepcac").tensors, load_weights("sparsepcac", tmp_path / "out").tensors
    assert all(np.array_equal(old[name], new[name]) for name in old if name.startswith(("encoder", "decoder")))
    model = load_model("sparsepcac", "default", tmp_path / "out", device="cpu")
    keys = np.arange(0, 5000, 7)
    streams, promised = model.encode(keys, np.float32(keys[:, None] % [256, 100, 50]), 4)
    assert bool(streams[0]) == (prior in ("hyper", "joint"))
    assert np.array_equal(model.decode(keys, streams, 4), promised)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_stopped_run_ends_with_the_same_weights(data, tmp_path, monkeypatch, recipe):
    from pcacodec.training.sparsepcac import Trainer
    from pcacodec.training.synthesis import Corpus

    def run(name, stop=None):
        trainer = Trainer(Corpus([data]), replace(RECIPES[recipe], steps=3, batch=2), torch.device("cpu"))
        return list(islice(trainer.run(tmp_path / name), stop))

    monkeypatch.setattr("pcacodec.training.sparsepcac.SAVE_EVERY", 2)
    assert run("whole") == run("stopped", 2) + run("stopped")
    assert len({load_weights("sparsepcac", tmp_path / name).digest for name in ("whole", "stopped")}) == 1


def test_other_weights_are_not_overwritten(data, tmp_path):
    train(data, "-o", tmp_path / "out", "--steps", 1)
    with pytest.raises(OptionError, match=r"other settings \(seed\)"):
        train(data, "-o", tmp_path / "out", "--steps", 1, "--seed", 1)
    (tmp_path / "out/sparsepcac.checkpoint").unlink()
    with pytest.raises(OutputError, match="already exists"):
        train(data, "-o", tmp_path / "out", "--steps", 1)
