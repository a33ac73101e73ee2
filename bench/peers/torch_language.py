"""PyTorch's twins of gpt.go and language.go."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from child import Job, Request
from torch_job import compiled, start, training

RMS_EPS = 2.0**-23
REPLY_LENGTH = 64


def token_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def tokens(r: Request) -> Tensor:
    return torch.randint(r["vocabulary"], (r["batch"], r["context"]))


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        b, t, c = x.shape
        q, k, v = self.qkv(self.norm1(x)).view(b, t, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.proj(mixed.transpose(1, 2).reshape(b, t, c))
        return x + self.down(F.gelu(self.up(self.norm2(x))))


def transformer(r: Request, blocks: int, width: int, heads: int, context: int, batch: int) -> Job:
    token, position = nn.Embedding(256, width), nn.Embedding(context, width)
    body = nn.Sequential(*(Block(width, heads) for _ in range(blocks)), nn.LayerNorm(width), nn.Linear(width, 256))
    params = [token.weight, position.weight, *body.parameters()]
    ids, targets = torch.randint(256, (batch, context)), torch.randint(256, (batch, context))
    start(r, *params, ids, targets)
    opt = torch.optim.AdamW(params, 3e-4, fused=True)
    return training(r, lambda: token_loss(body(token(ids) + position.weight), targets), opt)


def gpt(r: Request) -> Iterator[Job]:
    yield transformer(r, 4, r["width"], 4, 128, r["batch"])


def gpt_large(r: Request) -> Iterator[Job]:
    yield transformer(dataclasses.replace(r, settings={"dtype": "bfloat16"}), 12, 768, 12, r["context"], r["batch"])


def lstm(r: Request) -> Iterator[Job]:
    width = r["width"]
    token = nn.Embedding(r["vocabulary"], width)
    body = nn.LSTM(width, width, num_layers=2, batch_first=True)
    head = nn.Linear(width, r["vocabulary"])
    params = [token.weight, *body.parameters(), *head.parameters()]
    ids, targets = tokens(r), tokens(r)
    start(r, *params, ids, targets)
    opt = torch.optim.Adam(params, 3e-3, fused=True)
    yield training(r, lambda: token_loss(head(body(token(ids))[0]), targets), opt)


class Cache(NamedTuple):
    """One block's keys and values, [batch, heads, positions, depth], with room for the whole reply."""

    keys: Tensor
    values: Tensor


class Span(NamedTuple):
    """The positions that a call has tokens for."""

    positions: Tensor
    # The number of cached positions to look at, these included.
    visible: int
    mask: Tensor | None


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    return x * cos + torch.cat([-b, a], -1) * sin


class LlamaBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        hidden = (width + 2) // 3 * 8
        self.heads = heads
        self.attention_norm = nn.RMSNorm(width, RMS_EPS)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.proj = nn.Linear(width, width, bias=False)
        self.feed_norm = nn.RMSNorm(width, RMS_EPS)
        self.gate = nn.Linear(width, hidden, bias=False)
        self.up = nn.Linear(width, hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, span: Span, cache: Cache | None) -> Tensor:
        b, t, c = x.shape
        q, k, v = self.qkv(self.attention_norm(x)).view(b, t, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        q, k = rotate(q, cos, sin), rotate(k, cos, sin)
        if cache is not None:
            k = cache.keys.index_copy_(2, span.positions, k)[:, :, : span.visible]
            v = cache.values.index_copy_(2, span.positions, v)[:, :, : span.visible]
        mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=span.mask)
        x = x + self.proj(mixed.transpose(1, 2).reshape(b, t, c))
        h = self.feed_norm(x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))


class Llama(nn.Module):
    def __init__(self, r: Request, positions: int) -> None:
        super().__init__()
        width, heads = r["width"], r["heads"]
        self.token = nn.Embedding(r["vocabulary"], width)
        self.blocks = nn.ModuleList(LlamaBlock(width, heads) for _ in range(r["blocks"]))
        self.norm = nn.RMSNorm(width, RMS_EPS)
        self.head = nn.Linear(width, r["vocabulary"], bias=False)
        pairs = width // heads // 2
        angles = torch.outer(torch.arange(positions), 10_000.0 ** (-torch.arange(pairs) / pairs)).repeat(1, 2)
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def forward(self, ids: Tensor, span: Span, caches: list[Cache] | None = None) -> Tensor:
        """With caches, it returns the logits of the last position alone."""
        x, cos, sin = self.token(ids), self.cos[span.positions], self.sin[span.positions]
        for i, block in enumerate(self.blocks):
            x = block(x, cos, sin, span, caches[i] if caches else None)
        return self.head(self.norm(x[:, -1] if caches else x))


def llama(r: Request) -> Iterator[Job]:
    context = r["context"]
    model = Llama(r, context)
    ids, targets = tokens(r), tokens(r)
    mask = torch.ones(r["batch"], 1, context, context, dtype=torch.bool).tril()
    start(r, *model.parameters(), ids, targets, mask)
    span = Span(torch.arange(context), context, mask)
    opt = torch.optim.AdamW(model.parameters(), 3e-4, fused=True)
    yield training(r, lambda: token_loss(model(ids, span), targets), opt)


def decode(r: Request) -> Iterator[Job]:
    context, dtype = r["context"], getattr(torch, r.dtype)
    length = context + REPLY_LENGTH
    model = Llama(r, length).to(dtype).requires_grad_(False)
    ids = torch.randint(r["vocabulary"], (r["batch"], length))
    start(r, *model.parameters(), ids)
    shape = r["batch"], r["heads"], length, r["width"] // r["heads"]
    caches = [Cache(torch.zeros(shape, dtype=dtype), torch.zeros(shape, dtype=dtype)) for _ in model.blocks]
    positions = torch.arange(length)
    causal = positions <= positions[:, None]
    with torch.no_grad():
        model(ids[:, :context], Span(positions[:context], context, causal[:context, :context]), caches)

    forward = compiled(r, model)
    reply = itertools.cycle(range(context, length))

    @torch.no_grad()
    def next_logits() -> Tensor:
        at = next(reply)
        here = slice(at, at + 1)
        # Compiled code wants one shape for all positions, so it looks at the whole cache through a mask.
        span = Span(positions[here], length, causal[here]) if r.compile else Span(positions[here], at + 1, None)
        return forward(ids[:, here], span, caches)

    yield Job(lambda: next_logits().argmax(1).tolist(), lambda: next_logits()[:, :16].float().square().mean().item())
