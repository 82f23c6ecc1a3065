# Rewords prose, and caps what arrives in the sender's own wording: code, literals and failed rewrites.
version: 1
extends: canonical
unchecked: cap
rules:
  - match: {channel: [message, reasoning]}
    action: paraphrase
    limits:
      - {measure: exposure, bits: 16000, per: message}  # about 4 KB of code
  - match: {tool: apply_patch}  # its `input` is a patch
    action: canonicalize
    limits: &calls
      - {measure: exposure, bits: 64000, per: message}  # about 20 KB of a file that a tool writes
  - match: {tool: ["*_to_coworker", "transfer_to_*", task]}  # delegations and handoffs
    action: paraphrase
    arguments: [task, task_description, description, input, question, context, reason, summary, note, message, "*"]
    limits: *calls
  - match: {tool: final_answer}  # a smolagents agent's report to its manager
    action: paraphrase
    arguments: [answer, "*"]
    limits: *calls
  - match: {channel: tool_call}  # an agent that is called as a tool can have any name
    action: paraphrase
    arguments: [task, task_description, input, "*"]  # "*" is any free text that is not a file or a command
    limits: *calls
  - match: {direction: reply}
    action: canonicalize
    limits: *calls
