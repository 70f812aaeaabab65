/** Who gets which revision now, and the buttons that change it. */

import { RevisionState } from "@retinue/client/api/sessions/v1/rollouts_pb.js";
import { ChevronsUp, Split, Undo2 } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { Button } from "~/ui/controls";
import { revisionPath } from "./addresses";
import { type Change, ChangeDialog } from "./ChangeDialog";
import { revisionTitle, type Standing, StateBadge, stateOf, useMayChange } from "./common";

export function Traffic({ agent }: { agent: Standing }) {
  const { name, live, candidate, percent, newest, previousRevision } = agent;
  const mayChange = useMayChange(agent);
  const [change, setChange] = useState<Change>();
  const draft = stateOf(agent, newest) === RevisionState.DRAFT ? newest : 0;
  const [next, back] = [candidate || draft, candidate ? live : previousRevision];
  const entry = (revision: number, share?: number) => (
    <span className="row">
      <StateBadge agent={agent} revision={revision} />
      <Link href={revisionPath(name, revision, revision ? "revisions" : "")}>{revisionTitle(revision)}</Link>
      {share !== undefined && <span className="muted">{Number(share.toFixed(4))}%</span>}
    </span>
  );
  return (
    <div className="traffic">
      <div className="stack tight">
        <div className="row wrap">
          {live !== undefined && entry(live, candidate ? 100 - percent : undefined)}
          {candidate > 0 && entry(candidate, percent)}
          {draft > 0 && entry(draft)}
          {live === undefined && <span className="muted">No revision is live yet.</span>}
        </div>
        {candidate > 0 && (
          <div className="traffic-bar">
            <div style={{ width: `${percent}%` }} />
          </div>
        )}
      </div>
      {mayChange && (
        <div className="row wrap">
          {next > 0 && live !== undefined && (
            <Button Icon={Split} onClick={() => setChange({ kind: "rollout", revision: next })}>
              {candidate ? "Change share" : "Roll out"}
            </Button>
          )}
          {next > 0 && (
            <Button Icon={ChevronsUp} onClick={() => setChange({ kind: "promote", revision: next })}>
              Promote
            </Button>
          )}
          {back !== undefined && (
            <Button Icon={Undo2} onClick={() => setChange({ kind: "rollback", revision: back })}>
              Roll back
            </Button>
          )}
        </div>
      )}
      {change && <ChangeDialog agent={agent} {...change} onClose={() => setChange(undefined)} />}
    </div>
  );
}
