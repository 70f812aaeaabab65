/** A schedule's state and timing, in words. */

import { type Schedule, ScheduleState } from "@retinue/client/api/sessions/v1/schedules_pb.js";
import { Badge, type Tone } from "~/ui/controls";
import { words } from "~/ui/format";

const TONES: Partial<Record<ScheduleState, Tone>> = {
  [ScheduleState.ACTIVE]: "success",
  [ScheduleState.PAUSED]: "warning",
};

const REASONS: Record<string, string> = {
  overlap: "Its latest firing was skipped, because the message before had not been answered.",
  restored: "Its latest firing was skipped, because it may have run before the database was restored.",
  token_revoked: "The token behind it was revoked. If you resume it, it depends on yours.",
  session_closed: "It has finished, because its session was closed.",
};

export function StateBadge({ schedule: { state } }: { schedule: Schedule }) {
  return <Badge tone={TONES[state]}>{words(ScheduleState[state])}</Badge>;
}

export const timingOf = ({ cron, timeZone }: Schedule) => (cron ? `${cron} (${timeZone})` : "Once");

export const reasonOf = ({ reason }: Schedule) =>
  REASONS[reason] ?? `Its latest firing was refused: ${words(reason).toLowerCase()}.`;
