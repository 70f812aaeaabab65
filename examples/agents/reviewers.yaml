# yaml-language-server: $schema=../../schemas/definition.schema.json
name: reviewer
description: Reviews code, and changes nothing.
instructions: |
  Review the code that you are asked about.
  Name each fault's file and line, the worst first.
tools: [read_file, list_files, search_files]
permission_mode: read_only
permission_rules:
  - {effect: deny, tool: read_file, arguments: {path: "*.env"}}
temperature: 0
limits: {model_calls: 30}
---
# It has the reviewer's instructions, tools and rules. The rest is not inherited, so it is said again.
name: gatekeeper
description: Says whether a change may be merged.
extends: reviewer
permission_mode: read_only
temperature: 0
output_schema:
  type: object
  properties:
    verdict: {enum: [merge, revise]}
    reasons: {type: string}
  required: [verdict, reasons]
  additionalProperties: false
