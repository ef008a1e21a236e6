"""Writes gpt2 or a Llama model as GGUF, and serves it with llama.cpp or Ollama."""

import json
import os
import subprocess
from contextlib import contextmanager

import gguf
from support.servers import free_port, running


def write_gguf(model, tokenizer, path):
    config, is_gpt2 = model.config, model.config.model_type == "gpt2"
    writer = gguf.GGUFWriter(path, config.model_type)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    if is_gpt2:
        writer.add_feed_forward_length(4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
    else:
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    _add_tokenizer(writer, tokenizer, "gpt-2" if is_gpt2 else "smollm")
    architecture = gguf.MODEL_ARCH.GPT2 if is_gpt2 else gguf.MODEL_ARCH.LLAMA
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        if is_gpt2 and ".h." in name and weight.dim() == 2:
            weight = weight.T
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, not halves.
            halves = weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weight = halves.transpose(1, 2).reshape(weight.shape)
        name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        writer.add_tensor(name, weight.detach().contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer, tokenizer, splitter):
    bpe = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    tokens, special = sorted(bpe["vocab"], key=bpe["vocab"].get), tokenizer.get_added_vocab()
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType["CONTROL" if t in special else "NORMAL"] for t in tokens]
    )
    writer.add_token_merges([" ".join(pair) for pair in bpe["merges"]])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)


@contextmanager
def serving(program, path, slots, context=1024, port=0):
    port = port or free_port()
    flags = f"--host 127.0.0.1 --port {port} -np {slots} -c {context * slots} -t {os.cpu_count()}"
    with running([program, "-m", path, *flags.split()], f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def serving_by_ollama(program, folder, name, context):
    """Serves the folder's model.gguf, and keeps all of Ollama's files there."""
    host = f"127.0.0.1:{free_port()}"
    settings = {"OLLAMA_HOST": host, "OLLAMA_CONTEXT_LENGTH": str(context), "OLLAMA_NO_CLOUD": "1"}
    environment = os.environ | settings | {"HOME": str(folder), "OLLAMA_MODELS": f"{folder}/ollama"}
    template = "{{ range .Messages }}{{ .Role }}: {{ .Content }} {{ end }}assistant:"
    (folder / "Modelfile").write_text(f'FROM model.gguf\nTEMPLATE "{template}"\n')
    with running([program, "serve"], f"http://{host}/", env=environment):
        command = [program, "create", name]
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        yield f"http://{host}/v1"
