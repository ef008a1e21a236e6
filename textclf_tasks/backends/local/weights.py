"""Notes what happens to a checkpoint's weights while `hf` loads it, and changes nothing.

`hf` ties the output head to the embeddings once more after loading. That overwrites a head that
the checkpoint holds apart under a config that calls it tied, as flan-t5's does.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import PreTrainedModel

from textclf_tasks.backends.local.families import base_model
from textclf_tasks.errors import TextclfError

_NAMES_SHOWN = 4
_ROOT = {"base_model", "model"}  # what every key of an adapter starts with


@dataclass
class _Replaced:
    """A weight that tying took out of a module."""

    module: torch.nn.Module
    name: str
    weight: torch.nn.Parameter

    def swap(self) -> None:
        """Exchanges it with the module's. The model may have been moved or cast in between."""
        current = getattr(self.module, self.name)
        if not (current.is_meta or self.weight.is_meta):
            self.weight.data = self.weight.data.to(current)
        setattr(self.module, self.name, self.weight)
        self.weight = current


@dataclass
class LoadNotes:
    arguments: Mapping[str, Any] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)  # why no score of this model can be right
    replaced: list[_Replaced] = field(default_factory=list)


def notes_of(lm: Any) -> LoadNotes:
    """Returns what was noted of an `HFLM`, which is nothing if it loaded with the hook off."""
    return getattr(lm, "textclf_notes", None) or LoadNotes()


@contextmanager
def watch_loading(lm: Any, pretrained: Any = None, *args: Any, **kwargs: Any) -> Iterator[None]:
    """Takes notes while `HFLM.__init__` runs with these arguments."""
    if hasattr(lm, "textclf_notes"):  # A subclass is watching already.
        yield
        return
    lm.textclf_notes = LoadNotes({"pretrained": pretrained, "positional": args, **kwargs})
    watcher = _Watcher(lm.textclf_notes, was_loaded=not isinstance(pretrained, str))
    with ExitStack() as stack:
        stack.enter_context(_intercepted(PreTrainedModel, "from_pretrained", watcher.load))
        stack.enter_context(_intercepted(PreTrainedModel, "tie_weights", watcher.tie))
        if kwargs.get("peft"):
            from peft import PeftModel

            stack.enter_context(_intercepted(PeftModel, "load_adapter", watcher.load_adapter))
        yield


@contextmanager
def _intercepted(owner: type, name: str, watch: Callable[..., Any]) -> Iterator[None]:
    """Has calls of a method go to `watch`, which gets the method before its arguments."""
    original = vars(owner)[name]

    def method(*args: Any, **kwargs: Any) -> Any:
        return watch(getattr(original, "__func__", original), *args, **kwargs)

    setattr(owner, name, classmethod(method) if isinstance(original, classmethod) else method)
    try:
        yield
    finally:
        setattr(owner, name, original)


