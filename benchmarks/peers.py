"""The networks and loops that an expert would write by hand, plain and tuned."""

import os
from itertools import pairwise, product

import numpy as np
import torch
from monai.inferers import sliding_window_inference
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

import unetspec
from unetspec.engines.openvino import import_openvino
from unetspec.hardware import cpu_precision

LAYOUTS = {2: torch.channels_last, 3: torch.channels_last_3d}
PAPER_TILE, PAPER_MARGIN = (132, 132, 116), 44


def fastest_type(device):
    """A processor without bfloat16 instructions would only be slowed by it."""
    return getattr(torch, cpu_precision()) if device == "cpu" else torch.bfloat16


def windows_at_once(name, device):
    if device == "cpu" or name == "unet3d":
        return 1
    return 32 if name == "unet2d" else 4


def convolutions(rank, *widths, padding):
    conv, norm = (nn.Conv2d, nn.BatchNorm2d) if rank == 2 else (nn.Conv3d, nn.BatchNorm3d)
    pairs = pairwise(widths)
    return nn.Sequential(
        *(
            part
            for a, b in pairs
            for part in (conv(a, b, 3, padding=padding), norm(b), nn.ReLU(inplace=True))
        )
    )


class Unet2d(nn.Module):
    def __init__(self):
        super().__init__()
        widths = [16, 32, 64, 128]
        self.down = nn.ModuleList(
            convolutions(2, a, b, b, padding=1)
            for a, b in zip([1, *widths], [*widths, 256], strict=True)
        )
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 3, 2, 1, 1) for w in widths[::-1])
        self.up = nn.ModuleList(convolutions(2, 2 * w, w, w, padding=1) for w in widths[::-1])
        self.drop, self.head = nn.Dropout(0.05), nn.Conv2d(16, 1, 1)

    def forward(self, x):
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = self.drop(nn.functional.max_pool2d(skips[-1], 2))
        x = self.down[-1](x)
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(self.drop(torch.cat([enlarge(x), skips.pop()], 1)))
        return self.head(x)


class Unet3d(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList(
            convolutions(3, a, w, 2 * w, padding=0)
            for a, w in zip([1, 64, 128, 256], [32, 64, 128, 256], strict=True)
        )
        self.enlarge = nn.ModuleList(
            nn.ConvTranspose3d(2 * w, 2 * w, 2, 2, bias=False) for w in (256, 128, 64)
        )
        self.up = nn.ModuleList(convolutions(3, 3 * w, w, w, padding=0) for w in (256, 128, 64))
        self.head = nn.Conv3d(64, 2, 1)

    def forward(self, x):
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = nn.functional.max_pool3d(skips[-1], 2)
        x = self.down[-1](x)
        for enlarge, block, cut in zip(self.enlarge, self.up, (4, 16, 40), strict=True):
            x = block(torch.cat([enlarge(x), skips.pop()[..., cut:-cut, cut:-cut, cut:-cut]], 1))
        return self.head(x)


def nnunet3d():
    from monai.networks.nets import DynUNet

    strides = [1, (1, 2, 2), 2, 2, (1, 2, 2), (1, 2, 2)]
    return DynUNet(
        3, 1, 2, [(1, 3, 3), *[3] * 5], strides, strides[1:], [32, 64, 128, 256, 320, 320]
    )


NETWORKS = {"unet2d": Unet2d, "unet3d": Unet3d, "nnunet3d": nnunet3d}


def torch_step(name, spec, shape, tuning, device):
    """`tuning` is plain, tuned or compiled. The batch is ready-made, so no loading is counted."""
    tuned = tuning != "plain"
    layout = LAYOUTS[len(shape) - 1] if tuned else torch.contiguous_format
    torch.backends.cudnn.benchmark = tuned
    is_mixed = tuned and fastest_type(device) == torch.bfloat16
    model = NETWORKS[name]() if name in NETWORKS else unetspec.loads(spec).build()
    model = model.to(device, memory_format=layout)
    x = torch.randn(shape[0], 1, *shape[1:], device=device).to(memory_format=layout)
    optimiser = torch.optim.AdamW(model.parameters(), fused=tuned)
    mode = "reduce-overhead" if device == "cuda" else None
    run = torch.compile(model, mode=mode) if tuning == "compiled" else model

    def step():
        optimiser.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=is_mixed):
            y = run(x).float()
        loss = nn.functional.binary_cross_entropy_with_logits(y, torch.ones_like(y))
        loss.backward()
        optimiser.step()
        return loss.detach()

    return step


