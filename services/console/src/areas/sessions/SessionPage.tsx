/** One session: its conversation, live, and what can be done to it. */

import { type Session, Unavailable } from "@retinue/client";
import type { Record } from "@retinue/client/api/sessions/v1/journal_pb.js";
import { SessionStatus, SessionType } from "@retinue/client/api/sessions/v1/sessions_pb.js";
import { CircleStop, GitFork, Info, MessageSquare, Undo2 } from "lucide-react";
import { useCallback, useDeferredValue, useEffect, useRef, useState } from "react";
import { useAccount } from "~/api/account";
import { useAction } from "~/api/queries";
import { Written } from "~/conversation/messages";
import { contentOf } from "~/conversation/records";
import { titleOf, useJournal, useSession } from "~/conversation/sessions";
import { Earlier, Transcript } from "~/conversation/Transcript";
import { Waits } from "~/conversation/Waits";
import { setParameters, useParameters } from "~/ui/address";
import { Badge, Button, Spinner } from "~/ui/controls";
import { Page, Scroller } from "~/ui/Page";
import { Empty, Failure, Loaded, Loading, Problem } from "~/ui/states";
import { Composer } from "./Composer";
import { ALL_SESSIONS, StatusBadge } from "./common";
import { Details } from "./Details";
import { ForkDialog } from "./ForkDialog";
import { RewindDialog } from "./RewindDialog";
import { type Change, TurnFooter } from "./TurnFooter";

export function SessionPage({ name }: { name: string }) {
  const query = useSession(name);
  if (query.data && (!query.error || query.error instanceof Unavailable)) {
    return <OpenSession key={query.data.id} session={query.data} />;
  }
  return (
    <Page title={name} trail={[ALL_SESSIONS]}>
      <Loaded query={query}>{() => null}</Loaded>
    </Page>
  );
}

function OpenSession({ session }: { session: Session }) {
  const { can } = useAccount();
  const [change, setChange] = useState<Change>();
  const showsDetails = Boolean(useParameters()("details"));
  const mayChange = can("sessions.write") && !session.parent;
  const close = () => setChange(undefined);
  const badges = (
    <>
      <StatusBadge session={session} />
      {session.type === SessionType.PRIVATE && <Badge tone="warning">Private</Badge>}
    </>
  );
  const actions = (
    <>
      {mayChange && (
        <Button Icon={GitFork} onClick={() => setChange({ kind: "fork" })}>
          <span className="label-if-wide">Fork</span>
        </Button>
      )}
      {mayChange && (
        <Button
          Icon={Undo2}
          disabled={session.status !== SessionStatus.IDLE || !session.lastTurn}
          onClick={() => setChange({ kind: "rewind" })}
        >
          <span className="label-if-wide">Rewind</span>
        </Button>
      )}
      <span className="details-switch">
        <Button
          Icon={Info}
          aria-label="Details"
          aria-pressed={showsDetails}
          onClick={() => setParameters({ details: showsDetails ? "" : "open" })}
        />
      </span>
    </>
  );
  return (
    <Page title={titleOf(session)} trail={[ALL_SESSIONS]} badges={badges} actions={actions}>
      <div className="session" data-shows={showsDetails ? "details" : "chat"}>
        <Chat session={session} mayChange={mayChange} onChange={setChange} />
        <Details session={session} />
      </div>
      {change?.kind === "fork" && <ForkDialog session={session} afterTurn={change.turn} onClose={close} />}
      {change?.kind === "rewind" && <RewindDialog session={session} toTurn={change.turn} onClose={close} />}
    </Page>
  );
}

interface ChatProps {
  session: Session;
  mayChange: boolean;
  onChange: (change: Change) => void;
}

function Chat({ session, mayChange, onChange }: ChatProps) {
  const at = /^\d{1,15}$/.exec(useParameters()("at"))?.[0];
  const { records, draft, printed, error, readEarlier } = useJournal(session, at ? BigInt(at) : undefined);
  const written = useDeferredValue(draft);
  const [queued, setQueued] = useState<{ id: string; text: string }[]>([]);
  const scroller = useRef<HTMLElement>(null);
  const stop = useAction((client) =>
    client.sessions.cancelTurn({ session: session.id, turn: session.activeTurn }),
  );
  const footer = useCallback(
    (ended: Record, isRewound: boolean) => (
      <TurnFooter
        session={session}
        ended={ended}
        isRewound={isRewound}
        onChange={mayChange ? onChange : undefined}
      />
    ),
    [session, mayChange, onChange],
  );

  const isLoaded = Boolean(records);
  useEffect(() => {
    const found = isLoaded && at ? scroller.current?.querySelector(`[data-seq="${at}"]`) : undefined;
    found?.classList.add("found");
    found?.scrollIntoView({ block: "center" });
  }, [isLoaded, at]);

  if (!records) return <div className="chat">{error ? <Failure error={error} /> : <Loading />}</div>;
  const arrived = new Set(records.map((record) => contentOf(record, "userMessage")?.messageId));
  const isBusy = session.status === SessionStatus.BUSY;
  const agent = session.handedTo || session.agent;
  return (
    <div className="chat">
      <Scroller label="Conversation" className="from-end" ref={scroller}>
        <div className="conversation">
          {!records.length && <Empty Icon={MessageSquare} title="Nothing has been said yet" />}
          <Earlier records={records} read={readEarlier} />
          <Transcript session={session.id} records={records} printed={printed} footer={footer} />
          {draft && written && <Written {...written} />}
          <Waits session={session} records={records}>
            {isBusy && !draft && (
              <p className="row muted" role="status">
                <Spinner /> {session.activeTurn ? "Working…" : "Rewinding…"}
              </p>
            )}
          </Waits>
          {queued.map(
            ({ id, text }) =>
              !arrived.has(id) && (
                <div key={id} className="sent by-system stack">
                  <small>Waits for its turn</small>
                  <p className="prose">{text}</p>
                </div>
              ),
          )}
          <Problem error={error instanceof Unavailable ? stop.error : (error ?? stop.error)} />
        </div>
      </Scroller>
      {mayChange && session.status !== SessionStatus.CLOSED && (
        <div className="dock">
          <Composer
            draftKey={session.id}
            agent={agent}
            session={() => session.id}
            isBusy={isBusy}
            onSent={({ messageId, turn }, text) => {
              if (!turn) setQueued([...queued, { id: messageId, text }]);
              scroller.current?.scrollTo({ top: 0 });
            }}
          >
            {session.activeTurn > 0 && (
              <Button Icon={CircleStop} busy={stop.isPending} onClick={() => stop.mutate()}>
                <span className="label-if-wide">Stop</span>
              </Button>
            )}
          </Composer>
        </div>
      )}
    </div>
  );
}