class _Watcher:
    def __init__(self, notes: LoadNotes, was_loaded: bool) -> None:
        self._notes, self._was_loaded = notes, was_loaded
        self._is_loading = False

    def load(self, from_pretrained: Any, *args: Any, **kwargs: Any) -> Any:
        if self._is_loading or kwargs.get("output_loading_info"):
            return from_pretrained(*args, **kwargs)
        self._is_loading = True
        try:
            model, info = from_pretrained(*args, **kwargs | {"output_loading_info": True})
        finally:
            self._is_loading = False
        misshapen = (each if isinstance(each, str) else each[0] for each in info["mismatched_keys"])
        extra = info["unexpected_keys"]
        missing = {*info["missing_keys"], *misshapen}
        if missing := missing and missing & _used_for_text(model):
            instead = f" It has {_listed(extra)} instead." if extra else ""
            self._notes.faults.append(
                f"its checkpoint does not supply {_listed(missing)}, so those weights are random."
                f"{instead} Save the model again with save_pretrained, outside any wrapper"
            )
        elif unused := [key for key in extra if ".lora_" in key]:
            self._notes.faults.append(
                f"its checkpoint holds an adapter's {_listed(unused)}, which stay unused. Merge "
                "the adapter before you save the model, or give it apart with peft=PATH"
            )
        return model

    def tie(self, tie_weights: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        if self._is_loading:
            return tie_weights(model, *args, **kwargs)
        # Resizing the vocabulary copies a tied head, which must then be tied again.
        tied = () if self._was_loaded else getattr(model, "all_tied_weights_keys", ())
        before = {
            f"{place}.{name}": _Replaced(module, name, weight)
            for place, module in model.named_modules(remove_duplicate=False)
            for name, weight in module.named_parameters(recurse=False)
        }
        returned = tie_weights(model, *args, **kwargs)
        for key, each in before.items():
            if key not in tied and getattr(each.module, each.name) is not each.weight:
                self._notes.replaced.append(each)
        return returned

    def load_adapter(self, load_adapter: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        shared = [getattr(each.module, each.name) for each in self._notes.replaced]
        writes = [weight._version for weight in shared]
        result = load_adapter(model, *args, **kwargs)
        # Any other name is that of a part that the model lacks, such as a value head.
        parts = {name.rpartition(".")[2] for name, _ in model.named_modules()}
        unused = [key for key in result.unexpected_keys if parts & {*key.split(".")[-3:-1]} - _ROOT]
        if unused or result.missing_keys:
            what = f"{_listed(unused)} stay unused" if unused else ""
            what = what or f"{_listed(result.missing_keys)} are not in its file"
            self._notes.faults.append(
                f"its adapter does not fit it: {what}. Check that pretrained= names the model "
                "that the adapter was trained on, and that adapter_config.json is the adapter's own"
            )
        if writes != [weight._version for weight in shared]:
            self._notes.faults.append(
                "lm-eval tied its output head to its embeddings, and the adapter then wrote both "
                "into one. Merge the adapter into the model, and score that"
            )
        return result


def _used_for_text(model: Any) -> set[str]:
    """Returns the names of the weights that a text passes through, unlike a vision tower's."""
    config = model.config
    is_multimodal = not config.is_encoder_decoder and config.get_text_config() is not config
    parts = [model.get_decoder(), model.get_output_embeddings()] if is_multimodal else [model]
    used = {id(weight) for part in parts if part is not None for weight in part.parameters()}
    named = model.named_parameters(remove_duplicate=False)
    return {name for name, weight in named if id(weight) in used}


def _listed(names: Collection[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(sorted(names)[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def restore_weights(lm: Any) -> None:
    """Puts back, for good, the weights that `hf` replaced."""
    replaced = notes_of(lm).replaced
    while replaced:
        replaced.pop().swap()


@contextmanager
def checkpoint_weights(lm: Any) -> Iterator[None]:
    """Puts back the weights that `hf` replaced, until the block ends."""
    with ExitStack() as stack:
        for each in notes_of(lm).replaced:
            each.swap()
            stack.callback(each.swap)
        yield


def check_weights(lm: Any, name: str) -> None:
    """Refuses a model whose weights, as they now stand, are not those of its checkpoint."""
    if faults := notes_of(lm).faults:
        raise TextclfError(f"{name} cannot be scored: {faults[0]}")
    if overwritten := _tied_since_loading(base_model(lm.model)):
        raise TextclfError(
            f"{name} cannot be scored: its checkpoint has its own {_listed(overwritten)}, which "
            "was overwritten by the embeddings after loading. Load it anew, under --model hf "
            "with TEXTCLF_NO_HOOK unset, or under --model textclf_hf"
        )


def _tied_since_loading(model: Any) -> list[str]:
    """Returns the weights that transformers found to differ from their source, yet are tied."""
    if not hasattr(model, "all_tied_weights_keys"):
        return []
    weights = dict(model.named_parameters(remove_duplicate=False))
    return [
        target
        for target, source in model.get_expanded_tied_weights_keys(all_submodels=True).items()
        if target not in model.all_tied_weights_keys
        if target in weights and weights[target] is weights.get(source)
    ]
