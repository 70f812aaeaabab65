/** The forms for a node, for an edge, and for the graph itself. What they do not show is kept. */

import { DecisionMode, type GraphNode } from "@retinue/client/api/sessions/v1/agents_pb.js";
import { type GraphEdge, NodeConversation } from "@retinue/client/api/sessions/v1/graphs_pb.js";
import { Trash2 } from "lucide-react";
import { type ReactNode, useId } from "react";
import { useAccount } from "~/api/account";
import { Button } from "~/ui/controls";
import { words } from "~/ui/format";
import type { Draft } from "./draft";
import { connect, type Place, startOf } from "./edits";
import { Choice, FieldProblems, Messages, TextField } from "./fields";
import { useDefinitions } from "./GraphList";
import { indented, whenAsTyped, whenFrom } from "./json";
import { type GraphProblem, problemsAt, useToolNames } from "./problems";

const TEMPLATE = "{{input}}, {{previous}} or {{a node's name}}";
const JSON_TEXT = { read: (typed: string) => typed, show: indented };
const LINES = { read: (typed: string) => typed.split("\n").filter(Boolean).join("\n"), show: String };
const DIGITS = { read: (typed: string) => typed.replace(/\D/g, "").replace(/^0+(?=.)/, ""), show: String };
const CONDITIONS: [GraphEdge["condition"], string][] = [
  [{ case: undefined }, "Always"],
  [{ case: "when", value: '"yes"' }, "When the output is"],
  [{ case: "fits", value: "{}" }, "When the output fits"],
  [{ case: "otherwise", value: true }, "Otherwise"],
  [{ case: "onFailure", value: true }, "On failure"],
];
// The keys in YAML of the fields that each form has. Any other problem is shown above the form.
const SHOWN = {
  agent: ["name", "agent", "prompt", "conversation", "model", "decision_mode", "output_schema"],
  tool: ["name", "tool", "arguments"],
  question: ["name", "question", "choices"],
  done: ["name", "result"],
  edge: ["when", "fits"],
  graph: ["description", "start", "max_node_visits"],
};

interface Props {
  draft: Draft;
  problems: GraphProblem[];
  /** What the run says of the selected node. */
  children?: ReactNode;
}

export function Inspector({ draft, problems, children }: Props) {
  const { can } = useAccount();
  const { value, selected } = draft.get();
  const node = selected?.kind === "node" ? value.graph.nodes[selected.index] : undefined;
  const edge = selected?.kind === "edge" ? value.graph.edges[selected.index] : undefined;
  const kind = node?.kind.case ?? (edge ? "edge" : "graph");
  const own = problemsAt(problems, selected);
  const title = edge ? `${edge.source} → ${edge.targets.join(", ")}` : words(kind) + (node ? " node" : "");
  return (
    <section className="stack" aria-label={selected ? "Selection" : "Graph"}>
      <h2>{title}</h2>
      {children}
      <Messages problems={own.filter(({ field = "" }) => !SHOWN[kind].includes(field))} />
      <FieldProblems value={own}>
        <fieldset key={JSON.stringify(selected)} className="stack" disabled={!can("agents.write")}>
          {selected && node && <NodeForm draft={draft} node={node} index={selected.index} />}
          {selected && edge && <EdgeForm draft={draft} edge={edge} index={selected.index} />}
          {!selected && <GraphForm draft={draft} />}
          {selected && can("agents.write") && (
            <Removal draft={draft} place={selected} targets={edge?.targets} />
          )}
        </fieldset>
      </FieldProblems>
    </section>
  );
}

function GraphForm({ draft }: { draft: Draft }) {
  const { description, graph } = draft.get().value;
  const places: [Place, string][] = [
    ...graph.nodes.map(({ name }, index): [Place, string] => [{ kind: "node", index }, name]),
    ...graph.edges.flatMap(({ source, targets }, index) =>
      targets.map((target, arrow): [Place, string] => [
        { kind: "edge", index, arrow },
        `${source} → ${target}`,
      ]),
    ),
  ];
  return (
    <>
      <small>Choose a node or an arrow to see it. To connect a node, drag from its dot.</small>
      <TextField
        label="Description"
        field="description"
        rows={2}
        value={description}
        onChange={(description) =>
          draft.change((_, all) => Object.assign(all, { description }), "description")
        }
      />
      <Choice
        label="Starts at"
        field="start"
        options={graph.nodes.map(({ name }) => [name, name])}
        value={startOf(graph)}
        onChange={(start) => draft.change((each) => Object.assign(each, { start }))}
      />
      <TextField
        label="Most visits to a node"
        field="max_node_visits"
        placeholder="A loop needs this"
        inputMode="numeric"
        maxLength={4}
        form={DIGITS}
        value={`${graph.maxNodeVisits ?? ""}`}
        onChange={(text) =>
          draft.change(
            (each) => Object.assign(each, { maxNodeVisits: text ? Number(text) : undefined }),
            "visits",
          )
        }
      />
      <Choice label="Go to" options={places} onChange={(place) => draft.select(place)} />
    </>
  );
}

