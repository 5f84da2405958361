import torch

from lightning_da.datamodules.jitter import JitteredDomain

ROWS = torch.arange(200)
SQUARES = torch.nn.functional.pad(torch.full((200, 3, 8, 8), 255, dtype=torch.uint8), (12, 12, 12, 12))


def test_warping_moves_each_image_a_little_in_training_only():
    domain = JitteredDomain(SQUARES, ROWS, warp=True, recolour=False)
    assert torch.equal(domain.inputs(ROWS), SQUARES)
    mass = domain.inputs(ROWS, augment=True)[:, 0].sum(1).float()
    offsets = mass @ torch.arange(32.0) / mass.sum(1) - 15.5
    assert 0.8 < offsets.std() < 1.6  # Uniform within ±2 px has 1.15.
    assert offsets.abs().max() < 4


def test_recolouring_keeps_the_shape_and_inverts_about_half():
    images = JitteredDomain(SQUARES, ROWS, warp=False, recolour=True).inputs(ROWS, augment=True)
    ink, paper = images[..., 16:17, 16:17], images[..., :1, :1]
    assert torch.equal(images, torch.where(SQUARES > 0, ink, paper))
    assert 0.4 < (ink < paper).float().mean() < 0.6
