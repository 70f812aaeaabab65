import { type Timestamp, timestampDate } from "@bufbuild/protobuf/wkt";
import { type Schedule, ScheduleState } from "@retinue/client/api/sessions/v1/schedules_pb.js";
import { Pause, Play, Trash2, Zap } from "lucide-react";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import { useAccount } from "~/api/account";
import { useAction, useRead } from "~/api/queries";
import { randomId } from "~/api/store";
import { sessionPath } from "~/conversation/sessions";
import { queryOf } from "~/ui/address";
import { Code, Facts, Time } from "~/ui/content";
import { Button } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { count } from "~/ui/format";
import { Page, Scroller, Section } from "~/ui/Page";
import { Loaded, Notice, Problem } from "~/ui/states";
import { tabPath } from "../tabs";
import { reasonOf, StateBadge, timingOf } from "./state";

const ALL_SCHEDULES = { title: "Schedules", href: tabPath("schedules") };

export function SchedulePage({ id }: { id: string }) {
  const { can } = useAccount();
  const query = useRead(
    ["schedule", id],
    async (client) => (await client.schedules.getSchedule({ id })).schedule as Schedule,
    { everySeconds: 5 },
  );
  return (
    <Page
      title="Schedule"
      trail={[ALL_SCHEDULES]}
      badges={query.data && <StateBadge schedule={query.data} />}
    >
      <Scroller label="The schedule">
        <Loaded query={query}>
          {(schedule) => (
            <div className="padded stack loose operating-detail">
              {schedule.reason && <Notice tone="warning">{reasonOf(schedule)}</Notice>}
              <Section title="Message">
                {schedule.text ? (
                  <Code text={schedule.text} />
                ) : (
                  <p className="muted">A finished schedule does not keep its text.</p>
                )}
              </Section>
              <Details schedule={schedule} />
              {can("sessions.write") && <Actions schedule={schedule} />}
            </div>
          )}
        </Loaded>
      </Scroller>
    </Page>
  );
}

function Details({ schedule }: { schedule: Schedule }) {
  const { session, newSession, nextTime, lastTime, lastSession, lastMessageId, timeZone, skipped } = schedule;
  return (
    <Facts
      of={{
        When: timingOf(schedule),
        "Next firing":
          nextTime &&
          (schedule.state === ScheduleState.PAUSED ? "None while paused" : timeIn(timeZone, nextTime)),
        "Last firing": lastTime ? timeIn(timeZone, lastTime) : "Never",
        "Last message": lastSession && (
          <Link href={sessionPath(lastSession) + queryOf({ at: lastMessageId })}>Open the conversation</Link>
        ),
        Firings: `${count(schedule.firings)} sent, ${count(skipped)} skipped`,
        "Goes to": session ? (
          <Link href={sessionPath(session)}>{session}</Link>
        ) : (
          `A new session${newSession ? ` of ${newSession.agent || "assistant"}` : ""}`
        ),
        User: schedule.user,
        Approvals: schedule.preApproved && "Given in advance",
        Made: (
          <>
            <Time at={schedule.createTime} />, {schedule.followUp ? "by an agent, for" : "by"}{" "}
            {schedule.creator}
          </>
        ),
        Id: <code>{schedule.id}</code>,
      }}
    />
  );
}

function timeIn(timeZone: string, time: Timestamp): string {
  const style = { dateStyle: "medium", timeStyle: "long" } as const;
  try {
    return timestampDate(time).toLocaleString(undefined, { ...style, timeZone });
  } catch {
    // The server may know a zone that this browser does not.
    return timestampDate(time).toLocaleString(undefined, style);
  }
}

function Actions({ schedule }: { schedule: Schedule }) {
  const { id, state, preApproved } = schedule;
  const { can } = useAccount();
  const mayStart = !preApproved || can("approvals");
  const [asked, setAsked] = useState<"fire" | "delete">();
  const isPaused = state === ScheduleState.PAUSED;
  const isFinished = state === ScheduleState.FINISHED;
  const toggle = useAction(async ({ schedules }) => {
    await (isPaused ? schedules.resumeSchedule({ id }) : schedules.pauseSchedule({ id }));
  });
  const Confirmation = asked && { fire: FireDialog, delete: DeleteDialog }[asked];
  return (
    <div className="stack">
      <div className="row wrap">
        {!isFinished && mayStart && (
          <Button Icon={Zap} onClick={() => setAsked("fire")}>
            Fire now
          </Button>
        )}
        {!isFinished && (mayStart || !isPaused) && (
          <Button Icon={isPaused ? Play : Pause} busy={toggle.isPending} onClick={() => toggle.mutate()}>
            {isPaused ? "Resume" : "Pause"}
          </Button>
        )}
        <Button look="danger" Icon={Trash2} onClick={() => setAsked("delete")}>
          Delete
        </Button>
      </div>
      <Problem error={toggle.error} />
      {Confirmation && <Confirmation schedule={schedule} onClose={() => setAsked(undefined)} />}
    </div>
  );
}

interface DialogProps {
  schedule: Schedule;
  onClose: () => void;
}

function FireDialog({ schedule: { id, cron }, onClose }: DialogProps) {
  const [requestId] = useState(randomId);
  const fire = useAction((client) => client.schedules.triggerSchedule({ id, requestId }), onClose);
  return (
    <Dialog
      title="Send the message now?"
      description={`It starts a turn. ${cron ? "The regular firings do not change." : "The schedule then finishes."}`}
      confirm="Send it"
      action={fire}
      onClose={onClose}
    />
  );
}

function DeleteDialog({ schedule: { id }, onClose }: DialogProps) {
  const [, navigate] = useLocation();
  const remove = useAction(
    (client) => client.schedules.deleteSchedule({ id }),
    () => navigate(ALL_SCHEDULES.href, { replace: true }),
  );
  return (
    <Dialog
      title="Delete this schedule?"
      description="Its text is deleted too. The turns that it has started go on."
      confirm="Delete the schedule"
      isDangerous
      action={remove}
      onClose={onClose}
    />
  );
}
