import pytest
import torch

from mmdet_uav.engine.muon import ConvMuon, orthogonalise

SETTINGS = dict(lr=0.01, weight_decay=0.1)


def change_after_steps(make_optimiser, shape, as_matrix=False):
    torch.manual_seed(0)
    start, grads = torch.randn(shape), torch.randn(5, *shape)
    weight = torch.nn.Parameter(start.flatten(1).clone() if as_matrix else start.clone())
    optimiser = make_optimiser([weight])
    for grad in grads:
        weight.grad = grad.reshape(weight.shape)
        optimiser.step()
    return weight.detach().reshape(shape) - start


@pytest.mark.parametrize("shape", [(16, 80), (80, 16)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_their_values(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    core = left.T @ orthogonalise((left * torch.logspace(-1, 1, 16) @ right)[None])[0] @ right.T
    torch.testing.assert_close(core, core.diag().diag(), atol=1e-3, rtol=0)
    assert 0.65 < core.diag().min() < core.diag().max() < 1.25


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="this PyTorch has no Muon")
@pytest.mark.parametrize("shape", [(24, 16, 3, 3), (96, 16, 1, 1)])
def test_a_conv_moves_as_its_matrix_does_under_pytorchs_muon(shape):
    ours = change_after_steps(lambda weights: ConvMuon(weights, **SETTINGS), shape)
    theirs = change_after_steps(
        lambda weights: torch.optim.Muon(weights, momentum=0.9, adjust_lr_fn="match_rms_adamw", **SETTINGS), shape, True
    )
    assert (ours - theirs).norm() < 0.03 * theirs.norm()  # theirs is in bf16


@pytest.mark.parametrize("shape", [(32,), (32, 1, 3, 3), (4, 48, 1, 1)])
def test_other_weights_follow_adamw(shape):
    ours = change_after_steps(lambda weights: ConvMuon(weights, **SETTINGS), shape)
    torch.testing.assert_close(ours, change_after_steps(lambda weights: torch.optim.AdamW(weights, **SETTINGS), shape))


def test_kernels_move_together_as_they_do_alone():
    """The first two are padded into one stack. The third is too large for that."""
    torch.manual_seed(0)
    grads = [torch.randn(shape) for shape in [(16, 32, 1, 1), (16, 24, 3, 3), (16, 1024, 3, 3)]]
    together, alone = ([torch.nn.Parameter(torch.zeros_like(grad)) for grad in grads] for _ in range(2))
    for weight, grad in zip(together + alone, grads + grads, strict=True):
        weight.grad = grad
    for weights in (together, *([weight] for weight in alone)):
        ConvMuon(weights, **SETTINGS).step()
    assert all(weight.any() for weight in together)
    torch.testing.assert_close(together, alone)
