/** An agent's revisions, beside how one differs from another and what has been done with it. */

import { RevisionState, type RolloutChange } from "@retinue/client/api/sessions/v1/rollouts_pb.js";
import { GitCommitVertical } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { useAccount } from "~/api/account";
import { setParameters, useParameters } from "~/ui/address";
import { Time } from "~/ui/content";
import { Button } from "~/ui/controls";
import { plural } from "~/ui/format";
import { Scroller, Section, Split } from "~/ui/Page";
import { Empty } from "~/ui/states";
import { agentPath, revisionPath } from "./addresses";
import { type Change, ChangeDialog } from "./ChangeDialog";
import {
  numbersOf,
  RevisionSelect,
  revisionText,
  type Standing,
  StateBadge,
  stateOf,
  useMayChange,
  useRevisionIn,
} from "./common";
import { BacktestButton } from "./evaluations/BacktestButton";
import { RevisionDiff } from "./RevisionDiff";

export function Revisions({ agent }: { agent: Standing }) {
  const chosen = useRevisionIn("revision");
  const shown = chosen || agent.newest;
  if (!agent.revisions.length) {
    return (
      <Empty Icon={GitCommitVertical} title="No revisions yet">
        This agent is built in. Each change that you save to it becomes a revision.
      </Empty>
    );
  }
  const list = (
    <Scroller label="List of revisions">
      <ul className="list">
        {agent.revisions.map(({ revision, createTime, pinnedSessions }) => (
          <li key={revision}>
            <Link
              href={revisionPath(agent.name, revision, "revisions")}
              aria-current={revision === shown ? "true" : undefined}
            >
              <div className="row">
                <b className="grow">Revision {revision}</b>
                <StateBadge agent={agent} revision={revision} />
              </div>
              <small>
                <Time at={createTime} />
                {pinnedSessions > 0 && ` · ${plural(pinnedSessions, "pinned session")}`}
              </small>
            </Link>
          </li>
        ))}
      </ul>
    </Scroller>
  );
  return (
    <Split
      list={list}
      detail={<Revision key={shown} agent={agent} revision={shown} />}
      shows={chosen ? "detail" : "list"}
      back={{ title: "All revisions", href: agentPath(agent.name, "revisions") }}
    />
  );
}

function Revision({ agent, revision }: { agent: Standing; revision: number }) {
  const { name, live, changes } = agent;
  const numbers = numbersOf(agent);
  const against = useParameters()("against");
  if (!numbers.includes(revision)) {
    return <Empty Icon={GitCommitVertical} title={`${name} has no revision ${revision}`} />;
  }
  const earlier = numbers.find((each) => each < revision);
  const isAhead =
    live !== undefined && stateOf(agent, revision) !== RevisionState.RETIRED && revision !== live;
  const before = numbers.find((each) => String(each) === against) ?? (isAhead ? live : (earlier ?? live));
  return (
    <Scroller label={`Revision ${revision}`}>
      <div className="padded stack loose">
        <div className="row wrap">
          <h2>Revision {revision}</h2>
          <StateBadge agent={agent} revision={revision} />
          <Link href={revisionPath(name, revision)} className="button quiet">
            View whole
          </Link>
          <span className="grow" />
          <Actions agent={agent} revision={revision} />
        </div>
        {numbers.length > 1 && (
          <div className="stack tight">
            <div className="row">
              <h3>Changes from</h3>
              <RevisionSelect
                aria-label="Changes from"
                agent={agent}
                value={before ?? revision}
                onChange={(other) => setParameters({ revision: String(revision), against: String(other) })}
              />
            </div>
            <RevisionDiff name={name} before={before ?? revision} after={revision} />
          </div>
        )}
        {changes.length > 0 && (
          <Section title="History of the agent">
            <ul className="rollout-history">
              {changes.map((change, index) => (
                <li key={index}>
                  <span>{describe(change)}</span>
                  <small>
                    {change.actor && `${change.actor} · `}
                    <Time at={change.time} />
                  </small>
                </li>
              ))}
            </ul>
          </Section>
        )}
      </div>
    </Scroller>
  );
}

function Actions({ agent, revision }: { agent: Standing; revision: number }) {
  const { can } = useAccount();
  const mayChange = useMayChange(agent);
  const [kind, setKind] = useState<Change["kind"]>();
  const state = stateOf(agent, revision);
  const isDraft = state === RevisionState.DRAFT;
  const button = (opens: Change["kind"], label: string) => (
    <Button onClick={() => setKind(opens)}>{label}</Button>
  );
  return (
    <div className="row wrap">
      <BacktestButton agent={agent} revision={revision} label="Backtest" />
      {can("agents.write") && can("sessions.write") && button("move", "Move pinned")}
      {mayChange && isDraft && agent.live !== undefined && button("rollout", "Roll this out")}
      {mayChange && isDraft && button("promote", "Promote this")}
      {mayChange && state === RevisionState.RETIRED && button("rollback", "Roll back to this")}
      {kind && (
        <ChangeDialog agent={agent} kind={kind} revision={revision} onClose={() => setKind(undefined)} />
      )}
    </div>
  );
}

function describe({ action, rollout }: RolloutChange): string {
  if (action === "rollout")
    return `Gave revision ${rollout?.candidateRevision} ${rollout?.percent}% of users`;
  const done = { apply: "Applied", promote: "Promoted", rollback: "Rolled back to" }[action] ?? action;
  return `${done} ${revisionText(rollout?.liveRevision ?? 0)}`;
}