function NodeForm({ draft, node, index }: { draft: Draft; node: GraphNode; index: number }) {
  const { value, typedName } = draft.get();
  const { kind } = node;
  const list = useId();
  const agents = useDefinitions().data?.filter((each) => !each.isGraph && !each.draft);
  const tools = useToolNames(value.name);
  const set = (change: Partial<GraphNode>, field?: string) =>
    draft.change(({ nodes }) => Object.assign(nodes[index] as GraphNode, change), field);
  const text = (field: string, key: "prompt" | "model" | "outputSchema" | "arguments" | "result") => ({
    label: words(field),
    field,
    value: node[key],
    onChange: (typed: string) => set({ [key]: typed }, field),
  });
  const subject = (field: "agent" | "tool" | "question") => ({
    label: words(field),
    field,
    value: `${kind.value}`,
    onChange: (typed: string) => set({ kind: { case: field, value: typed } }, field),
  });
  return (
    <>
      <TextField
        label="Name"
        field="name"
        maxLength={100}
        value={typedName ?? node.name}
        onChange={(name) => draft.typeName(name)}
        onFinish={() => draft.finishName()}
      />
      {kind.case === "agent" && (
        <>
          <TextField {...subject("agent")} list={list} />
          <TextField {...text("prompt", "prompt")} rows={4} placeholder={TEMPLATE} />
          <div className="side-by-side">
            <Choice
              label="Conversation"
              field="conversation"
              options={[
                [false, "Fresh"],
                [true, "Inherit"],
              ]}
              value={node.conversation === NodeConversation.INHERIT}
              onChange={(inherits) =>
                set({ conversation: NodeConversation[inherits ? "INHERIT" : "UNSPECIFIED"] })
              }
            />
            <Choice
              label="Decisions"
              field="decision_mode"
              options={[
                [DecisionMode.UNSPECIFIED, "As the agent"],
                [DecisionMode.OFF, "Off"],
                [DecisionMode.SHADOW, "Shadow"],
                [DecisionMode.ACTIVE, "Active"],
              ]}
              value={node.decisionMode}
              onChange={(decisionMode) => set({ decisionMode })}
            />
          </div>
          <TextField {...text("model", "model")} placeholder="The agent's, or provider:name" />
          <TextField
            {...text("output_schema", "outputSchema")}
            rows={2}
            form={JSON_TEXT}
            placeholder="A JSON Schema, for edges to choose by"
          />
        </>
      )}
      {kind.case === "tool" && (
        <>
          <TextField {...subject("tool")} list={list} maxLength={64} />
          <TextField
            {...text("arguments", "arguments")}
            rows={4}
            form={JSON_TEXT}
            placeholder="A JSON object"
          />
        </>
      )}
      {kind.case === "question" && (
        <>
          <TextField {...subject("question")} rows={3} placeholder={TEMPLATE} />
          <TextField
            label="Choices"
            field="choices"
            rows={3}
            placeholder="One to a line"
            form={LINES}
            value={node.choices.join("\n")}
            onChange={(lines) => set({ choices: lines ? lines.split("\n") : [] }, "choices")}
          />
        </>
      )}
      {kind.case === "done" ? (
        <TextField {...text("result", "result")} rows={3} placeholder={TEMPLATE} />
      ) : (
        <Choice
          label="Connect to"
          options={value.graph.nodes.map(({ name }, target) => [target, name])}
          onChange={(target) =>
            draft.add((each) => connect(each, each.nodes[index]?.name ?? "", each.nodes[target]?.name ?? ""))
          }
        />
      )}
      <datalist id={list}>
        {(kind.case === "tool" ? tools : agents?.map((each) => each.name))?.map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
    </>
  );
}

function EdgeForm({ draft, edge: { condition }, index }: { draft: Draft; edge: GraphEdge; index: number }) {
  const set = (condition: GraphEdge["condition"], field?: string) =>
    draft.change(({ edges }) => Object.assign(edges[index] as GraphEdge, { condition }), field);
  return (
    <>
      <Choice
        label="Taken"
        options={CONDITIONS}
        value={CONDITIONS.find(([each]) => each.case === condition.case)?.[0]}
        onChange={(chosen) => set({ ...chosen })}
      />
      {condition.case === "when" && (
        <TextField
          label="Output"
          field="when"
          rows={2}
          placeholder={'no, ["yes", "maybe"] or {"good": true}'}
          form={{ read: whenFrom, show: whenAsTyped }}
          value={condition.value}
          onChange={(value) => set({ case: "when", value }, "when")}
        />
      )}
      {condition.case === "fits" && (
        <TextField
          label="Schema"
          field="fits"
          rows={4}
          placeholder="A JSON Schema"
          form={JSON_TEXT}
          value={condition.value}
          onChange={(value) => set({ case: "fits", value }, "fits")}
        />
      )}
    </>
  );
}

function Removal({ draft, place, targets = [] }: { draft: Draft; place: Place; targets?: string[] }) {
  const button = (label: string, removed: Place) => (
    <Button look="danger" Icon={Trash2} onClick={() => draft.remove(removed)}>
      {label}
    </Button>
  );
  if (place.kind === "node" || targets.length < 2) return <div>{button("Delete", place)}</div>;
  return (
    <div className="row wrap">
      {place.arrow !== undefined && button("Delete this arrow", place)}
      {button(`Delete all ${targets.length}`, { ...place, arrow: undefined })}
    </div>
  );
}
