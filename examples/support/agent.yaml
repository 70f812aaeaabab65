# yaml-language-server: $schema=../../schemas/definition.schema.json
name: support
description: Answers a shop's customers.
instructions: Help the customer with their orders. Refund an order if they ask and it arrived damaged.
tools: [shop__orders, shop__refund, memory_search]
permission_rules:
  - {effect: ask, tool: shop__refund, approver_scope: refunds}
