"""Writes the folder peft: small models with random weights, PEFT's adapters for them, and PEFT's results.

    python peft_files.py                  writes the models and PEFT's own adapters
    go test .. -run PEFTGives -export     writes ferry's adapters to peft/exported-*
    python peft_files.py exported         has PEFT load those, and writes its results beside them

It needs torch, transformers and peft (2.10, 5.17 and 0.18 made the fixtures), and downloads nothing.
"""

import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import LlamaConfig, LlamaForCausalLM

HERE = Path(__file__).parent / "peft"


def llama() -> nn.Module:
    config = LlamaConfig(
        vocab_size=24,
        hidden_size=16,
        intermediate_size=24,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.3,
    )
    return LlamaForCausalLM(config)


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(24, 8)
        self.block = nn.TransformerEncoderLayer(8, 2, 12, 0.0, "gelu", batch_first=True, norm_first=True)
        self.head = nn.Linear(8, 3)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.block(self.embed(ids)))


MODELS: dict[str, Callable[[], nn.Module]] = {"llama": llama, "encoder": Encoder}
ADAPTERS: dict[str, tuple[str, LoraConfig]] = {
    "usual": ("llama", LoraConfig(r=2, lora_alpha=6, lora_dropout=0.1, target_modules=["q_proj", "v_proj"])),
    "patterns": (
        "llama",
        LoraConfig(
            r=2,
            use_rslora=True,
            target_modules="all-linear",
            rank_pattern={"k_proj": 1, r"layers\.1\.mlp\..*": 3},
            alpha_pattern={"0.mlp.up_proj": 3, "up_proj": 5},
            modules_to_save=["lm_head"],
        ),
    ),
    "attention": (
        "encoder",
        LoraConfig(
            r=2,
            target_modules=["self_attn", "linear1"],
            rank_pattern={"self_attn": 3},
            bias="all",
            modules_to_save=["head"],
        ),
    ),
}
IDS = torch.tensor([[3, 1, 4, 1, 5, 9, 2], [23, 0, 8, 8, 17, 2, 11]])


def base(name: str) -> nn.Module:
    model = MODELS[name]()
    model.load_state_dict(load_file(HERE / f"{name}.safetensors"))
    return model


def logits(model: nn.Module) -> Tensor:
    torch.backends.mha.set_fastpath_enabled(False)  # it would pass over the adapters
    result = model.eval()(IDS)
    return getattr(result, "logits", result).detach().contiguous()


def write() -> None:
    HERE.mkdir(exist_ok=True)
    torch.manual_seed(1)
    results = {"ids": IDS}
    for name, build in MODELS.items():
        save_file(build().state_dict(), HERE / f"{name}.safetensors")
        results[name] = logits(base(name))
    for name, (model_name, config) in ADAPTERS.items():
        model = get_peft_model(base(model_name), config)
        with torch.no_grad():
            for parameter in model.parameters():
                if parameter.requires_grad:
                    parameter.add_(0.1 * torch.randn_like(parameter))
        model.save_pretrained(HERE / name)
        (HERE / name / "README.md").unlink()
        results[name] = logits(PeftModel.from_pretrained(base(model_name), HERE / name))
    save_file(results, HERE / "results.safetensors")


def run_exported() -> None:
    warnings.filterwarnings("error", message=".*missing adapter keys.*")
    for name in MODELS:
        folder = HERE / f"exported-{name}"
        save_file({"logits": logits(PeftModel.from_pretrained(base(name), folder))}, folder / "result.safetensors")


if __name__ == "__main__":
    run_exported() if sys.argv[1:] == ["exported"] else write()
