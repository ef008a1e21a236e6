import pytest

from textclf_tasks.lab.sweeps.grid import build_grid
from textclf_tasks.lab.sweeps.ray_driver import _resources
from textclf_tasks.lab.sweeps.study import read_study


@pytest.mark.parametrize(
    ("block", "gpus"),
    [
        ({"baseline": "textcnn"}, 1),
        ({"baseline": "textcnn", "device": "cpu"}, 0),
        ({"baseline": "textcnn", "gpus": 0.5}, 0.5),
        ({"baseline": "tfidf_svm"}, 0),
    ],
)
def test_a_neural_baseline_asks_a_cluster_for_a_gpu(block, gpus):
    ((system, config),) = build_grid(
        read_study(baselines=[block], tasks="textclf_demo")
    ).configs.items()
    assert _resources(system, config, [{"CPU": 8, "GPU": 2}])["GPU"] == gpus
