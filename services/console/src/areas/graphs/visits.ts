/** A run's progress, read from its session's journal and from those of its running nodes. */

import type { Client, Session } from "@retinue/client";
import {
  type Child,
  type ModelFailed,
  type Record,
  type TurnEnded,
  TurnStatus,
} from "@retinue/client/api/sessions/v1/journal_pb.js";
import { type Call, callsByReply } from "~/conversation/calls";
import { readRange } from "~/conversation/journal";
import { contentOf } from "~/conversation/records";

const RECENT_RECORDS = 20n;

export type NodeState = "running" | "retrying" | "waiting" | "finished" | "failed" | "cancelled" | "done";

export interface Visit {
  node: string;
  state: NodeState;
  /** Absent if the visit could not start. */
  child?: Child;
  /** It holds the output, or the error. */
  result?: Record;
  /** While it is retrying: the attempts that have failed. */
  failures?: ModelFailed[];
}

export interface Run {
  session: Session;
  /** Those of its latest turn. */
  records: Record[];
  visits: Visit[];
  ended?: TurnEnded;
}

export function runOf(session: Session, all: Record[]): Run {
  const start = all.findLastIndex((record) => record.kind.case === "turnStarted");
  const records = all.slice(Math.max(0, start));
  const ended = records.map((record) => contentOf(record, "turnEnded")).find(Boolean);
  const visits = [...callsByReply(records).values()].flat().map((call) => visitOf(call, ended));
  const done = records.map((record) => contentOf(record, "assistantMessage")?.doneNode).find(Boolean);
  return { session, records, ended, visits: done ? [...visits, { node: done, state: "done" }] : visits };
}

function visitOf(call: Call, runEnded: TurnEnded | undefined): Visit {
  const child = call.events[0]?.child;
  // The arguments of a long call are cut off, so they cannot be parsed as a whole.
  const named = /^\{"node": ("(?:[^"\\]|\\.)*")/.exec(call.call.arguments?.value ?? "")?.[1];
  const node = child?.node ?? JSON.parse(named ?? '""');
  return { node, child, result: call.result, state: stateOf(call, child, runEnded) };
}

function stateOf(
  { events, result }: Call,
  child: Child | undefined,
  runEnded: TurnEnded | undefined,
): NodeState {
  // The node's own subagents report their ends here too.
  const own = events.filter((record) => record.child?.session === child?.session);
  const ended = own.map((record) => contentOf(record, "childEnded")).find(Boolean);
  const outcome = contentOf(result, "toolResult");
  if (ended?.status === TurnStatus.COMPLETED) return "finished";
  if (ended) return ended.status === TurnStatus.CANCELLED ? "cancelled" : "failed";
  if (runEnded?.status === TurnStatus.CANCELLED || (runEnded && !outcome)) return "cancelled";
  if (outcome) return outcome.isError ? "failed" : "finished";
  const open = new Set<string>();
  for (const { kind } of events) {
    if (kind.case === "approvalAsked" || kind.case === "questionAsked") open.add(kind.value.id);
    if (kind.case === "approvalAnswered" || kind.case === "waitOver") open.delete(kind.value.id);
  }
  return open.size ? "waiting" : "running";
}

/** The attempts that have failed since the node's model last replied. A parent's journal does not get them. */
export async function readFailures(client: Client, session: string): Promise<ModelFailed[]> {
  const { headSeq = 0n } = (await client.sessions.getSession({ session })).session ?? {};
  const records = await readRange(client, session, headSeq - RECENT_RECORDS, headSeq);
  const since = records.findLastIndex(
    ({ kind }) => kind.case === "assistantMessage" || kind.case === "turnStarted",
  );
  return records.slice(since + 1).flatMap((record) => contentOf(record, "modelFailed") ?? []);
}
