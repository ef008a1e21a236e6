"""Our tasks in Inspect. It imports this file at every start, so the core is imported late."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import anyio
from inspect_ai import Task, task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageUser,
    GenerateConfig,
    ModelOutput,
    ResponseSchema,
    get_model,
)
from inspect_ai.scorer import (
    CORRECT,
    INCORRECT,
    NOANSWER,
    Metric,
    SampleScore,
    Score,
    Scorer,
    Target,
    metric,
    scorer,
)
from inspect_ai.solver import Generate, Solver, TaskState, solver

from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.catalog import GROUP, builtin_paths

if TYPE_CHECKING:
    from textclf_tasks.prompting.plan import PromptPlan
    from textclf_tasks.prompting.replies import Reply

Arguments = dict[str, Any]  # a task's `-T` arguments, with its name or path under `path`
_FURTHER = "textclf_further_replies"  # in a sample's store
_FEWEST_FOR_RESPONSES = 16  # output tokens that OpenAI's Responses API takes


def _register(name: str) -> None:
    @task(name=name.removeprefix(f"{GROUP}_"))
    def builtin(**arguments: Any) -> Task:
        return _task(arguments | {"path": name})


for _name in builtin_paths():
    _register(_name)


@task
def custom(**arguments: Any) -> Task:
    """Runs your own task file, given as `-T path=FILE`."""
    return _task(arguments)


def _task(arguments: Arguments) -> Task:
    try:
        plan = _plan(arguments)
        samples = [
            Sample(
                _messages(plan.requests(item)[0].context),
                id=item.id,
                target=list(item.labels),
                metadata={"position": position},
            )
            for position, item in enumerate(plan.items)
        ]
    except TextclfError as error:
        from inspect_ai._util.error import PrerequisiteError  # the one with no traceback
        from rich.markup import escape

        raise PrerequisiteError(escape(str(error))) from None
    return Task(
        MemoryDataset(samples, name=plan.task.name),
        solver=ask(arguments),
        scorer=label(arguments),
        metrics=[classification(arguments)],
        config=GenerateConfig(**{k: v for k, v in plan.generation.items() if k != "do_sample"}),
        name=None if plan.task.name in builtin_paths() else plan.task.name,
        version=plan.task.version,
        metadata={"textclf": plan.describe(plan.items).to_json(), "textclf_seed": plan.seed},
    )


def _plan(arguments: Arguments) -> "PromptPlan":
    from textclf_tasks.harness.chat_plans import chat_plan

    return chat_plan(arguments)


def _messages(context: Any) -> list[ChatMessage]:
    from textclf_tasks.prompting.chat_api import messages_in

    kinds: dict[str, Any] = {"user": ChatMessageUser, "assistant": ChatMessageAssistant}
    return [kinds[each["role"]](content=each["content"]) for each in messages_in(context)]


@solver
def ask(arguments: Arguments) -> Solver:
    """Asks an item's question, and then any others: one for each label, or a calibration's."""
    from textclf_tasks.backends.hosted.responses import FailureKind, failure_in
    from textclf_tasks.harness.request_builder import RequestBuilder

    plan = _plan(arguments)
    asked: dict[Any, Reply] = {}  # Items with the same shots share their probes.
    locks: dict[Any, anyio.Lock] = {}

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        item = plan.items[state.metadata["position"]]
        (_, settings), *others = RequestBuilder(plan).arguments(item)
        config = _for_the_provider(plan)
        if form := settings.get("response_format", {}).get("json_schema"):
            config["response_schema"] = ResponseSchema(json_schema=form["schema"], **form)
        try:
            state = await generate(state, **config)
            state.output = _read_whole(state.output, state.messages[:-1])
        except RuntimeError as error:  # Inspect knows only some servers' words for an overflow.
            said = getattr(error, "provider_message", None)
            if not said or failure_in(400, said, {}, {}).kind is not FailureKind.TOO_LONG:
                raise
            state.output = ModelOutput.from_content(str(state.model), said, "model_length")
        keys = [(str(state.model), state.epoch, context) for context, _ in others]
        for key in keys:
            async with locks.setdefault(key, anyio.Lock()):
                if key not in asked:
                    messages = _messages(key[2])
                    output = await get_model().generate(messages, config=GenerateConfig(**config))
                    asked[key] = _reply(_read_whole(output, messages), settings)
        state.store.set(_FURTHER, [asdict(asked[key]) for key in keys])
        return state

    return solve


def _for_the_provider(plan: "PromptPlan") -> dict[str, Any]:
    """Returns other settings with the same effect, where the provider would refuse the run's."""
    from inspect_ai.model._generate_config import active_generate_config

    model, config = get_model(), {}
    if plan.options.mode_info.lists_tokens and getattr(model.api, "responses_api", False):
        config["max_tokens"] = _FEWEST_FOR_RESPONSES  # Only the first is read.
    if str(model).startswith("hf/") and active_generate_config().temperature == 0:
        config |= {"temperature": 1, "top_k": 1}  # It samples, and so cannot take 0.
    return config


