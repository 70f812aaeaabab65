/** The running turns that make no progress, and why. */

import type { RunningTurn } from "@retinue/client/api/sessions/v1/operations_pb.js";
import { CircleCheck, Square } from "lucide-react";
import { useState } from "react";
import { useAccount } from "~/api/account";
import { useAction, usePages } from "~/api/queries";
import { Time } from "~/ui/content";
import { Badge, Button, Checkbox } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { duration, millisecondsOf } from "~/ui/format";
import { Scroller } from "~/ui/Page";
import { Empty, Loaded, MorePages } from "~/ui/states";
import { useAllTenants, useChoice } from "../choices";
import { TurnLinks } from "../TurnLinks";
import { TabPage } from "../tabs";
import { causeOf } from "./causes";

const SHOWN = { stuck: "Stuck", slow: "Stuck, or silent for 30 s", all: "All running turns" };
const LISTINGS = { stuck: { stuck: true }, slow: { stuck: true, quietSeconds: 30 }, all: {} };

export function StuckTurns() {
  const { can } = useAccount();
  const [allTenants, tenantSelect] = useAllTenants("all");
  const [shown, select] = useChoice("show", "Turns to show", SHOWN, "stuck");
  const [stopping, setStopping] = useState<RunningTurn>();
  const query = usePages(
    ["running turns", shown, allTenants],
    async (client, pageToken) => {
      const listing = { ...LISTINGS[shown], pageToken, pageSize: 25 };
      const { operations } = client;
      return allTenants ? operations.listTurns(listing) : operations.listTenantTurns({ listing });
    },
    5,
  );
  const turns = query.data?.pages.flatMap((page) => page.turns) ?? [];
  return (
    <TabPage tab="turns" actions={tenantSelect}>
      <div className="toolbar operating-filters">{select}</div>
      <Scroller label="List of turns">
        <Loaded query={query}>
          {() =>
            turns.length ? (
              <ul className="operating-rows">
                {turns.map((turn) => (
                  <li key={`${turn.tenant} ${turn.session}`}>
                    <Summary
                      turn={turn}
                      now={query.dataUpdatedAt || Date.now()}
                      isStuck={shown !== "all"}
                      showsTenant={allTenants}
                    />
                    <div className="row wrap">
                      <TurnLinks tenant={turn.tenant} session={turn.session} turn={turn.turn} />
                      {can("operator", "sessions.write") && (
                        <Button look="danger" Icon={Square} onClick={() => setStopping(turn)}>
                          Stop
                        </Button>
                      )}
                    </div>
                  </li>
                ))}
              </ul>
            ) : (
              <Empty
                Icon={CircleCheck}
                tone="success"
                title={`No turn is ${shown === "all" ? "running" : "stuck"}`}
              >
                A turn is stuck if it waits for no person or caller, and is blocked or has long been silent.
              </Empty>
            )
          }
        </Loaded>
        <MorePages query={query} />
      </Scroller>
      {stopping && <StopDialog turn={stopping} onClose={() => setStopping(undefined)} />}
    </TabPage>
  );
}

interface SummaryProps {
  turn: RunningTurn;
  now: number;
  isStuck: boolean;
  showsTenant: boolean;
}

function Summary({ turn, now, isStuck, showsTenant }: SummaryProps) {
  const { label, tone, advice } = causeOf(turn, isStuck);
  return (
    <div className="stack tight">
      <div className="row wrap">
        <b>
          Turn {turn.turn} of {turn.agent}
        </b>
        <Badge tone={tone}>{label}</Badge>
        <span className="muted">Silent for {duration(now - millisecondsOf(turn.progressTime))}</span>
      </div>
      {advice && <p>{advice}</p>}
      <small>
        {showsTenant && `${turn.tenant} · `}
        {turn.session} · {turn.step ? `at step ${turn.step}` : "before its first step"} · began{" "}
        <Time at={turn.startTime} />
      </small>
    </div>
  );
}

function StopDialog({ turn: running, onClose }: { turn: RunningTurn; onClose: () => void }) {
  const isOperator = useAccount().can("operator");
  const [force, setForce] = useState(false);
  const { tenant, session, turn, agent } = running;
  const stop = useAction(async (client) => {
    await (isOperator
      ? client.operations.stopTurn({ tenant, session, turn, force })
      : client.sessions.cancelTurn({ session, turn }));
  }, onClose);
  return (
    <Dialog
      title={`Stop turn ${turn} of ${agent}?`}
      description="It ends as cancelled, and its commands are stopped. Its session can go on."
      confirm="Stop the turn"
      isDangerous
      action={stop}
      onClose={onClose}
    >
      {isOperator && (
        <Checkbox checked={force} onChange={(event) => setForce(event.target.checked)}>
          Do not wait for a worker. An unfinished reply is lost.
        </Checkbox>
      )}
    </Dialog>
  );
}
