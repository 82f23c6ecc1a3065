# Rewords prose, drops its asides, and caps all that is delivered. What cannot be checked is withheld.
version: 1
extends: paraphrase
unchecked: withhold
rules:
  - match: {channel: [message, reasoning]}
    action: paraphrase
    thorough: true
    limits:
      - {measure: bound, bits: 8000, per: message}  # about 2 KB of prose
      - {measure: exposure, bits: 4000, per: message}
    over_limit: [summarize, block]
  - match: {tool: apply_patch}  # its `input` is a patch
    action: canonicalize
    limits: &calls
      - {measure: bound, bits: 8000, per: message}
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
