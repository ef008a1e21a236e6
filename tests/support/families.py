"""Settings for a tiny model of each family, by the path that it should take."""

SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
LLAMA = SMALL | {"intermediate_size": 48, "num_key_value_heads": 2}
WINDOWED = LLAMA | {"sliding_window": 12, "head_dim": 8}
MIXED = WINDOWED | {"layer_types": ["sliding_attention", "full_attention"]}
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
T5 = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
TOKENS = {"vocab_size": 600, "pad_token_id": 2}
VISION = SMALL | {"intermediate_size": 16, "image_size": 16, "patch_size": 4}
MOE = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
ROUTED = {
    "n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 16,
    "n_group": 1,
    "topk_group": 1,
    "first_k_dense_replace": 1,
}
LATENT = {
    "num_key_value_heads": 4,
    "q_lora_rank": 8,
    "kv_lora_rank": 8,
    "qk_rope_head_dim": 4,
    "qk_nope_head_dim": 4,
    "v_head_dim": 8,
}
GEMMA4 = MIXED | {
    "global_head_dim": 8,
    "vocab_size_per_layer_input": 600,
    "hidden_size_per_layer_input": 4,
}
SHARED_KEYS = {
    "num_hidden_layers": 4,
    "num_kv_shared_layers": 2,
    "layer_types": MIXED["layer_types"] * 2,
}
SCALED_BY_POSITION = {
    "rope_type": "default",
    "rope_theta": 1e4,
    "llama_4_scaling_beta": 0.5,
    "original_max_position_embeddings": 16,
}
LLAMA4 = LLAMA | {
    "head_dim": 8,
    "intermediate_size_mlp": 48,
    "num_local_experts": 2,
    "attention_chunk_size": 12,
    "no_rope_layers": [1, 0],
}
PACKED = [
    ("gpt2", SMALL),
    ("llama", LLAMA),
    ("qwen2", LLAMA),
    ("qwen2", MIXED | {"use_sliding_window": True}),
    ("qwen3", LLAMA | {"head_dim": 8}),
    ("gpt_neox", SMALL | {"intermediate_size": 48}),
    ("opt", SMALL | {"ffn_dim": 48, "word_embed_proj_dim": 32}),
    ("falcon", SMALL),
    ("falcon", SMALL | {"new_decoder_architecture": True, "num_kv_heads": 2}),
    ("phi3", LLAMA),
    ("phi3", LLAMA | {"sliding_window": 12}),
    ("mixtral", WINDOWED | {"num_local_experts": 4}),
    ("mistral", WINDOWED),
    ("gemma2", MIXED | {"final_logit_softcapping": 2.0}),
    ("gemma3_text", MIXED),
    ("cohere", LLAMA | {"logit_scale": 0.5}),
    ("granite", LLAMA | {"logits_scaling": 2.0}),
    ("gemma", LLAMA | {"head_dim": 8}),
    ("gemma3", {"text_config": MIXED | TOKENS, "vision_config": VISION, "mm_tokens_per_image": 4}),
    ("gemma4_text", GEMMA4),
    ("gemma4_text", GEMMA4 | SHARED_KEYS),
    (
        "qwen2_moe",
        MIXED | MOE | {"use_sliding_window": True, "shared_expert_intermediate_size": 16},
    ),
    ("qwen3_moe", WINDOWED | MOE | {"use_sliding_window": True}),
    ("olmo2", LLAMA),
    ("olmo3", MIXED),
    ("olmoe", LLAMA | MOE),
    ("smollm3", MIXED | {"use_sliding_window": True, "no_rope_layers": [1, 0]}),
    ("gpt_oss", MIXED | {"num_local_experts": 4, "num_experts_per_tok": 2}),
    ("ministral", MIXED),
    ("ministral3", WINDOWED | {"rope_parameters": SCALED_BY_POSITION}),
    ("glm4", LLAMA | {"head_dim": 8}),
    ("glm4_moe", LLAMA | ROUTED),
    ("deepseek_v3", LLAMA | ROUTED | LATENT),
    ("cohere2", MIXED),
    ("llama4_text", LLAMA4),
    ("phi3", LLAMA | {"rope_parameters": LONGROPE, "original_max_position_embeddings": 400}),
]
GPT_NEO = SMALL | {"attention_types": [[["global", "local"], 1]], "window_size": 12}
LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    "head_dim": 8,
    **{f"linear_{part}_head_dim": 8 for part in ("key", "value")},
    **{f"linear_num_{part}_heads": 2 for part in ("key", "value")},
}
STATE_SPACE = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_chunk_size": 16}
FORKED = [
    ("qwen3_5_text", LLAMA | LINEAR),
    ("qwen3_next", LLAMA | LINEAR | MOE | {"shared_expert_intermediate_size": 16}),
    ("lfm2", LLAMA | {"layer_types": ["conv", "full_attention"]}),
    (
        "granitemoehybrid",
        LLAMA
        | STATE_SPACE
        | {
            "layer_types": ["mamba", "attention"],
            "num_local_experts": 2,
            "shared_intermediate_size": 16,
        },
    ),
    ("falcon_h1", LLAMA | STATE_SPACE | {"mamba_d_ssm": 64}),
    ("gpt_neo", GPT_NEO),
    ("gptj", SMALL | {"rotary_dim": 4}),
    ("bloom", SMALL),
    ("mpt", SMALL),
    ("falcon", SMALL | {"alibi": True}),
    ("llama4_text", LLAMA4 | {"floor_scale": 20}),
    ("starcoder2", WINDOWED),  # listed nowhere
]
JAMBA = {
    "attn_layer_period": 2,
    "attn_layer_offset": 1,
    "use_mamba_kernels": False,
    "num_experts": 2,
}
MAMBA = {"hidden_size": 16, "num_hidden_layers": 1, "state_size": 4}
UNSHARED = [
    ("jamba", LLAMA | JAMBA),
    ("mamba", MAMBA),
    ("mamba2", MAMBA | {"num_heads": 4, "head_dim": 8, "n_groups": 1, "chunk_size": 16}),
]
