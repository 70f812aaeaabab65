/** One call with an unknown outcome, and saying what came of it. */

import type { Client } from "@retinue/client";
import type { CallKey, LedgerEntry } from "@retinue/client/api/execution/v1/execution_pb.js";
import type { Record } from "@retinue/client/api/sessions/v1/journal_pb.js";
import { Check, X } from "lucide-react";
import { useState } from "react";
import { useAccount } from "~/api/account";
import { orNull, useAction, useRead } from "~/api/queries";
import { type Call, callsByReply } from "~/conversation/calls";
import { CallDetails } from "~/conversation/ToolCall";
import { Facts, Time } from "~/ui/content";
import { Button, Field } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { Scroller, Section } from "~/ui/Page";
import { Loaded, Notice } from "~/ui/states";
import { TurnLinks, useMayRead } from "../TurnLinks";

interface Props {
  entry: LedgerEntry;
  onSettled: () => void;
}

export function UnknownCall({ entry, onSettled }: Props) {
  const { can } = useAccount();
  const [happened, setHappened] = useState<boolean>();
  const { tenant, tool } = entry;
  const key = entry.key as CallKey;
  const hasSession = key.session.startsWith("ses_");
  return (
    <Scroller label="The call">
      <div className="padded stack loose operating-detail">
        <div className="stack">
          <h2>{tool}</h2>
          <Facts
            of={{
              Tenant: tenant,
              [hasSession ? "Session" : "Request"]: key.session,
              Call: `${key.step}.${key.position} of turn ${key.turn}`,
              Began: <Time at={entry.startTime} />,
            }}
          />
          {hasSession && (
            <div className="row wrap">
              <TurnLinks tenant={tenant} session={key.session} turn={key.turn} />
            </div>
          )}
        </div>
        {hasSession ? (
          <FromJournal tenant={tenant} place={key} />
        ) : (
          <Notice>An RPC made this call outside any session, so its arguments are not kept.</Notice>
        )}
        <Section title="What to do">
          <p>
            Check in the other system whether the call took effect. Retinue never sends it again by itself,
            and the model needs a new approval to repeat it.
          </p>
          {can("operator") ? (
            <div className="row wrap">
              <Button Icon={Check} onClick={() => setHappened(true)}>
                It took effect
              </Button>
              <Button Icon={X} onClick={() => setHappened(false)}>
                It did not take effect
              </Button>
            </div>
          ) : (
            <p className="muted">Recording what you find takes the scope operator.</p>
          )}
        </Section>
      </div>
      {happened !== undefined && (
        <SettleDialog {...{ entry, happened, onSettled }} onClose={() => setHappened(undefined)} />
      )}
    </Scroller>
  );
}

function FromJournal({ tenant, place }: { tenant: string; place: CallKey }) {
  const mayRead = useMayRead(tenant);
  const query = useRead(["unknown call", place], (client) => orNull(readCall(client, place)), {
    enabled: mayRead,
  });
  if (!mayRead) return <Notice>Its arguments take a token of {tenant} with the scope sessions.read.</Notice>;
  return (
    <Loaded query={query}>
      {(call) =>
        call ? (
          <CallDetails session={place.session} call={call} />
        ) : (
          <Notice>The session's journal no longer has this call.</Notice>
        )
      }
    </Loaded>
  );
}

async function readCall(client: Client, { session, turn, step, position }: CallKey): Promise<Call | null> {
  const ofStep: Record[] = [];
  for (let afterSeq = 0n; ; ) {
    const { records, headSeq } = await client.sessions.readEvents({
      session,
      turn,
      afterSeq,
      pageSize: 1000,
    });
    ofStep.push(...records.filter((record) => record.step === step));
    const last = records.at(-1);
    if (!last || last.seq === headSeq || last.step > step) break;
    afterSeq = last.seq;
  }
  return [...callsByReply(ofStep).values()].at(-1)?.[position] ?? null;
}

function SettleDialog({
  entry,
  happened,
  onSettled,
  onClose,
}: Props & { happened: boolean; onClose(): void }) {
  const [note, setNote] = useState("");
  const { session, turn, step, position } = entry.key as CallKey;
  const settle = useAction(
    (client) =>
      client.operations.settleCall({ tenant: entry.tenant, session, turn, step, position, happened, note }),
    onSettled,
  );
  const after = happened ? "A repeat still needs a new approval." : "It may then make the call again.";
  return (
    <Dialog
      title={`Record that ${entry.tool} ${happened ? "took" : "did not take"} effect?`}
      description={`This is final. If the session is open, a new turn tells the agent. ${after}`}
      confirm="Record it"
      action={settle}
      onClose={onClose}
    >
      <Field label="What you found" hint="Optional. The model reads it.">
        <textarea rows={3} maxLength={4000} value={note} onChange={(event) => setNote(event.target.value)} />
      </Field>
    </Dialog>
  );
}
