"""What is known of the Responses API, with its beta features and the fields that Codex reads."""

from stegwarden.wire.fields import Fields, by_name

REQUEST = Fields(
    "request",
    inspected="input instructions previous_response_id",
    constant="""model stream stream_options store metadata user safety_identifier service_tier include
    tools tool_choice parallel_tool_calls max_tool_calls multi_agent text reasoning image max_output_tokens
    temperature top_p truncation context_management prompt_cache_key prompt_cache_options
    prompt_cache_retention access_programs background_options storage_routing""",
    refused="conversation background prompt moderation top_logprobs",
)
ECHOED = (
    *("instructions", "tools", "tool_choice", "text", "metadata", "user"),
    *("prompt_cache_key", "safety_identifier"),
)
"""The fields of a reply that are copied from the request."""
REPLY = Fields(
    "response",
    inspected="output",
    constant="""id object created_at completed_at model service_tier store background status error end_turn
    incomplete_details usage tool_usage temperature top_p top_logprobs max_output_tokens max_tool_calls
    parallel_tool_calls truncation previous_response_id reasoning image access_programs input_transformations
    prompt_cache_options prompt_cache_retention prompt_cache_diagnostics """
    + " ".join(ECHOED),
    refused="conversation prompt moderation",
)


def _item(name: str, inspected: str = "", opaque: str = "", constant: str = "") -> Fields:
    return Fields(name, inspected=f"agent {inspected}", opaque=opaque, constant=f"type id status {constant}")


_CALL = "call_id caller created_by"
ITEMS = by_name(
    _item("message", "content", constant="role phase"),
    _item("reasoning", "summary content", "encrypted_content"),
    _item("compaction", opaque="encrypted_content", constant="created_by"),
    _item("function_call", "name namespace arguments", "encrypted_function_args", f"{_CALL} async"),
    _item("custom_tool_call", "name namespace input", constant=f"{_CALL} async"),
    _item("computer_call", "action actions pending_safety_checks", constant=_CALL),
    _item("local_shell_call", "action", constant=_CALL),
    _item("shell_call", "action", constant=f"{_CALL} environment"),
    _item("apply_patch_call", "operation", constant=_CALL),
    _item("tool_search_call", "arguments", constant=f"{_CALL} execution"),
    _item("program", "code", "fingerprint", "call_id"),
    _item("program_output", "result", constant="call_id"),
    _item("reasoning_deadline", constant="deadline reason"),
    _item("current_time_reminder", "current_time"),
)
PROVIDER_ITEMS = {
    *("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"),
    *("mcp_call", "mcp_list_tools", "mcp_approval_request", "mcp_approval_response"),
    *("shell_call_output", "tool_search_output", "additional_tools", "configuration_update"),
    *("clock_call", "clock_call_output", "multi_agent_call", "multi_agent_call_output", "agent_message"),
    *("video_metadata_call", "video_metadata_call_output", "video_read_call", "video_read_call_output"),
}
"""What the provider's own tools and subagents do. Each is opaque as a whole."""
REFUSED_ITEMS = {
    *("function_call_output", "custom_tool_call_output", "computer_call_output"),
    *("local_shell_call_output", "apply_patch_call_output"),
}
"""The results of a client's tools, which only a request should hold."""
PARTS = by_name(
    Fields("output_text", inspected="text annotations", constant="type", refused="logprobs"),
    Fields("refusal", inspected="refusal", constant="type"),
)
ANNOTATION = Fields(
    "annotation",
    inspected="url title filename url_citation",
    constant="type start_index end_index index file_id container_id",
)
_STATUSES = ("created", "queued", "in_progress", "completed", "incomplete", "failed")
_STAGES = {
    ".output_item .content_part .reasoning_summary_part": "added done",
    ".output_text .refusal .reasoning_text .reasoning_summary_text": "delta done",
    ".function_call_arguments .custom_tool_call_input .mcp_call_arguments": "delta done",
    ".audio .audio.transcript .code_interpreter_call_code": "delta done",
    ".shell_call_command .shell_call_output_content": "added delta done",
    ".output_text.annotation": "added",
    ".compaction": "compacting",
    ".web_search_call .file_search_call": "in_progress searching completed",
    ".code_interpreter_call": "in_progress interpreting completed",
    ".image_generation_call": "in_progress generating partial_image completed",
    ".mcp_call .mcp_list_tools": "in_progress completed failed",
}
EVENTS = {"error", "keepalive", *(f"response.{stage}" for stage in _STATUSES)} | {
    f"response{subject}.{stage}"
    for subjects, stages in _STAGES.items()
    for subject in subjects.split()
    for stage in stages.split()
}
"""No event is forwarded. The proxy writes its own from the reply that they add up to."""
CUT_SHORT = ("max_output_tokens", "max_messages", "content_filter", "steered", "reasoning_deadline_exceeded")
