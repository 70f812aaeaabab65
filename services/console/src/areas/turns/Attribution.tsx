/** Which revision had a turn, and what people thought of it. */

import type { Record } from "@retinue/client/api/sessions/v1/journal_pb.js";
import { Bot } from "lucide-react";
import { Fragment } from "react";
import { Link } from "wouter";
import { useAccount } from "~/api/account";
import { reference, revisionPath } from "~/areas/agents/addresses";
import { contentOf } from "~/conversation/records";
import { useFeedback } from "~/conversation/sessions";
import { Badge } from "~/ui/controls";
import { scoreText } from "~/ui/format";

/** The agent that began the turn, and the one that ended it if there was a handoff. */
export function AnsweredBy({ records }: { records: Record[] }) {
  const { user } = useAccount();
  const [first, last] = [contentOf(records[0], "turnStarted"), contentOf(records.at(-1), "turnEnded")];
  const agents = [first, last?.agent === first?.agent ? undefined : last].flatMap((each) =>
    each?.agent ? each : [],
  );
  return agents.map(({ agent, revision }, index) => (
    <Fragment key={agent}>
      {index > 0 && <small>handed to</small>}
      {user ? (
        <Badge>{reference(agent, revision)}</Badge>
      ) : (
        <Link
          href={revisionPath(agent, revision)}
          className="button"
          title="The agent, at this turn's revision"
        >
          <Bot /> {reference(agent, revision)}
        </Link>
      )}
    </Fragment>
  ));
}

export function TurnFeedback({ session, turn }: { session: string; turn: number }) {
  const given = useFeedback(session).data?.filter((each) => each.turn === turn);
  if (!given?.length) return null;
  return (
    <section aria-label="Feedback" className="turn-feedback">
      {given.map(({ author, user, score, comment }) => (
        <p key={author} className="row">
          {score !== undefined && <Badge tone={score < 0.5 ? "danger" : "success"}>{scoreText(score)}</Badge>}
          <small>{author || user}</small>
          <span className="truncate" title={comment}>
            {comment}
          </span>
        </p>
      ))}
    </section>
  );
}