def _read_whole(output: ModelOutput, messages: list[ChatMessage]) -> ModelOutput:
    """Returns the output, or an overflow if it is Ollama's and the prompt may have been cut."""
    from textclf_tasks.backends.hosted import ollama
    from textclf_tasks.backends.hosted.responses import Failure

    model = get_model()
    if str(model).startswith("ollama/") and output.usage:
        sent = {"model": model.name, "messages": [{"content": each.text} for each in messages]}
        try:
            ollama.check_read_whole(str(model.api.base_url), sent, _reply(output, {}))
        except Failure as failure:
            return ModelOutput.from_content(str(model), str(failure), "model_length")
    return output


def _reply(output: ModelOutput, settings: dict[str, Any]) -> "Reply":
    """Returns an output as a reply. Inspect puts a server's refusal where the answer would be."""
    from textclf_tasks.backends.hosted.responses import Failure, FailureKind, parse_reply
    from textclf_tasks.prompting.replies import TOO_LONG, Reply

    if output.stop_reason == "model_length":
        return Reply(output.completion, TOO_LONG)
    choice, usage = output.choices[0], output.usage.model_dump() if output.usage else {}
    parts = choice.message.content_list
    message = {
        "content": output.completion,
        "reasoning": "".join(part.reasoning for part in parts if part.type == "reasoning"),
        "refusal": any(part.type == "text" and part.refusal for part in parts),
    }
    logprobs = choice.logprobs and choice.logprobs.model_dump()
    answer = {"message": message, "finish_reason": choice.stop_reason, "logprobs": logprobs}
    usage["cache_read_input_tokens"] = usage.get("input_tokens_cache_read")
    usage["cache_creation_input_tokens"] = usage.get("input_tokens_cache_write")
    try:
        return parse_reply({"choices": [answer], "usage": usage}, settings)
    except Failure as failure:
        if failure.kind is FailureKind.BLANK:
            return failure.as_reply()
        said = str(failure).replace("--gen_kwargs reasoning_effort=", "--reasoning-effort ")
        raise TextclfError(said.replace("--mode ", "-T mode=")) from None


# A log drops the package from a scorer's name, and `inspect score` looks up what is left.
@scorer(metrics=[], name="textclf_tasks/label")
def label(arguments: Arguments) -> Scorer:
    """Reads the label in an answer. An answer with none is marked N, with the reason."""
    from textclf_tasks.harness.request_builder import RequestBuilder
    from textclf_tasks.prompting.replies import Reason, Reply
    from textclf_tasks.scoring.outcomes import logged_row

    plan = _plan(arguments)
    description, names = plan.describe(plan.items), plan.task.labels.names

    async def score(state: TaskState, target: Target) -> Score:
        if state.output.empty:
            return Score.unscored(explanation="An error or a limit left no answer.")
        item, builder = plan.items[state.metadata["position"]], RequestBuilder(plan)
        requests = builder.arguments(item)
        further = [Reply(**each) for each in state.store.get(_FURTHER, [])]
        if len(further) + 1 != len(requests):
            raise TextclfError("this task asks several questions an item, so it needs its solver")
        row = builder.row(item, [_reply(state.output, requests[0][1]), *further])
        outcome = logged_row(description, item, row, plan)
        pred, signature = outcome["pred"], str(description.signature)
        logged = {"outcome": outcome, "epoch": state.epoch, "signature": signature}
        if reason := Reason(outcome["invalid"]):
            return Score(value=NOANSWER, explanation=f"Invalid: {reason}.", metadata=logged)
        if pred is None:
            return Score(value="calibrated with the other items", metadata=logged)
        chosen = [pred] if isinstance(pred, int) else [n for n, is_on in enumerate(pred) if is_on]
        value = CORRECT if pred == outcome["gold"] else INCORRECT
        return Score(value=value, answer=", ".join(names[n] for n in chosen), metadata=logged)

    return score


scorer(metrics=[], name="label")(label)


@metric(scores="unreduced")  # A reducer would drop the predictions on which epochs differ.
def classification(arguments: Arguments) -> Metric:
    """The task's metrics, headline first, each with its standard error."""
    from textclf_tasks.adapters.inspect_scores import as_edited
    from textclf_tasks.grouping import grouped
    from textclf_tasks.scoring.outcomes import LoggedRun, summary_of

    plan = _plan(arguments)
    description = plan.describe(plan.items)

    def compute(scores: list[SampleScore]) -> dict[str, float]:
        logged = (as_edited(each.score, description.labels) for each in scores)
        epochs = grouped(logged, lambda each: each["epoch"]).values()
        return summary_of([LoggedRun(description, [e["outcome"] for e in rows]) for rows in epochs])

    return compute
