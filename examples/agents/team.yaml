# yaml-language-server: $schema=../../schemas/definition.schema.json
name: billing
instructions: You answer billing questions.
---
name: researcher
instructions: You look things up.
---
name: triage
instructions: You route requests.
handoffs: [billing]
subagents: [researcher]
