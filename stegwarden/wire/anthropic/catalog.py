"""What is known of Anthropic's Messages API, with its beta features."""

from stegwarden.wire.fields import Fields, by_name

REQUEST = Fields(
    "request",
    inspected="messages system",
    constant="""model stream metadata max_tokens stop_sequences thinking tools tool_choice mcp_servers
    container output_config cache_control compaction context_management diagnostics fallbacks
    fallback_credit_token billing_policy inference_geo server_timeout_minutes service_tier speed""",
    refused="thread resumption",
)
REPLY = Fields(
    "message",
    inspected="content incomplete_content stop_details",
    constant="""id type role model stop_reason stop_sequence usage container context_management diagnostics
    input_transformations""",
)
STOP_DETAILS = Fields(
    "stop_details",
    inspected="explanation",
    opaque="fallback_credit_token",
    constant="type category recommended_model fallback_has_prefill_claim",
    refused="resumption",
)
BLOCKS = by_name(
    Fields("text", inspected="text citations", constant="type"),
    Fields("thinking", inspected="thinking", opaque="signature", constant="type"),
    Fields("redacted_thinking", opaque="data", constant="type"),
    Fields("tool_use", inspected="name input toolset_name", constant="type id caller"),
    Fields(
        "compaction", inspected="content", opaque="encrypted_content signature tool_changes", constant="type"
    ),
    Fields("fallback", constant="type from to trigger"),
)
PROVIDER_BLOCKS = {
    *("server_tool_use", "mcp_tool_use", "mcp_tool_result", "mcp_tool_listing", "container_upload"),
    *("web_search_tool_result", "web_fetch_tool_result", "advisor_tool_result", "tool_search_tool_result"),
    *("code_execution_tool_result", "bash_code_execution_tool_result"),
    "text_editor_code_execution_tool_result",
}
"""The calls and results of tools that the provider runs. Each is opaque as a whole."""
CITATION = Fields(
    "citation",
    inspected="cited_text document_title title url source",
    opaque="encrypted_index",
    constant="""type file_id document_index search_result_index start_char_index end_char_index
    start_block_index end_block_index start_page_number end_page_number""",
)
EVENTS = (
    *("message_start", "message_delta", "message_stop", "ping", "error"),
    *("content_block_start", "content_block_delta", "content_block_stop"),
)
"""No event is forwarded. They add up to a reply, and the proxy writes its own from that."""
CUT_SHORT = ("max_tokens", "model_context_window_exceeded", "refusal", "server_timeout")
STOPS = (
    "end_turn",
    "stop_sequence",
    "tool_use",
    "pause_turn",
    "compaction",
    "schema_enforcement_failed",
    *CUT_SHORT,
)
