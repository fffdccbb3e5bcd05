"""The PyTorch operations that pytorch.py checks. Their kernels are PyTorch's own, and have many waves."""

import functools
import math

import torch
import torch.nn.functional as F

ELEMENTS = 3 << 27
DEVICE = "cuda"
ROW = 1024

# These are the inputs of the running operation that need a gradient.
leaves = []


@functools.cache
def pools():
    """Every input is a view of one of these, so making it launches no kernel."""
    torch.manual_seed(1)

    def uniform(count=ELEMENTS):
        return torch.empty(count, device=DEVICE).uniform_(0.05, 0.95)

    return {
        "x": uniform(),
        "y": uniform(),
        "signed": torch.randn(ELEMENTS, device=DEVICE),
        "half": uniform(ELEMENTS // 4).half(),
        "mask": uniform() < 0.5,
        "rows": torch.randperm(ELEMENTS // ROW, device=DEVICE),
        "columns": torch.randperm(ROW, device=DEVICE),
        "labels": torch.randint(ROW, (ELEMENTS // 16,), device=DEVICE),
    }


def view(pool, *shape, part=1, rows=None, fixed=False):
    """Returns as many rows of the shape as fill one `part` of ELEMENTS. A `fixed` input gets no gradient."""
    shape = shape or (ROW,)
    rows = rows or ELEMENTS // part // math.prod(shape)
    tensor = pools()[pool][: rows * math.prod(shape)].view(rows, *shape).detach()
    if tensor.is_floating_point() and not fixed:
        leaves.append(tensor.requires_grad_())
    return tensor


x, y, signed, half, mask = (functools.partial(view, pool) for pool in ("x", "y", "signed", "half", "mask"))


def vector(length):
    return y(length, rows=1)[0]


def rows():
    return pools()["rows"]


def columns(part=1):
    return pools()["columns"].expand(ELEMENTS // ROW // part, ROW)


def labels(part=1):
    return pools()["labels"][: ELEMENTS // ROW // part]


def lines(part=1):
    return signed(16, 1024, part=part)


def images(part=1):
    return signed(16, 64, 64, part=part)


def volumes(part=1):
    return signed(4, 16, 32, 32, part=part)


def attention(make, backend, **options):
    with torch.nn.attention.sdpa_kernel(getattr(torch.nn.attention.SDPBackend, backend)):
        query = make(8, 2048, 64, part=8)
        return F.scaled_dot_product_attention(query, query, query, **options)


def each(module, names, call):
    return {name: functools.partial(call, getattr(module, name)) for name in names.split()}


def resize(make, mode, **options):
    return lambda: F.interpolate(make(part=8), scale_factor=1.5, mode=mode, **options)


def pad(make, mode, dimensions):
    return lambda: F.pad(make(part=2), (1, 2) * dimensions, mode)


ELEMENTWISE = (
    each(
        torch,
        """abs acos asin asinh atan atanh cos cosh erf erfc exp exp2 expm1 log log10 log1p log2 logit neg
        reciprocal rsqrt sigmoid sin sinh sqrt square tan tanh deg2rad rad2deg nan_to_num""",
        lambda f: f(x()),
    )
    | each(torch, "ceil floor frac round sign trunc", lambda f: f(signed()))
    | each(
        F,
        """celu elu gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish relu relu6 selu
        silu softplus softshrink softsign tanhshrink""",
        lambda f: f(signed()),
    )
    | each(
        torch,
        """add sub mul div pow atan2 hypot fmod remainder maximum minimum fmax fmin logaddexp logaddexp2
        copysign xlogy""",
        lambda f: f(x(), y()),
    )
    | each(torch, "addcmul addcdiv lerp", lambda f: f(signed(fixed=True), x(), y()))
    | each(torch, "eq lt logical_xor nextafter", lambda f: f(x(fixed=True), y(fixed=True)))
    | {
        "clamp": lambda: signed().clamp(-1, 1),
        "threshold": lambda: F.threshold(signed(), 0.1, 2.0),
        "prelu": lambda: F.prelu(images(), vector(16)),
        "glu": lambda: F.glu(signed()),
        "where": lambda: torch.where(mask(), x(), y()),
        "masked_fill": lambda: x().masked_fill(mask(), 2.0),
        "dropout": lambda: F.dropout(x()),
        "to_bfloat16": lambda: x().bfloat16(),
        "to_double": lambda: x(part=2).double(),
        "cross": lambda: torch.linalg.cross(x(3), y(3)),
    }
)
ALONG_ROWS = (
    each(
        torch,
        """sum nansum mean nanmean prod amax amin max min std var std_mean var_mean logsumexp softmax
        log_softmax cumsum cumprod""",
        lambda f: f(x(), dim=1),
    )
    | each(torch, "logcumsumexp cummax cummin sort median nanmedian mode", lambda f: f(x(part=4), dim=1))
    | each(torch, "argmax argmin aminmax count_nonzero", lambda f: f(x(fixed=True), dim=1))
    | {
        "vector_norm": lambda: torch.linalg.vector_norm(x(), 3, dim=1),
        "normalize": lambda: F.normalize(x()),
        "renorm": lambda: x().renorm(2, 0, 1.0),
        "topk": lambda: x(part=2).topk(8),
        "kthvalue": lambda: x(part=2).kthvalue(8),
        "diff": lambda: x().diff(),
        "long_softmax": lambda: F.softmin(x(32768), dim=1),
        "long_sort": lambda: x(part=4, fixed=True).flatten().argsort(stable=True),
        "unique": lambda: x(part=4, fixed=True).unique(),
        "searchsorted": lambda: torch.searchsorted(
            torch.linspace(0, 1, 99, device=DEVICE), x(part=2, fixed=True)
        ),
        "cdist": lambda: torch.cdist(x(64, 64, part=64), y(64, 64, part=64), p=3),
        "cosine_similarity": lambda: F.cosine_similarity(x(part=2), y(part=2)),
        "pairwise_distance": lambda: F.pairwise_distance(x(), y()),
    }
)
MOVES = {
    "transpose": lambda: x().t().contiguous(),
    "flip": lambda: x().flip(1),
    "roll": lambda: x().roll(5, 1),
    "tril": lambda: x(64, 64).tril(),
    "triu": lambda: x(64, 64).triu(),
    "cat": lambda: torch.cat([x(part=2), y(part=2)], 1),
    "repeat": lambda: x(part=2).repeat(1, 2),
    "repeat_interleave": lambda: x(part=2).repeat_interleave(2, 1),
    "gather": lambda: x().gather(1, columns()),
    "scatter": lambda: x().scatter(1, columns(), y()),
    "scatter_add": lambda: x().scatter_add(1, columns(), y()),
    "scatter_reduce": lambda: x(part=2).scatter_reduce(1, columns(2), y(part=2), "amax"),
    "index": lambda: x()[rows()],
    "index_put": lambda: x().index_put((rows(),), y(), accumulate=True),
    "index_select": lambda: x().index_select(0, rows()),
    "index_copy": lambda: x().index_copy(0, rows(), y()),
    "index_fill": lambda: x().index_fill(0, rows()[::2], 2.0),
    "masked_select": lambda: x(part=4).masked_select(mask(part=4)),
    "masked_scatter": lambda: x(part=4).masked_scatter(mask(part=4), y(part=4)),
    "nonzero": lambda: mask(part=2).flatten().nonzero(),
    "embedding": lambda: F.embedding(rows(), x()),
    "embedding_bag": lambda: F.embedding_bag(rows().view(-1, 8), x()),
    "pixel_shuffle": lambda: F.pixel_shuffle(images(), 2),
    "pixel_unshuffle": lambda: F.pixel_unshuffle(images(), 2),
    "unfold": lambda: x(part=2).unfold(1, 4, 2).contiguous(),
}
LAYERS = (
    each(F, "avg_pool1d max_pool1d", lambda f: f(lines(2), 2))
    | each(F, "avg_pool2d max_pool2d", lambda f: f(images(), 2))
    | each(F, "avg_pool3d max_pool3d", lambda f: f(volumes(2), 2))
    | each(F, "adaptive_avg_pool2d adaptive_max_pool2d", lambda f: f(images(), 16))
    | each(F, "adaptive_avg_pool3d adaptive_max_pool3d", lambda f: f(volumes(2), 8))
    | each(F, "mse_loss l1_loss smooth_l1_loss huber_loss", lambda f: f(x(), y(fixed=True)))
    | each(F, "binary_cross_entropy binary_cross_entropy_with_logits", lambda f: f(x(), y(fixed=True)))
    | each(F, "soft_margin_loss poisson_nll_loss", lambda f: f(x(), y(fixed=True)))
    | each(F, "cross_entropy multi_margin_loss", lambda f: f(signed(), labels(), reduction="none"))
    | {f"pad_{mode}": pad(images, mode, 2) for mode in ("constant", "reflect", "replicate", "circular")}
    | {f"resize_{mode}": resize(images, mode) for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")}
    | {
        "resize_linear": resize(lines, "linear"),
        "resize_trilinear": resize(volumes, "trilinear"),
        "kl_div": lambda: F.kl_div(x(), y(fixed=True), reduction="sum"),
        "layer_norm": lambda: F.layer_norm(signed(), (ROW,), vector(ROW), vector(ROW)),
        "rms_norm": lambda: F.rms_norm(signed(), (ROW,), vector(ROW)),
        "group_norm": lambda: F.group_norm(images(), 4, vector(16), vector(16)),
        "batch_norm": lambda: F.batch_norm(signed(4096, 256), None, None, vector(4096), training=True),
        "instance_norm": lambda: F.instance_norm(images(2)),
        "local_response_norm": lambda: F.local_response_norm(images(4), 3),
        "lp_pool2d": lambda: F.lp_pool2d(images(), 2, 2),
        "depthwise_conv2d": lambda: F.conv2d(images(4), y(1, 3, 3, rows=16), groups=16),
        "grid_sample": lambda: F.grid_sample(images(4), x(64, 64, 2, part=32), align_corners=False),
        "flash_attention": lambda: attention(half, "FLASH_ATTENTION"),
        "causal_attention": lambda: attention(half, "FLASH_ATTENTION", is_causal=True),
        "efficient_attention": lambda: attention(x, "EFFICIENT_ATTENTION"),
    }
)
OPERATIONS = ELEMENTWISE | ALONG_ROWS | MOVES | LAYERS
