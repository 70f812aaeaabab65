# yaml-language-server: $schema=../../schemas/definition.schema.json
name: help-desk
description: The first to answer a customer.
instructions: Answer from what you know. Pass anything about a refund on.
tools: [read_file, memory_search]
aliases: {memory_search: past_tickets}
knowledge:
  - file: returns.md
  - {title: Hours, text: Staff answer from 9 to 17 on working days.}
filters:
  - {stage: input, replace: '\b\d(?:[ -]?\d){12,18}\b', with: "[card number]"}
  - {stage: output, block: "(?i)internal only", message: I cannot share that.}
  - {stage: tool_result, tools: [read_file], max_characters: 8000}
handoffs:
  - agent: refunds
    context: [messages, summary]
subagents:
  - agent: order-finder
    share_knowledge: true
max_parallel_subagents: 3
---
name: refunds
description: Decides on refunds.
instructions: Decide whether the returns policy allows a refund, and explain why.
tools: []
knowledge:
  - file: returns.md
---
name: order-finder
description: Finds an order in the workspace's files.
instructions: Find the order that you are asked for, and report its date and items.
tools: [read_file, search_files]
