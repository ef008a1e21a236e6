"""The classic text-classification benchmarks for lm-eval.

Every Python start imports this file through the discovery hook, so it imports nothing:
the public names load on first use.
"""

_PUBLIC = {
    "TextclfError": "errors",
    "load_task": "spec.catalog",
    "Options": "spec.options",
    "load_corpus": "corpora.registry",
    "PromptPlan": "prompting.plan",
    "parse_answer": "prompting.answer_parser",
    "Decision": "scoring.decisions",
    "measure": "scoring.metrics",
    "sweep": "lab.sweeps.sweep",
    "evaluate": "lab.sweeps.evaluate",
    "EvaluationCallback": "lab.sweeps.callback",
    "read_run": "lab.runs.record",
    "register_sampler": "spec.seams",
    "register_calibration": "spec.seams",
    "register_system": "lab.systems.baselines.registry",
    "Predictions": "lab.systems.interface",
}
__all__ = [name for name in _PUBLIC if name != "EvaluationCallback"]  # which needs an extra


def __getattr__(name: str) -> object:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_PUBLIC[name]}"), name)
