"""Tiny random models and tokenizers, built on the spot."""

from functools import cache
from itertools import takewhile

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from textclf_tasks import load_corpus, load_task

CHAT_TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
VOCABULARY = 600


@cache
def tokenizer(kind="bytes"):
    """`bytes` is like GPT-2's, `pieces` like Llama's with its BOS, `ended` like T5's with EOS."""
    core = Tokenizer(models.BPE(unk_token="<unk>"))
    alphabet = [chr(code) for code in range(32, 127)] + ["\n"]
    if kind == "bytes":
        core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        core.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    else:
        core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
        core.decoder = decoders.Metaspace()
    texts = [example.text for example in load_corpus(load_task("textclf_demo")).items("test")]
    texts += ["Topic: food food food\n\nText: travel: \n", "..., ?! 'a'"] * 20
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY, special_tokens=["<s>", "</s>", "<unk>"], initial_alphabet=alphabet
    )
    core.train_from_iterator(texts, trainer)
    if kind != "bytes":
        core.post_processor = processors.TemplateProcessing(
            single="<s> $A" if kind == "pieces" else "$A </s>",
            special_tokens=[("<s>", 0), ("</s>", 1)],
        )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        bos_token="<s>",
        eos_token="</s>",
        unk_token="<unk>",
        pad_token="<unk>",
        chat_template=CHAT_TEMPLATE,
    )


def random_model(model_type, auto=transformers.AutoModelForCausalLM, seed=0, **settings):
    config = transformers.AutoConfig.for_model(
        model_type,
        **{"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 2}
        | settings,
    )
    torch.manual_seed(seed)
    implementation = "eager" if model_type == "gemma2" else None  # the one that caps attention
    model = auto.from_config(config, attn_implementation=implementation).eval()
    # With the usual small weights a model barely reads its context, and a wrong mask would pass.
    with torch.no_grad():
        for weight in model.parameters():
            if weight.dim() > 1:
                weight.normal_(std=0.2)
    return model


def save_tiny_model(folder, seed=0, positions=1024):
    model = random_model("gpt2", seed=seed, n_embd=32, n_layer=2, n_head=2, n_positions=positions)
    model.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return str(folder)


def plain_logprob(model, context, continuation):
    """The reference: one transformers forward pass over token ids."""
    with torch.no_grad():
        if model.config.is_encoder_decoder:
            logits = model(torch.tensor([context]), labels=torch.tensor([continuation])).logits[0]
        else:
            logits = model(torch.tensor([context + continuation])).logits[0, len(context) - 1 : -1]
    return float(logits.log_softmax(-1)[range(len(continuation)), continuation].sum())


def shared_start(sequences):
    """The tokens that all of these start with."""
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*sequences, strict=False))
    return [column[0] for column in columns]
