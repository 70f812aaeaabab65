/** What the views of an agent share. */

import type { Client } from "@retinue/client";
import { type ListRevisionsResponse, RevisionState } from "@retinue/client/api/sessions/v1/rollouts_pb.js";
import type { ComponentProps } from "react";
import { useAccount } from "~/api/account";
import { useRead } from "~/api/queries";
import { Store } from "~/api/store";
import { useParameters } from "~/ui/address";
import { Badge, type Tone } from "~/ui/controls";
import { words } from "~/ui/format";
import { reference } from "./addresses";

const TONES: Partial<Record<RevisionState, Tone>> = {
  [RevisionState.LIVE]: "success",
  [RevisionState.CANDIDATE]: "accent",
  [RevisionState.DRAFT]: "warning",
};

/** An agent's revisions, and who gets which. */
export interface Standing extends Pick<ListRevisionsResponse, "revisions" | "changes" | "previousRevision"> {
  name: string;
  /** 0 is the built-in agent. It is undefined if there are only drafts. */
  live?: number;
  /** 0 if nothing is being rolled out. */
  candidate: number;
  percent: number;
  newest: number;
  isGraph: boolean;
  installationWide: boolean;
}

/** What the last change did, for the agent's page to say. */
export const lastOutcome = new Store<{ name: string; text: string; warnings: string[] } | undefined>(
  undefined,
);

export async function readStanding(client: Client, name: string): Promise<Standing> {
  const { rollout, revisions, changes, previousRevision } = await client.agents.listRevisions({ name });
  const [live, newest] = [rollout?.liveRevision, revisions[0]?.revision ?? 0];
  const { agent } = await client.agents.getAgent({ name: reference(name, live ?? newest) });
  return {
    name,
    live,
    newest,
    revisions,
    changes,
    previousRevision,
    candidate: rollout?.candidateRevision ?? 0,
    percent: rollout?.percent ?? 0,
    isGraph: Boolean(agent?.graph),
    installationWide: Boolean(agent?.installationWide),
  };
}

export function useStanding(name: string) {
  return useRead(["agents", "standing", name], (client) => readStanding(client, name), { everySeconds: 5 });
}

export function useDefinitions() {
  return useRead(
    ["agents", "with drafts"],
    async (client) => (await client.agents.listAgents({ withSummaries: true, withDrafts: true })).definitions,
  );
}

export function useDefinition(name: string, revision: number) {
  return useRead(["agents", "yaml", name, revision], (client) =>
    client.agents.getAgent({ name: reference(name, revision), withYaml: true }),
  );
}

export function useMayChange({ installationWide }: Pick<Standing, "installationWide">): boolean {
  const { can } = useAccount();
  return can("agents.write") && (!installationWide || can("operator"));
}

/** The revision that a parameter of the address names, or 0. */
export function useRevisionIn(parameter: string): number {
  return Number(/^\d{1,9}$/.exec(useParameters()(parameter))?.[0] ?? 0);
}

export function revisionText(revision: number): string {
  return revision ? `revision ${revision}` : "the built-in agent";
}

export function revisionTitle(revision: number): string {
  return revision ? `Revision ${revision}` : "Built-in";
}

export function stateOf({ revisions, live }: Standing, revision: number): RevisionState {
  if (revision === live) return RevisionState.LIVE;
  return revisions.find((each) => each.revision === revision)?.state ?? RevisionState.RETIRED;
}

export function StateBadge({ agent, revision }: { agent: Standing; revision: number }) {
  const state = stateOf(agent, revision);
  return <Badge tone={TONES[state]}>{words(RevisionState[state])}</Badge>;
}

/** The revisions that can be read, newest first. The built-in agent can be only while it is live. */
export function numbersOf({ revisions, live }: Standing): number[] {
  return [...revisions.map((each) => each.revision), ...(live === 0 ? [0] : [])];
}

interface SelectProps extends Omit<ComponentProps<"select">, "onChange"> {
  agent: Standing;
  value: number;
  onChange: (revision: number) => void;
}

export function RevisionSelect({ agent, onChange, ...rest }: SelectProps) {
  return (
    <select onChange={(event) => onChange(Number(event.target.value))} {...rest}>
      {numbersOf(agent).map((each) => (
        <option key={each} value={each}>
          {revisionTitle(each)} ({RevisionState[stateOf(agent, each)].toLowerCase()})
        </option>
      ))}
    </select>
  );
}
