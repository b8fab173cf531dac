"""Live modules and their ONNX exports. PyTorch's own outputs are the truth."""

import pytest
import torch
import torch.nn.functional as F
from monai.networks import nets
from torch import nn

import unetspec
from tests.porting.support import assert_close, outputs

pytestmark = pytest.mark.filterwarnings("ignore")


class Function(nn.Module):
    def __init__(self, function, **modules):
        super().__init__()
        self.function = function
        for name, module in modules.items():
            self.add_module(name, module)

    def forward(self, x):
        return self.function(self, x)


def randomised(module):
    torch.manual_seed(0)
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point() and tensor.ndim == 1:
            tensor.normal_(0, 0.3)
            tensor.copy_(tensor.exp() if name.endswith(("var", "weight")) else tensor)
    return module.eval()


def assert_same(model, module, *shape, backend="torch"):
    x = torch.randn(2, *shape)
    expected = module(x)
    expected = [
        y.detach().movedim(1, -1) for y in (expected if isinstance(expected, tuple) else [expected])
    ]
    assert_close(outputs(model, x.movedim(1, -1).numpy(), backend=backend), expected)


def through_onnx(module, shape, folder, open_sizes=False):
    axes = {"x": dict(enumerate(["n", "c", "a", "b", "d"][: len(shape) + 1]))}
    del axes["x"][1]
    options = {"input_names": ["x"], "dynamic_axes": axes if open_sizes else None, "dynamo": False}
    torch.onnx.export(module, (torch.randn(1, *shape),), folder / "net.onnx", **options)
    return unetspec.import_file(folder / "net.onnx")


MONAI = {
    "UNet": lambda: nets.UNet(2, 2, 3, (4, 8, 16), (2, 2), num_res_units=2, dropout=0.1),
    "UNet3D": lambda: nets.UNet(3, 2, 3, (4, 8), (2,), norm="batch"),
    "BasicUNet": lambda: nets.BasicUNet(2, 2, 3, (4, 4, 8, 8, 16, 4)),
    "DynUNet": lambda: nets.DynUNet(
        3, 2, 3, [3, 3, [1, 3, 3]], [1, 2, [1, 2, 2]], [2, [1, 2, 2]], [4, 8, 8], res_block=True
    ),
    "SegResNet": lambda: nets.SegResNet(2, 8, 2, 3, blocks_down=(1, 1), blocks_up=(1,)),
    "AttentionUnet": lambda: nets.AttentionUnet(2, 2, 3, (4, 8), (2,)),
}


@pytest.mark.parametrize("name", MONAI)
def test_monai_networks_import_and_run_in_keras(name, tmp_path):
    module = randomised(MONAI[name]())
    shape, other = (
        ((2, 8, 8, 8), (2, 4, 12, 8))
        if name in ("UNet3D", "DynUNet")
        else ((2, 32, 32), (2, 48, 32))
    )
    model = unetspec.from_torch(module, torch.randn(3, *shape))
    assert_same(model, module, *other, backend="keras")
    assert_same(through_onnx(module, shape, tmp_path, open_sizes=True), module, *other)


def padded_to_the_skip(self, x):
    up = self.up(F.max_pool2d(x, 2))
    rows, columns = x.size(2) - up.size(2), x.size(3) - up.size(3)
    up = F.pad(up, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2])
    return torch.cat([x, up], 1)


def cropped_skip(self, x):
    up = self.up(self.conv(F.max_pool2d(x, 2)))
    top, left = (x.shape[2] - up.shape[2]) // 2, (x.shape[3] - up.shape[3]) // 2
    return torch.cat([x[:, :, top : top + up.shape[2], left : left + up.shape[3]], up], 1)


