/** Why a running turn is not moving, in words. */

import type { RunningTurn } from "@retinue/client/api/sessions/v1/operations_pb.js";
import type { Tone } from "~/ui/controls";
import { words } from "~/ui/format";

const AWAITED: Record<string, string> = {
  approval_asked: "an approval",
  question_asked: "an answer",
  client_tool_called: "the caller",
  child: "a subagent",
};

const BLOCKS: Record<string, [label: string, advice: string]> = {
  worker: ["No worker", "No worker has taken its next task. Check that workers run, and are not overloaded."],
  temporal: ["Temporal is unreachable", "It goes on by itself when Temporal is back."],
  database: [
    "Database is unreachable",
    "A role cannot use PostgreSQL. The turn goes on by itself when it can.",
  ],
  storage: ["Storage is unreachable", "A role cannot use S3. The turn goes on by itself when it can."],
  disk: ["Disk is full", "A role's disk is full. The turn goes on by itself when there is room."],
  failing_workflow: [
    "Workflow fails",
    "Its workflow cannot replay, or its code fails. Its history has the error.",
  ],
};

interface Cause {
  label: string;
  tone: Tone;
  advice?: string;
}

export function causeOf({ waitsFor, blockedBy }: RunningTurn, isStuck: boolean): Cause {
  if (waitsFor) return { label: `Waits for ${AWAITED[waitsFor] ?? words(waitsFor)}`, tone: "neutral" };
  if (!blockedBy && !isStuck) return { label: "Running", tone: "accent" };
  if (!blockedBy) {
    const advice = "It may be in a long model call or command. Its Temporal history shows which.";
    return { label: "No known cause", tone: "warning", advice };
  }
  const [label, advice] = BLOCKS[blockedBy] ?? [
    `${words(blockedBy)} is unreachable`,
    `It needs the ${blockedBy} service, and goes on by itself when that is back.`,
  ];
  return { label, tone: "danger", advice };
}
