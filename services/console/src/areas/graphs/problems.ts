/** What is wrong with the draft, and where. */

import { toJsonString } from "@bufbuild/protobuf";
import { AgentSchema, type Graph } from "@retinue/client/api/sessions/v1/agents_pb.js";
import type { DefinitionProblem } from "@retinue/client/api/sessions/v1/definitions_pb.js";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { diffChars } from "diff";
import { useEffect, useMemo, useState } from "react";
import { useAccount } from "~/api/account";
import { polling, useRead } from "~/api/queries";
import { type Draft, shapeOf } from "./draft";
import type { Place } from "./edits";

const TYPING_MILLISECONDS = 250;

export interface GraphProblem {
  place?: Place;
  /** The field's key in YAML. */
  field?: string;
  message: string;
  /** A warning does not prevent a save. */
  tone: "danger" | "warning";
}

export function problemsAt(problems: GraphProblem[], place: Place | undefined): GraphProblem[] {
  return problems.filter((each) => each.place?.kind === place?.kind && each.place?.index === place?.index);
}

export function useToolNames(graph: string): string[] | undefined {
  const { can } = useAccount();
  return useRead(
    ["tool names", graph],
    async (client) => (await client.execution.listToolNames({ agent: graph })).names,
    { enabled: can("agents.write") },
  ).data;
}

export function useProblems(draft: Draft): { problems: GraphProblem[]; error: Error | null } {
  const { client, can } = useAccount();
  const { value, selected } = draft.get();
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), TYPING_MILLISECONDS);
    return () => clearTimeout(timer);
  }, [value]);
  const text = useMemo(() => toJsonString(AgentSchema, settled), [settled]);
  const { data, error } = useQuery({
    queryKey: ["graph check", text],
    queryFn: async () => {
      const { problems } = await client.agents.checkAgent({ agent: settled });
      return { problems: problems.map(placed), shape: shapeOf(settled.graph) };
    },
    enabled: can("agents.write"),
    placeholderData: keepPreviousData,
    refetchInterval: (query) => polling()(query),
    gcTime: 0,
  });
  const tools = useToolNames(value.name);
  const { nameProblem } = draft;
  const problems = useMemo((): GraphProblem[] => {
    const ofName: GraphProblem = { place: selected, field: "name", message: nameProblem, tone: "danger" };
    // After something is added or removed, an earlier check's places mean other nodes.
    const checked = data?.shape === shapeOf(value.graph) ? data.problems : [];
    return [...(nameProblem ? [ofName] : []), ...checked, ...(tools ? unknownTools(value.graph, tools) : [])];
  }, [data, value, tools, nameProblem, selected]);
  return { problems, error };
}

function placed({ node, edge, path, message }: DefinitionProblem): GraphProblem {
  const index = node ?? edge;
  const place =
    index === undefined ? undefined : ({ kind: node === undefined ? "edge" : "node", index } as Place);
  const field = /^\w+/.exec(path.replace(/^graph\.(\w+\[\d+\]\.?)?/, ""))?.[0];
  return { place, field, message, tone: "danger" };
}

/** Only a warning, since the caller of a run may bring a tool of any name. */
function unknownTools({ nodes }: Graph, tools: string[]): GraphProblem[] {
  return nodes.flatMap(({ kind }, index): GraphProblem[] => {
    if (kind.case !== "tool" || !kind.value || tools.includes(kind.value)) return [];
    const near = nearest(kind.value, tools);
    const ending = near ? `; did you mean '${near}'?` : ".";
    const message = `unknown tool '${kind.value}'${ending} The node fails unless the run's caller brings this tool`;
    return [{ place: { kind: "node", index }, field: "tool", message, tone: "warning" }];
  });
}

function nearest(name: string, known: string[]): string | undefined {
  const likeness = (other: string) => {
    const shared = diffChars(name, other, { ignoreCase: true }).filter(
      (part) => !part.added && !part.removed,
    );
    return (2 * shared.reduce((sum, part) => sum + part.count, 0)) / (name.length + other.length);
  };
  const ranked = known.map((each) => ({ each, score: likeness(each) })).sort((a, b) => b.score - a.score);
  return ranked.find(({ score }) => score >= 0.6)?.each;
}
