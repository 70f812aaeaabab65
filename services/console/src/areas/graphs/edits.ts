/** The changes that can be made to a graph. Each alters the graph that it is given. */

import { create, type MessageInitShape } from "@bufbuild/protobuf";
import {
  type Agent,
  AgentSchema,
  type Graph,
  GraphNodeSchema,
} from "@retinue/client/api/sessions/v1/agents_pb.js";
import { GraphEdgeSchema, NodePositionSchema } from "@retinue/client/api/sessions/v1/graphs_pb.js";
import { withStrings } from "./json";

/** A node, or an edge. An edge has an arrow for each of its targets, and `arrow` picks one of them. */
export type Place = { kind: "node"; index: number } | { kind: "edge"; index: number; arrow?: number };

const NEW_NODES = {
  agent: { kind: { case: "agent", value: "assistant" } },
  tool: { kind: { case: "tool", value: "list_files" }, arguments: "{}" },
  question: { kind: { case: "question", value: "Go on?" } },
  done: { kind: { case: "done", value: true } },
} satisfies Record<string, MessageInitShape<typeof GraphNodeSchema>>;
export type NodeKind = keyof typeof NEW_NODES;

// The syntax of templates, as in `retinue.core.graphs.templates`.
const WORD = String.raw`[\p{L}\p{N}_\-]+`;
const STEP = String.raw`(?:${WORD}|"(?:[^"\\]|\\.)*")`;
const MARK = new RegExp(String.raw`\{{4}|(\{\{\s*)(${STEP})((?:\.${STEP})*\s*\}\})`, "gu");
const RESERVED = ["input", "previous"];

export function newGraph(name: string): Agent {
  const nodes = [
    { name: "work", ...NEW_NODES.agent, prompt: "{{input}}" },
    { name: "end", ...NEW_NODES.done },
  ];
  return create(AgentSchema, { name, graph: { nodes, edges: [{ source: "work", targets: ["end"] }] } });
}

export const startOf = (graph: Graph) => graph.start || graph.nodes[0]?.name;

export function addNode({ nodes }: Graph, kind: NodeKind): Place {
  let number = 1;
  while (nodes.some(({ name }) => name === `${kind} ${number}`)) number++;
  nodes.push(create(GraphNodeSchema, structuredClone({ name: `${kind} ${number}`, ...NEW_NODES[kind] })));
  return { kind: "node", index: nodes.length - 1 };
}

export function connect({ edges }: Graph, source: string, target: string): Place {
  edges.push(create(GraphEdgeSchema, { source, targets: [target] }));
  return { kind: "edge", index: edges.length - 1, arrow: 0 };
}

/** A node with no position here is laid out automatically. */
export function setPositions({ nodes }: Graph, positions: { x: number; y: number }[]): void {
  nodes.forEach((node, index) => {
    node.position = positions[index] && create(NodePositionSchema, positions[index]);
  });
}

export function remove(graph: Graph, place: Place): void {
  if (place.kind === "node") {
    const name = graph.nodes.splice(place.index, 1)[0]?.name;
    if (graph.start === name) graph.start = "";
    for (const edge of graph.edges) {
      edge.targets = edge.source === name ? [] : edge.targets.filter((each) => each !== name);
    }
  } else if (place.arrow === undefined) {
    graph.edges.splice(place.index, 1);
  } else {
    graph.edges[place.index]?.targets.splice(place.arrow, 1);
  }
  graph.edges = graph.edges.filter((edge) => edge.targets.length);
}

/** Why the node cannot have this name, if it cannot. */
export function nameProblem({ nodes }: Graph, index: number, name: string): string {
  if (!name.trim()) return "a node needs a name";
  const isTaken = nodes.some((node, other) => other !== index && node.name === name);
  return isTaken ? `another node is called '${name}'` : "";
}

/** Edges, templates and the start follow the node. */
export function rename(graph: Graph, old: string, name: string): void {
  const renamed = (each: string) => (each === old ? name : each);
  const rewritten = (template: string) => renameInTemplate(template, old, name);
  graph.start = renamed(graph.start);
  for (const edge of graph.edges) {
    edge.source = renamed(edge.source);
    edge.targets = edge.targets.map(renamed);
  }
  for (const node of graph.nodes) {
    node.name = renamed(node.name);
    node.prompt = rewritten(node.prompt);
    node.result = rewritten(node.result);
    node.arguments = withStrings(node.arguments, rewritten);
    if (node.kind.case === "question") node.kind.value = rewritten(node.kind.value);
  }
}

function renameInTemplate(template: string, old: string, name: string): string {
  const isPlain = new RegExp(`^${WORD}$`, "u").test(name) && !RESERVED.includes(name);
  return template.replace(MARK, (whole, opening: string, step: string | undefined, rest: string) =>
    step && nodeNamedBy(step) === old ? opening + (isPlain ? name : JSON.stringify(name)) + rest : whole,
  );
}

function nodeNamedBy(step: string): string | undefined {
  if (!step.startsWith('"')) return RESERVED.includes(step) ? undefined : step;
  try {
    return JSON.parse(step);
  } catch {
    return undefined;
  }
}