def resized_to_the_input(self, x):
    return F.interpolate(
        self.conv(F.avg_pool2d(x, 2)), x.shape[2:], mode="bilinear", align_corners=True
    )


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (padded_to_the_skip, "like: x"),
        (cropped_skip, "fit: crop"),
        (resized_to_the_input, "like: x"),
    ],
)
def test_sizes_that_come_from_shapes_stay_open(function, words, tmp_path):
    module = randomised(
        Function(function, up=nn.ConvTranspose2d(2, 2, 2, 2), conv=nn.Conv2d(2, 2, 3))
    )
    traced = unetspec.from_torch(module, torch.randn(1, 2, 16, 16))
    for model in (traced, through_onnx(module, (2, 16, 16), tmp_path, open_sizes=True)):
        assert words in model.network.text
        assert_same(model, module, 2, 23, 14)


def assorted():
    def run(self, x):
        x = (x - torch.tensor([1.0, 2, 3, 4])[:, None, None]) / 2
        gate = torch.sigmoid(self.gate(F.adaptive_avg_pool2d(x, 1).view(len(x), -1)))
        a, b = (x * gate.view(len(x), 4, 1, 1)).chunk(2, 1)
        code = self.code(x.flatten(1)).view(-1, 2, 2, 3)
        return (
            *(chain(x) for chain in self.chains),
            1 - a * b,
            self.decode(code),
            self.norm(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2),
        )

    chains = [
        [nn.ReflectionPad2d(2), nn.Conv2d(4, 8, 3, 2, groups=2), nn.GroupNorm(2, 8), nn.SiLU()],
        [nn.Conv2d(4, 8, 4, padding="same"), nn.PixelShuffle(2), nn.PReLU(2), nn.LogSoftmax(1)],
        [nn.Conv2d(4, 2, 3, padding=1, padding_mode="replicate"), nn.InstanceNorm2d(2), nn.ReLU6()],
        [nn.ConvTranspose2d(4, 2, 3, 2, 1, 1), nn.BatchNorm2d(2, 0.1), nn.LeakyReLU(0.3, True)],
        [nn.ConvTranspose2d(4, 6, 3, 2, groups=2, bias=False), nn.Dropout2d(0.2), nn.ELU()],
        [nn.MaxPool2d(3, 2, 1, ceil_mode=True), nn.Upsample(scale_factor=3), nn.GELU()],
        [nn.AvgPool2d(3, 2, 1), nn.Upsample(scale_factor=2, mode="bilinear"), nn.Tanh()],
        [nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 2, 1)), nn.ZeroPad2d((1, -1, 0, 2))],
    ]
    return Function(
        run,
        chains=nn.ModuleList(nn.Sequential(*chain) for chain in chains),
        gate=nn.Linear(4, 4),
        code=nn.Linear(4 * 8 * 10, 12),
        decode=nn.Conv2d(2, 2, 1),
        norm=nn.LayerNorm(4),
    )


def test_assorted_layers(tmp_path):
    module = randomised(assorted())
    assert_same(unetspec.from_torch(module, torch.randn(1, 4, 8, 10)), module, 4, 8, 10)
    nn.utils.parametrize.remove_parametrizations(module.chains[-1][0], "weight")
    assert_same(through_onnx(module, (4, 8, 10), tmp_path), module, 4, 8, 10)


def test_the_newer_onnx_exporter(tmp_path):
    module = randomised(
        Function(
            padded_to_the_skip, up=nn.Sequential(nn.ConvTranspose2d(2, 4, 2, 2), nn.GroupNorm(2, 4))
        )
    )
    size = torch.export.Dim.AUTO
    torch.onnx.export(
        module,
        (torch.randn(1, 2, 17, 19),),
        tmp_path / "net.onnx",
        dynamic_shapes=({2: size, 3: size},),
        verbose=False,
    )
    assert_same(unetspec.import_file(tmp_path / "net.onnx"), module, 2, 12, 15)