def keras_step(shape, tuned):
    """Of `unet2d`."""
    if tuned:
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
    import keras
    from keras import layers

    def twice(x, width):
        for _ in range(2):
            x = layers.ReLU()(
                layers.BatchNormalization()(layers.Conv2D(width, 3, padding="same")(x))
            )
        return x

    keras.config.set_dtype_policy(
        "mixed_bfloat16" if tuned and cpu_precision() == "bfloat16" else "float32"
    )
    x = image = keras.Input((*shape[1:], 1))
    skips = []
    for width in (16, 32, 64, 128):
        skips.append(twice(x, width))
        x = layers.Dropout(0.05)(layers.MaxPooling2D()(skips[-1]))
    x = twice(x, 256)
    for width in (128, 64, 32, 16):
        x = layers.Concatenate()([layers.Conv2DTranspose(width, 3, 2, "same")(x), skips.pop()])
        x = twice(layers.Dropout(0.05)(x), width)
    model = keras.Model(image, layers.Conv2D(1, 1)(x))
    model.compile("adamw", keras.losses.BinaryCrossentropy(from_logits=True))
    batch = np.random.default_rng(0).standard_normal((*shape, 1), np.float32)
    return lambda: model.train_on_batch(batch, (batch > 0).astype(np.float32))


def predictor(name, tile, tuning, device):
    """A function of one tile. `tuning` is plain, tuned, compiled or openvino."""
    model = NETWORKS[name]().eval().to(device)
    if tuning == "plain":
        return model
    for block in model.modules():
        for at in (
            range(0, len(block), 3)
            if isinstance(block, nn.Sequential) and name != "nnunet3d"
            else ()
        ):
            block[at], block[at + 1] = fuse_conv_bn_eval(block[at], block[at + 1]), nn.Identity()
    if tuning == "openvino":
        import io

        torch.onnx.export(model, (torch.zeros(1, 1, *tile),), file := io.BytesIO(), dynamo=False)
        core = import_openvino().Core()
        request = core.compile_model(core.read_model(file.getvalue()), "CPU").create_infer_request()
        return lambda x: torch.from_numpy(request.infer([x.numpy()], share_inputs=True)[0])
    layout = LAYOUTS[len(tile)]
    torch.backends.cudnn.benchmark = True
    model = model.to(dtype := fastest_type(device), memory_format=layout)
    run = torch.compile(model) if tuning == "compiled" else model
    return lambda x: run(x.to(dtype, memory_format=layout)).float()


@torch.inference_mode()
def predict(name, run, tile, source, target, device):
    """From file to file: in the paper's tiles for `unet3d`, and otherwise by MONAI's window."""
    image = torch.from_numpy(np.load(source)).to(device).float()
    image = (image - image.mean()) / image.std()
    if name != "unet3d":
        batch = windows_at_once(name, device)
        logits = sliding_window_inference(image[None, None], tile, batch, run, 0.25)[0]
        np.save(
            target, (logits[0] > 0 if len(logits) == 1 else logits.argmax(0)).byte().cpu().numpy()
        )
        return
    steps = [size - 2 * PAPER_MARGIN for size in tile]
    spare = [-size % step for size, step in zip(image.shape, steps, strict=True)]
    borders = [side for more in spare[::-1] for side in (PAPER_MARGIN, PAPER_MARGIN + more)]
    padded = nn.functional.pad(image[None], borders, "reflect")[0]
    labels = torch.empty(
        [size + more for size, more in zip(image.shape, spare, strict=True)],
        dtype=torch.uint8,
        device=device,
    )
    for corner in product(
        *(range(0, size, step) for size, step in zip(labels.shape, steps, strict=True))
    ):
        read, written = (
            tuple(slice(at, at + n) for at, n in zip(corner, own, strict=True))
            for own in (tile, steps)
        )
        labels[written] = run(padded[read][None, None].contiguous())[0].argmax(0)
    np.save(target, labels[tuple(map(slice, image.shape))].cpu().numpy())
