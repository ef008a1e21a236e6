"""Fine-tunes a Hugging Face encoder, classifying from its first token."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import peft
import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForMaskedLM, AutoTokenizer

from textclf_tasks.errors import TextclfError
from textclf_tasks.lab.systems.baselines.training_data import Classify, TrainingJob
from textclf_tasks.lab.systems.baselines.training_loop import (
    Tokens,
    TrainingSetup,
    fit,
    max_length,
    prepare,
    warm_up_and_decay,
)

PROMPT_TOKENS = 20
LORA_RANK = 8
FISHER_TEXTS = 128
_LAYER_NUMBER = re.compile(r"\.(\d+)\.")


class Classifier(nn.Module):
    def __init__(self, encoder: Any, tuning: str, classes: int) -> None:
        super().__init__()
        self.first_token = PROMPT_TOKENS if tuning == "prompt" else 0
        if tuning == "lora":
            config = peft.LoraConfig(r=LORA_RANK, lora_alpha=16, target_modules="all-linear")
            encoder = peft.get_peft_model(encoder, config)
        elif tuning == "prompt":
            config = peft.PromptTuningConfig(
                task_type="FEATURE_EXTRACTION",
                num_virtual_tokens=PROMPT_TOKENS,
                num_layers=encoder.config.num_hidden_layers,
                token_dim=encoder.get_input_embeddings().embedding_dim,
                num_attention_heads=encoder.config.num_attention_heads,
            )
            encoder = peft.get_peft_model(encoder, config)
        self.encoder = encoder
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(encoder.config.hidden_size, classes))

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        mask = (torch.arange(tokens.shape[1]) < lengths[:, None]).to(tokens)
        states = self.encoder(input_ids=tokens, attention_mask=mask).last_hidden_state
        return self.head(states[:, self.first_token])


def parameter_groups(network: Classifier, rate: float, decay: float) -> list[dict[str, Any]]:
    """Returns optimizer groups: `rate` for the head and top layer, times `decay` per layer down."""
    top = network.encoder.config.num_hidden_layers - 1
    groups = []
    for name, weight in network.named_parameters():
        layer = _LAYER_NUMBER.search(name) if name.startswith("encoder.") else None
        is_embedding = "embeddings" in name and "prompt_encoder" not in name
        below_top = top - int(layer[1]) if layer else top + 1 if is_embedding else 0
        if weight.requires_grad:
            lr = rate * decay**below_top
            weight_decay = 0.01 if weight.dim() > 1 else 0.0
            groups.append({"params": [weight], "lr": lr, "weight_decay": weight_decay})
    return groups


def train_encoder(job: TrainingJob) -> Classify:
    device, settings = prepare(job), job.settings
    tokenizer, encoder = _load(settings["encoder"])
    network = Classifier(encoder, settings["tuning"], len(job.labels)).to(device)
    length = min(settings["max_tokens"], max_length(tokenizer, encoder) - network.first_token)

    def encode(texts: Sequence[str]) -> Tokens:
        return tokenizer(list(texts), truncation=True, max_length=length).input_ids if texts else []

    penalty, importance = None, None
    if settings["penalty"] == "ewc":
        tokens = encode(job.train.texts)
        importance = fisher_information(settings["encoder"], tokenizer, tokens, device)
    if settings["penalty"] != "none":
        penalty = PretrainedPenalty(encoder, settings["penalty_strength"], importance)

    def adjust_gradients() -> None:
        if penalty:
            penalty.add_gradients()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)

    groups = parameter_groups(network, settings["learning_rate"], settings["layer_decay"])
    setup = TrainingSetup(
        network,
        encode,
        torch.optim.AdamW(groups, fused=True),
        padding=tokenizer.pad_token_id or 0,
        schedule=partial(warm_up_and_decay, settings["warmup"]),
        before_step=adjust_gradients,
        sort_batches=True,
    )
    return fit(job, setup)


def _load(name: str) -> tuple[Any, Any]:
    try:
        tokenizer = AutoTokenizer.from_pretrained(name)
        encoder = AutoModel.from_pretrained(name, dtype=torch.float32)
    except (OSError, ValueError) as error:
        raise TextclfError(f"cannot load the encoder {name!r}: {error}") from error
    is_causal = any(getattr(module, "is_causal", False) for module in encoder.modules())
    if is_causal or encoder.config.is_encoder_decoder:
        raise TextclfError(f"{name} is not an encoder, whose first token sees the whole text")
    return tokenizer, encoder


class PretrainedPenalty:
    """The penalty strength / 2 x sum(importance x (weight - pretrained)^2)."""

    def __init__(
        self, encoder: torch.nn.Module, strength: float, importance: Mapping[str, Tensor] | None
    ) -> None:
        self._terms = [
            (weight, weight.detach().clone(), strength * (importance[name] if importance else 1))
            for name, weight in encoder.named_parameters()
            if importance is None or name in importance
        ]

    @torch.no_grad()
    def add_gradients(self) -> None:
        for weight, pretrained, scale in self._terms:
            if weight.grad is not None:
                weight.grad += scale * (weight - pretrained)


def fisher_information(
    name: str, tokenizer: Any, texts: Tokens, device: torch.device
) -> dict[str, Tensor]:
    """Returns how much each weight matters to masked-word prediction, scaled to a mean of 1.

    EWC (Kirkpatrick et al. 2017) wants the Fisher information of the earlier task. The
    pretraining corpus is not at hand, so the training texts stand in for it.
    """
    if tokenizer.mask_token_id is None:
        raise TextclfError(f"the ewc penalty needs a masked language model, and {name} is not one")
    model = AutoModelForMaskedLM.from_pretrained(name, dtype=torch.float32).to(device).eval()
    totals: dict[str, Tensor] = {}
    for row in torch.randperm(len(texts))[:FISHER_TEXTS].tolist():
        tokens = torch.tensor([texts[row]], device=device)
        place = min(1 + int(torch.randint(max(1, tokens.shape[1] - 2), ())), tokens.shape[1] - 1)
        hidden = tokens[0, place].clone()
        tokens[0, place] = tokenizer.mask_token_id
        model.zero_grad()
        model(input_ids=tokens).logits[0, place].log_softmax(-1)[hidden].backward()
        for key, weight in model.base_model.named_parameters():
            if weight.grad is not None:
                totals[key] = totals.get(key, 0) + weight.grad.square()
    count = sum(each.numel() for each in totals.values())
    mean = sum(each.sum() for each in totals.values()) / count
    return {key: total / mean for key, total in totals.items()}
