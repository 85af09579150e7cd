import pytest
import timm
import torch

from surg_perception.datasets.layouts import read_dataset
from surg_perception.errors import UserError
from surg_perception.model.bundle import Pruning, load_bundle
from surg_perception.model.narrowing import expanding_blocks
from surg_perception.model.weights import load_network
from surg_perception.training.plan import plan_run
from surg_perception.training.pruning import prune
from surg_perception.training.recipe import Recipe
from surg_perception.training.trainer import train

ENCODER = "mobilenetv3_small_050"


@pytest.fixture
def block():
    """Its gates are constant, and its inner channels from 16 on repeat those before."""
    torch.manual_seed(0)
    block = expanding_blocks(timm.create_model(ENCODER))[3].eval().requires_grad_(False)
    for layer in (block.conv_pw, block.conv_dw):
        layer.weight.copy_(layer.weight[torch.arange(len(layer.weight)) % 16])
    block.se.conv_expand.weight.zero_()
    block.se.conv_expand.bias.uniform_(-2, 2)
    return block


@pytest.mark.parametrize("gated", [(0,), ()])
def test_channels_that_others_can_stand_in_for_are_pruned_at_no_loss(block, gated):
    seen, unseen = torch.randn(2, 8, block.conv_pw.in_channels, 12, 12)
    before = block(unseen) - unseen
    losses = (block(batch).square().sum() for batch in [seen])
    prune(block, Pruning(inner_channels=(16,), gated_blocks=gated), losses)
    assert block.conv_dw.weight.shape[0] == 16
    assert isinstance(block.se, torch.nn.Identity) == (not gated)
    assert (block(unseen) - unseen - before).norm() < 0.02 * before.norm()


@pytest.mark.usefixtures("no_export")
def test_a_recipe_prunes_the_starting_model_and_later_recipes_keep_it_so(dataset, tiny, tmp_path):
    records = read_dataset(dataset)[:2]
    whole = tiny.description.architecture
    widths = tuple(8 for _ in expanding_blocks(load_network(tiny)))
    pruned = whole.model_copy(
        update={"pruned": Pruning(inner_channels=widths, gated_blocks=[2], attention_layers=1)}
    )
    train(records, Recipe(architecture=pruned, steps=2, batch_size=2), tmp_path, None, 0, tiny)
    bundle = load_bundle(tmp_path)
    assert {block.conv_pw.out_channels for block in expanding_blocks(load_network(bundle))} == {8}
    _, later = plan_run(records, Recipe(architecture=whole), "later", None, bundle)
    assert later.architecture == pruned
    for more in ({"attention_layers": 2}, {"gated_blocks": (2, 3)}, {"inner_channels": (9,) * 10}):
        wider = whole.model_copy(update={"pruned": pruned.pruned.model_copy(update=more)})
        with pytest.raises(UserError, match="cannot grow back"):
            plan_run(records, Recipe(architecture=wider), "later", None, bundle)


def test_pruning_needs_a_trained_model_and_numbers_that_fit_it(dataset, block):
    recipe = Recipe(architecture={"pruned": {"inner_channels": [8], "gated_blocks": []}})
    with pytest.raises(UserError, match="--start-from"):
        plan_run(read_dataset(dataset), recipe, "a", None, None)
    for widths, gated in (([8, 8], []), ([1000], []), ([8], [1])):
        with pytest.raises(UserError, match="must be"):
            prune(block, Pruning(inner_channels=widths, gated_blocks=gated), [])