def test_names_settings_and_the_modules_own_state_are_kept():
    module = Function(
        lambda self, x: {"mask": self.head(self.body(x)), "edges": self.edge(x)},
        body=nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2, 1e-3, 0.3), nn.Dropout(0.4)),
        head=nn.Conv2d(2, 2, 1),
        edge=nn.Conv2d(1, 2, 3).requires_grad_(False),
    )
    text = unetspec.from_torch(module, torch.randn(1, 1, 8, 8)).network.text
    assert all(
        words in text
        for words in (
            "name: body_0",
            "momentum: 0.3",
            "rate: 0.4",
            "frozen: true",
            "outputs: [mask, edges]",
        )
    )
    assert all(part.training for part in module.modules())


def test_every_unsupported_operation_is_named(tmp_path):
    module = nn.Sequential(
        nn.Hardshrink(),
        nn.Conv2d(1, 2, 3),
        nn.Upsample(scale_factor=2, mode="bicubic"),
        nn.GELU("tanh"),
    )
    with pytest.raises(unetspec.UnetspecError, match=r"(?s)3 operations.*`0`.*`2`.*`3`"):
        unetspec.from_torch(module, torch.randn(1, 1, 8, 8))
    with pytest.raises(unetspec.UnetspecError, match=r"(?s)2 nodes.*Sin.*Resize"):
        through_onnx(
            nn.Sequential(Function(lambda _, x: x.sin()), *module[1:3]), (1, 8, 8), tmp_path
        )


def test_what_tracing_misses_is_caught_by_running_it():
    def run(self, x):
        y = x + 1
        y[:, :1].relu_()
        return y

    with pytest.raises(unetspec.UnetspecError, match="differs from the module"):
        unetspec.from_torch(Function(run), torch.randn(1, 2, 8, 8))


def strict(function, accepts):
    """A module that refuses every size but those that `accepts` takes."""

    def run(self, x):
        if not accepts(*x.shape[2:]):
            raise NotImplementedError("not this size")
        return function(self.conv(x))

    return Function(run, conv=nn.Conv2d(1, 2, 3, padding=1))


def multiples_of(step):
    return lambda rows, columns: rows % step == 0 and columns % step == 0


@pytest.mark.parametrize(
    ("accepts", "size"),
    [
        (multiples_of(32), 32),
        (multiples_of(14), 28),
        (lambda rows, columns: rows == 32 and columns % 32 == 0, 32),
    ],
)
def test_a_baked_size_is_caught_at_a_size_that_the_module_takes(accepts, size):
    module = strict(lambda x: F.adaptive_avg_pool2d(x, 2), accepts)
    with pytest.raises(unetspec.UnetspecError, match="differs from the module"):
        unetspec.from_torch(module, torch.randn(1, 1, size, size))


@pytest.mark.filterwarnings("error:the traced network")
def test_a_module_that_takes_only_multiples_is_compared_at_another():
    module = strict(F.relu, multiples_of(32))
    assert_same(unetspec.from_torch(module, torch.randn(1, 1, 32, 32)), module, 1, 96, 32)


def test_a_module_that_takes_one_size_imports_with_a_warning():
    module = strict(F.relu, lambda rows, columns: (rows, columns) == (12, 20))
    with pytest.warns(UserWarning, match="at 12×20 only") as caught:
        unetspec.from_torch(module, torch.randn(1, 1, 12, 20))
    assert caught[-1].filename == __file__


def test_a_module_that_fails_at_the_traced_size_is_not_imported():
    module = strict(F.relu, lambda *_: torch.compiler.is_exporting())
    with pytest.raises(unetspec.UnetspecError, match=r"could not be compared.*not this size"):
        unetspec.from_torch(module, torch.randn(1, 1, 8, 8))


def test_an_output_of_another_size_is_reported_as_that():
    module = Function(
        lambda self, x: F.interpolate(self.conv(x), size=x.shape[2:], mode="nearest"),
        conv=nn.Conv2d(1, 2, 3, stride=2, padding=1),
    )
    with pytest.raises(unetspec.UnetspecError, match="in the size of its output at 34×33"):
        unetspec.from_torch(module, torch.randn(1, 1, 32, 32))
