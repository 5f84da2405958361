import pytest
import torch
from torch.utils.data import DataLoader

from lightning_da import DANN, FixMatch, SourceOnly
from lightning_da.errors import UsageError
from lightning_da.views import Views, masked
from tests.toys import assert_same_state, blob_data, blobs, plain_backbone, small, trainer

SHAPES = [(64, 9), (64, 2, 40), (64, 1, 9, 9), (64, 3, 16, 24), (64, 5, 8, 8)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("shape", SHAPES)
def test_views_keep_shape_and_type_follow_the_seed_and_leave_the_batch_alone(shape, dtype):
    x = torch.randn(shape).to(dtype)
    before = x.clone()
    drawn = []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        drawn.append([*Views()(x), masked(x)])
    assert torch.equal(x, before)
    for first, again in zip(*drawn[:2], strict=True):
        assert (first.shape, first.dtype) == (x.shape, dtype)
        assert torch.equal(first, again)
    assert not torch.equal(drawn[0][1], drawn[2][1])


@pytest.mark.parametrize("shape", SHAPES)
def test_the_strong_view_changes_smooth_inputs_more_and_constant_ones_stay_finite(shape):
    x = torch.randn(shape).cumsum(-1).cumsum(-2)
    weak, strong = Views()(x)
    assert (weak - x).norm() < 0.7 * (strong - x).norm()
    assert all(view.isfinite().all() for view in Views()(torch.ones(shape)))


@pytest.mark.parametrize("shape", SHAPES)
def test_views_do_not_depend_on_the_normalisation(shape):
    x = torch.rand(shape)
    torch.manual_seed(0)
    plain = Views().strong(x)
    torch.manual_seed(0)
    scaled = Views().strong(4 * x - 2)
    assert ((scaled - (4 * plain - 2)).abs() < 1e-3).float().mean() > 0.999  # Rounding can cross a threshold.


def test_a_tables_strong_view_keeps_each_value_in_its_column():
    x = torch.arange(4000.0).view(400, 10)
    view = Views().strong(x)
    assert torch.equal(view % 10, x % 10)
    assert (view != x).float().mean() == pytest.approx(0.3, abs=0.03)


def test_masking_hides_whole_blocks():
    is_hidden = masked(torch.rand(200, 3, 8, 8) + 1, ratio=0.7, grid=4) == 0
    blocks = is_hidden.view(200, 3, 4, 2, 4, 2).float().mean((1, 3, 5))
    assert set(blocks.unique().tolist()) == {0, 1}
    assert blocks.mean() == pytest.approx(0.7, abs=0.03)


def test_a_batch_with_two_views_trains_as_the_same_functions_do():
    def train(target, **options):
        torch.manual_seed(0)
        model = FixMatch(backbone=plain_backbone(), num_classes=3, threshold=0.3, head="", **options)
        batch = {"source": blobs(9).tensors, "target": target}
        trainer(max_epochs=3).fit(model, DataLoader([batch], batch_size=None))
        return model

    x = blobs(7, shift=0.5, seed=1).tensors[0]
    own = train(x, views=Views(strong=lambda x: x.mul_(0.5)))
    assert_same_state(train([[x, 0.5 * x]]), own)


def test_source_view_augments_the_source():
    def weights(**options):
        model = small(SourceOnly, **options)
        trainer(max_steps=3).fit(model, blob_data(seed=0))
        return model.head[0].weight

    assert torch.equal(weights(source_view="strong", views=Views(strong=lambda x: x)), weights())
    assert not torch.equal(weights(source_view="strong", views=Views(strong=lambda x: -x)), weights())


def test_views_that_cannot_work_are_refused():
    with pytest.raises(UsageError, match="makes no views"):
        small(DANN, views=Views(strong=abs))
    with pytest.raises(UsageError, match="keep every sample"):
        Views(strong=lambda x: x[1:])(torch.ones(3, 2))
    with pytest.raises(UsageError, match="tensor of floats"):
        Views()(torch.ones(3, 2).long())
