import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from curation import InputError, export
from curation.outputs.dataset import RunDataset
from tests.outputs.conftest import decode
from tests.outputs.test_export import read_as_trainer
from tests.sources.containers import CONTAINERS, folder


@pytest.mark.parametrize("container", ["folder", "RecordIO in a deflated zip", "Parquet", "LMDB"])
def test_forked_workers_give_what_an_export_holds(clean, images, container, tmp_path):
    run = clean(CONTAINERS[container](tmp_path / "set", images), tmp_path / "run")
    export(run, tmp_path / "out", format="recordio", real="real")
    dataset = pickle.loads(pickle.dumps(RunDataset(run.path, real="real")))
    loader = DataLoader(
        dataset, 5, True, num_workers=2, multiprocessing_context="fork", timeout=120
    )

    found = Counter()
    for batch, labels in loader:
        assert batch.shape[1:] == (3, 112, 112) and batch.dtype == torch.float32
        pixels = ((batch + 1) * 127.5).round().byte().permute(0, 2, 3, 1).numpy()
        found.update(zip(labels.tolist(), map(np.ndarray.tobytes, pixels), strict=True))
    exported = read_as_trainer(tmp_path / "out", "recordio")
    assert found == Counter((label, decode(data).tobytes()) for label, data in exported)
    assert dataset.num_classes == 7


def test_rows_follow_the_manifest_and_a_changed_image_is_never_served(clean, images, tmp_path):
    run = clean(folder(tmp_path / "set", images), tmp_path / "run")
    dataset = RunDataset(run, transform=np.copy)
    key, label = run.manifest.select("key", "label").collect().row(1)
    assert np.array_equal(dataset[1][0], decode(images[key])) and dataset[1][1] == label
    (tmp_path / "set" / key).write_bytes(images["2/0.jpg"])
    with pytest.raises(InputError, match="changed since the run"):
        dataset[1]
