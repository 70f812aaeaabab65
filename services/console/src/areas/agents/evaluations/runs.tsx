/** What backtests and runs of tests share. The API calls both evaluations. */

import type { Client } from "@retinue/client";
import {
  type CaseResult,
  type Evaluation,
  EvaluationState,
} from "@retinue/client/api/sessions/v1/evaluations_pb.js";
import { useQuery } from "@tanstack/react-query";
import { useAccount } from "~/api/account";
import { polling, useRead } from "~/api/queries";
import { Badge, type Tone } from "~/ui/controls";
import { count, words } from "~/ui/format";
import { agentPath } from "../addresses";

/** In the order in which they are shown. */
export const VERDICTS: Record<string, Tone> = {
  failed: "danger",
  diverged: "danger",
  changed: "warning",
  passed: "success",
  unchanged: "success",
  skipped: "neutral",
};
const STATES: Partial<Record<EvaluationState, Tone>> = {
  [EvaluationState.RUNNING]: "accent",
  [EvaluationState.LIMIT_REACHED]: "warning",
};

export const isRunning = (run: Evaluation) => run.state === EvaluationState.RUNNING;

export const casesDone = (run: Evaluation) =>
  Object.values(run.verdicts).reduce((sum, each) => sum + each, 0);

export function runPath(run: Evaluation, parameters: Record<string, string> = {}): string {
  return agentPath(run.request?.agent.split("@")[0] ?? "", `runs/${run.id}`, parameters);
}

/** The revision that ran, and the model if that was another than its own. */
export function subjectOf({ request }: Evaluation): string {
  return [request?.agent, request?.model].filter(Boolean).join(" with ");
}

export function useRun(id: string) {
  return useRead(
    ["evaluation", id],
    async (client) => (await client.evaluations.getEvaluation({ id })).evaluation as Evaluation,
    { everySeconds: (run) => (run && isRunning(run) ? 1 : undefined), enabled: Boolean(id) },
  );
}

/** All the results so far, since a report ranks them. The more there are, the less often they are read again. */
export function useResults(run: Evaluation | undefined) {
  const { client } = useAccount();
  const isGrowing = Boolean(run && isRunning(run));
  return useQuery({
    queryKey: ["results", run?.id, isGrowing],
    queryFn: () => readResults(client, run?.id ?? ""),
    enabled: Boolean(run),
    placeholderData: (earlier, query) => (query?.queryKey[1] === run?.id ? earlier : undefined),
    refetchInterval: polling<CaseResult[]>((found = []) => (isGrowing ? 1 + found.length / 50 : undefined)),
    refetchOnWindowFocus: false,
  });
}

async function readResults(client: Client, id: string): Promise<CaseResult[]> {
  const results: CaseResult[] = [];
  let pageToken = "";
  do {
    const page = await client.evaluations.listCaseResults({ id, pageToken, pageSize: 500 });
    results.push(...page.results);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return results;
}

export function RunState({ run: { state } }: { run: Evaluation }) {
  return <Badge tone={STATES[state]}>{words(EvaluationState[state])}</Badge>;
}

export function Verdict({ verdict }: { verdict: string }) {
  return <Badge tone={VERDICTS[verdict]}>{words(verdict)}</Badge>;
}

export function Verdicts({ run: { verdicts } }: { run: Evaluation }) {
  return Object.entries(VERDICTS).map(
    ([verdict, tone]) =>
      verdicts[verdict] !== undefined && (
        <Badge key={verdict} tone={tone}>
          {count(verdicts[verdict])} {verdict}
        </Badge>
      ),
  );
}
