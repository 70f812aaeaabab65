/** Asks before a change to who gets which revision. Each names its revision, so it does what it says. */

import { Aborted } from "@retinue/client";
import type { DefinitionChange } from "@retinue/client/api/sessions/v1/definitions_pb.js";
import { useState } from "react";
import { useAction } from "~/api/queries";
import { Disclosure } from "~/ui/content";
import { Field } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { plural } from "~/ui/format";
import { reference } from "./addresses";
import { lastOutcome, readStanding, revisionText, revisionTitle, type Standing } from "./common";
import { RevisionDiff } from "./RevisionDiff";

const FIRST_PERCENT = 10;

export interface Change {
  kind: "rollout" | "promote" | "rollback" | "move";
  revision: number;
}

interface Props extends Change {
  agent: Standing;
  onClose: () => void;
}

export function ChangeDialog(props: Props) {
  const View = { rollout: RollOut, promote: MakeLive, rollback: MakeLive, move: Move }[props.kind];
  return <View {...props} />;
}

export function inheritedText(changes: DefinitionChange[]): string {
  const heirs = changes.filter((each) => each.outcome === "inherited").map((each) => each.definition?.name);
  return heirs.length ? ` The change also reaches ${heirs.join(", ")}.` : "";
}

function RollOut({ agent, revision, onClose }: Props) {
  const { name, candidate, installationWide } = agent;
  const [percent, setPercent] = useState(String(candidate === revision ? agent.percent : FIRST_PERCENT));
  const action = useAction(
    (client) =>
      client.agents.setRollout({
        agent: reference(name, revision),
        percent: Number(percent),
        installationWide,
      }),
    () => {
      lastOutcome.set({ name, text: `Revision ${revision} has ${Number(percent)}% of users`, warnings: [] });
      onClose();
    },
  );
  const replaces = candidate && candidate !== revision ? ` The rollout of revision ${candidate} ends.` : "";
  return (
    <Dialog
      title={`Roll out revision ${revision}`}
      description={`A share of users gets it from their next turn on. Raising the share only adds users.${replaces}`}
      confirm="Set the share"
      action={action}
      onClose={onClose}
    >
      <div className="share-choice">
        <Field label="Percent of users">
          <input
            type="number"
            required
            min={0}
            max={100}
            step="any"
            value={percent}
            onChange={(event) => setPercent(event.target.value)}
          />
        </Field>
        <input
          type="range"
          aria-label="Share"
          value={percent || 0}
          onChange={(event) => setPercent(event.target.value)}
        />
      </div>
      <WhatChanges agent={agent} revision={revision} />
    </Dialog>
  );
}

function MakeLive({ agent: current, kind, revision, onClose }: Props) {
  const [agent] = useState(current);
  const { name, live, candidate, installationWide } = agent;
  const isPromotion = kind === "promote";
  const action = useAction(
    async (client) => {
      // The built-in agent has no number to name. A rollback without one goes back a step from wherever it is.
      const now = await readStanding(client, name);
      if (now.live !== live || now.candidate !== candidate) {
        throw new Aborted(`someone has changed which revisions of ${name} answer; cancel, and look again`);
      }
      const request = { agent: reference(name, revision), installationWide };
      return isPromotion ? client.agents.promoteRevision(request) : client.agents.rollBackAgent(request);
    },
    ({ changes, warnings }) => {
      lastOutcome.set({
        name,
        text: `${revisionText(revision)} is live.${inheritedText(changes)}`,
        warnings,
      });
      onClose();
    },
  );
  const ends = candidate && candidate !== revision ? ` The rollout of revision ${candidate} ends.` : "";
  return (
    <Dialog
      title={`${isPromotion ? "Promote" : "Roll back to"} ${revisionText(revision)}`}
      description={`Every session that is not pinned gets it from its next turn on.${ends}`}
      confirm={isPromotion ? "Promote" : "Roll back"}
      isDangerous={!isPromotion}
      action={action}
      onClose={onClose}
    >
      <WhatChanges agent={agent} revision={revision} />
    </Dialog>
  );
}

function WhatChanges({ agent: { name, live }, revision }: Pick<Props, "agent" | "revision">) {
  if (live === undefined || revision === live || !revision) return null;
  return (
    <Disclosure summary={`How it differs from ${revisionText(live)}`}>
      <RevisionDiff name={name} before={live} after={revision} />
    </Disclosure>
  );
}

function Move({ agent: { name, live, revisions }, revision, onClose }: Props) {
  const others = revisions.map((each) => each.revision).filter((each) => each !== revision);
  const targets = live === undefined ? others : [0, ...others];
  const [to, setTo] = useState(targets[0] ?? 0);
  const action = useAction(
    (client) =>
      client.agents.moveSessions({
        source: { case: "pinnedTo", value: reference(name, revision) },
        to: reference(name, to),
      }),
    ({ sessions, schedules }) => {
      const text = `Moved ${plural(sessions, "session")} and ${plural(schedules, "schedule")}`;
      lastOutcome.set({ name, text, warnings: [] });
      onClose();
    },
  );
  return (
    <Dialog
      title={`Move what is pinned to revision ${revision}`}
      description="Its open sessions and its schedules change from their next turn on."
      confirm="Move"
      action={action}
      isDisabled={!targets.length}
      onClose={onClose}
    >
      <Field label="Move to">
        <select value={to} onChange={(event) => setTo(Number(event.target.value))}>
          {targets.map((each) => (
            <option key={each} value={each}>
              {each ? revisionTitle(each) : "No pin: follow promotions and rollouts"}
            </option>
          ))}
        </select>
      </Field>
    </Dialog>
  );
}
