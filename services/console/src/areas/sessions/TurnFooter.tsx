import type { Session } from "@retinue/client";
import { type Record, TurnStatus } from "@retinue/client/api/sessions/v1/journal_pb.js";
import { SessionStatus } from "@retinue/client/api/sessions/v1/sessions_pb.js";
import { ChartGantt, Ellipsis, GitFork, Play, Undo2 } from "lucide-react";
import { Link } from "wouter";
import { useAction } from "~/api/queries";
import { contentOf, usageText } from "~/conversation/records";
import { turnPath } from "~/conversation/sessions";
import { Badge, Button } from "~/ui/controls";
import { Menu } from "~/ui/Menu";
import { Problem } from "~/ui/states";
import { Feedback } from "./Feedback";

/** `turn` is the last turn to copy or to keep. */
export interface Change {
  kind: "fork" | "rewind";
  turn?: number;
}

interface Props {
  session: Session;
  ended: Record;
  isRewound: boolean;
  /** Absent if the session cannot be changed. */
  onChange?: (change: Change) => void;
}

export function TurnFooter({ session, ended, isRewound, onChange }: Props) {
  const { turn } = ended;
  const { usage, status, commit } = contentOf(ended, "turnEnded") ?? {};
  const mayRewind = session.status === SessionStatus.IDLE && !isRewound;
  const mayResume = onChange && mayRewind && status === TurnStatus.FAILED && turn === session.lastTurn;
  return (
    <div className={mayResume ? "turn-footer row wrap" : "turn-footer row"}>
      <Link href={turnPath(session.id, turn)} className="button quiet small">
        <ChartGantt /> Inspect turn {turn}
      </Link>
      <small className="truncate">
        {[usageText(usage), commit && `commit ${commit.slice(0, 7)}`].filter(Boolean).join(" · ")}
      </small>
      {isRewound && <Badge>Rewound</Badge>}
      {onChange && <Feedback session={session.id} turn={turn} />}
      {onChange && (
        <Menu
          items={[
            {
              label: "Fork after this turn",
              Icon: GitFork,
              onSelect: () => onChange({ kind: "fork", turn }),
            },
            mayRewind && {
              label: "Rewind to before this turn",
              Icon: Undo2,
              onSelect: () => onChange({ kind: "rewind", turn: turn - 1 }),
            },
          ]}
        >
          <Button look="quiet" small Icon={Ellipsis} aria-label={`Actions for turn ${turn}`} />
        </Menu>
      )}
      {mayResume && <Resume session={session.id} turn={turn} />}
    </div>
  );
}

function Resume({ session, turn }: { session: string; turn: number }) {
  const resume = useAction((client) => client.resume(session, { turn, interactive: true }));
  return (
    <>
      <Button small Icon={Play} busy={resume.isPending} onClick={() => resume.mutate()}>
        Resume
      </Button>
      <Problem error={resume.error} />
    </>
  );
}
