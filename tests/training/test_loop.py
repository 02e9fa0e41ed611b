from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from curation.arrays import unit
from curation.config.training import TrainOptions
from curation.drawn.fit import drawn_faces
from curation.drawn.inputs import MODEL
from curation.errors import CurationError, InputError
from curation.models.iresnet import Architecture, IResNet
from curation.models.loading.checkpoint import load_network
from curation.training.augment import augment
from curation.training.batches import Batches, FacesInMemory
from curation.training.hardware import Hardware
from curation.training.learner import Classifier, new_network
from curation.training.loop import fit
from curation.training.losses import MarginHead
from curation.training.resume import Snapshots

CPU = Hardware(torch.device("cpu"), None)
EVERY_AUGMENTATION = ("flip", "crop", "colour", "occlusion")


@pytest.fixture(scope="module")
def faces():
    return drawn_faces(60, 4)


def changed(before, after):
    before, after = before.state_dict(), after.state_dict()
    return {name for name in before if not torch.equal(before[name], after[name])}


def retrieval(network, pixels, labels):
    """How often an image's nearest neighbour is the same person."""
    with torch.no_grad():
        vectors = unit(network.eval()(network.scale(torch.tensor(pixels))).numpy())
    return np.mean(labels[(vectors @ vectors.T - 2 * np.eye(len(labels))).argmax(axis=1)] == labels)


def test_training_teaches_a_network_to_match_unseen_people(faces):
    seen, unseen = faces.labels < 45, faces.labels >= 45
    network, test = new_network("thin", 0), (faces.pixels[unseen], faces.labels[unseen])
    before = retrieval(network, *test)
    options = TrainOptions(scratch="thin", steps=60, batch_size=32, logit_scale=16, augment=())
    fitted = fit(network, FacesInMemory(faces.pixels[seen], faces.labels[seen]), options, CPU)
    assert fitted.last_loss < fitted.first_loss / 2
    assert retrieval(network, *test) > max(0.8, before + 0.2)


@dataclass
class Interrupted:
    faces: FacesInMemory
    reads_left: int

    def __getattr__(self, name):
        return getattr(self.faces, name)

    def read(self, rows):
        self.reads_left -= 1
        if self.reads_left < 0:
            raise KeyboardInterrupt
        return self.faces.read(rows)


def test_resumed_training_gives_the_same_bits_with_any_number_of_loaders(faces, tmp_path):
    options = TrainOptions(
        scratch="thin", steps=12, batch_size=4, loss="adaface", augment=EVERY_AUGMENTATION
    )
    whole, resumed = new_network("thin", 0), new_network("thin", 0)
    fit(whole, faces, options, replace(CPU, loaders=1))
    snapshots = Snapshots(tmp_path / "snapshot", {"seed": 0}, seconds_between=0, time_share=1e9)
    with pytest.raises(KeyboardInterrupt):
        fit(resumed, Interrupted(faces, 7), options, CPU, snapshots)
    assert snapshots.path.stat().st_mode & 0o077 == 0
    assert fit(resumed, Interrupted(faces, 5), options, CPU, snapshots).resumed_at == 7
    assert not changed(whole, resumed)
    with pytest.raises(InputError, match="differs in: seed"):
        fit(resumed, faces, options, CPU, Snapshots(snapshots.path, {"seed": 1}))
    snapshots.path.write_bytes(snapshots.path.read_bytes()[:999])
    with pytest.raises(InputError, match="damaged"):
        fit(resumed, faces, options, CPU, snapshots)


@pytest.mark.parametrize("half", [None, torch.bfloat16])
def test_freezing_leaves_all_but_the_lowest_convolution_and_every_statistic(faces, half):
    network, options = load_network(MODEL), TrainOptions(freeze=True, steps=3, batch_size=8, rate=1)
    fit(network, faces, options, replace(CPU, half=half))
    assert changed(load_network(MODEL), network) == {"conv1.weight"}


def test_fine_tuning_starts_from_what_the_model_knows(faces):
    fitted = fit(load_network(MODEL), faces, TrainOptions(steps=2, augment=()), CPU)
    assert fitted.first_loss < 0.5, "a random head starts near 40"


@pytest.mark.parametrize("widths", [(8, 16), (16, 32)])
def test_the_fast_layout_gives_the_plain_networks_gradients(faces, widths):
    torch.manual_seed(0)
    plain = IResNet(Architecture((1, 1), widths, 16, se_reduction=4, stem_stride=4))
    fast = Classifier(plain, MarginHead(torch.eye(16), "cosface", 0, 1), CPU.device)
    pixels, target = torch.tensor(faces.pixels[:8]), torch.randn(8, 16)
    (fast.embed(pixels) * target).sum().backward()
    (plain(plain.scale(pixels).contiguous()) * target).sum().backward()
    for ours, theirs in zip(fast.network.parameters(), plain.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() < 1e-2 * theirs.grad.norm() + 1e-3


def test_divergence_stops_training(faces):
    network = new_network("thin", 0)
    network.fc.weight.data.fill_(3e38)
    with pytest.raises(CurationError, match="diverged"):
        fit(network, faces, TrainOptions(scratch="thin", steps=2, batch_size=4), CPU)


@given(st.integers(1, 40), st.integers(2, 50), st.integers(1, 3))
def test_each_epoch_shows_every_image_once_across_the_processes(images, size, processes):
    faces, options = FacesInMemory(None, np.zeros(images, int)), TrainOptions(batch_size=size)
    shares = [Batches(faces, options, rank, processes) for rank in range(processes)]
    steps = options.total_steps(images, processes)
    rows = np.concatenate([share.rows(step) for step in range(steps) for share in shares])
    assert (np.sort(rows[: 5 * images].reshape(5, images)) == np.arange(images)).all()


@pytest.mark.parametrize("kind", EVERY_AUGMENTATION)
def test_each_augmentation_changes_some_images_and_moves_no_face(faces, kind):
    before = faces.pixels[:60]
    after = augment(before.copy(), [kind], np.random.default_rng(0))
    touched = np.flatnonzero((before != after).any(axis=(1, 2, 3)))
    assert 5 < len(touched) < 45
    for old, new in zip(before[touched], after[touched], strict=True):
        if kind == "flip":
            assert (new == old[:, ::-1]).all()
        elif kind == "colour":
            assert np.corrcoef(old.sum(2).ravel(), new.sum(2).ravel())[0, 1] > 0.85
        else:
            assert (old == new).all(axis=2).mean() > 0.25
