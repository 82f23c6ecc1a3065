"""What is known of Chat Completions and legacy completions, with the fields that other servers add."""

from stegwarden.wire.fields import Fields

REQUEST = Fields(
    "request",
    inspected="messages prompt suffix",
    constant="""model stream stream_options store metadata user safety_identifier service_tier n best_of echo
    tools tool_choice parallel_tool_calls functions function_call web_search_options response_format
    prediction modalities max_tokens max_completion_tokens stop seed temperature top_p frequency_penalty
    presence_penalty logit_bias reasoning_effort verbosity prompt_cache_key
    prompt_cache_options prompt_cache_retention""",
    refused="""audio moderation logprobs top_logprobs prompt_logprobs n_probs return_token_ids return_tokens
    prompt_embeds""",
)
REPLY = Fields(
    "completion",
    inspected="choices",
    constant="id object created model system_fingerprint service_tier metadata usage obfuscation",
    refused="moderation",
)
CHOICE = Fields("choice", inspected="message delta text", constant="index finish_reason", refused="logprobs")
MESSAGE = Fields(
    "message",
    inspected="""content refusal annotations tool_calls function_call
    reasoning reasoning_content reasoning_details thinking_blocks""",
    opaque="images",
    constant="role",
    refused="audio",
)
TOOL_CALL = Fields("tool_call", inspected="function custom", opaque="extra_content", constant="id type index")
FUNCTION = Fields("function", inspected="name arguments input")
FINISHES: dict[str | None, str] = {
    **{reason: reason for reason in ("stop", "length", "tool_calls", "content_filter", "function_call")},
    **dict.fromkeys((None, "", "eos", "eos_token", "end_turn", "stop_sequence", "STOP"), "stop"),
    **dict.fromkeys(("max_tokens", "model_length"), "length"),
    **dict.fromkeys(("tool_call", "tool_use"), "tool_calls"),
}
"""OpenAI's name for each reason that servers give."""
