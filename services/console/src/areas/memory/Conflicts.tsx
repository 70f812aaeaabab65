import { type Conflict, type Item, Resolution } from "@retinue/client/api/memory/v1/values_pb.js";
import { CircleCheck } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { useAccount } from "~/api/account";
import { useAction, usePages } from "~/api/queries";
import { Facts, Time } from "~/ui/content";
import { Button } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { Scroller } from "~/ui/Page";
import { Empty, Loaded, MorePages } from "~/ui/states";
import { BASES, ItemBadges, Origin, ownerOf } from "./common";
import { Statement } from "./dialogs";
import { itemPath } from "./paths";

const CHOICES = [
  {
    resolution: Resolution.KEEP_EXISTING,
    title: "Keep the earlier",
    effect: "The earlier statement is confirmed, and the later one is rejected.",
  },
  {
    resolution: Resolution.KEEP_NEW,
    title: "Keep the later",
    effect: "The later statement is confirmed, and supersedes the earlier one.",
  },
  {
    resolution: Resolution.MERGE,
    title: "Keep both",
    effect: "Both are confirmed as they are, unless you write one statement to replace them.",
  },
  {
    resolution: Resolution.DISMISS,
    title: "Dismiss",
    effect: "The later statement is dropped. The earlier one stays, and is not confirmed.",
  },
];
type Choice = (typeof CHOICES)[number];

export function useConflicts(user: string) {
  return usePages(
    ["memory", "conflicts", user],
    (client, pageToken) => client.memory.listConflicts({ user, pageToken, pageSize: 20 }),
    10,
  );
}

export function Conflicts({ user, query }: { user: string; query: ReturnType<typeof useConflicts> }) {
  return (
    <Scroller label="Open conflicts">
      <Loaded query={query}>
        {({ pages }) =>
          pages[0]?.conflicts.length ? (
            <div className="reading padded stack">
              {pages
                .flatMap((page) => page.conflicts)
                .map((conflict) => (
                  <Card key={conflict.id} user={user} conflict={conflict} />
                ))}
            </div>
          ) : (
            <Empty Icon={CircleCheck} title="No open conflicts" tone="success">
              When two statements disagree and only a person can say which holds, they wait here.
            </Empty>
          )
        }
      </Loaded>
      <MorePages query={query} />
    </Scroller>
  );
}

function Card({ user, conflict }: { user: string; conflict: Conflict }) {
  const { can } = useAccount();
  const [choice, setChoice] = useState<Choice>();
  const { existing, newcomer } = conflict;
  if (!existing || !newcomer) return null;
  return (
    <article className="card stack">
      <div className="row wrap">
        <h3 className="truncate">{newcomer.subject || "Two statements"}</h3>
        <ItemBadges item={existing} />
      </div>
      <div className="conflict-sides">
        <Side title="Earlier, and recalled for now" user={user} item={existing} />
        <Side title="Later, and waiting" user={user} item={newcomer} />
      </div>
      {can("memory.write") && (
        <div className="row wrap">
          {CHOICES.map((each) => (
            <Button key={each.title} onClick={() => setChoice(each)}>
              {each.title}
            </Button>
          ))}
        </div>
      )}
      {choice && (
        <ResolveDialog user={user} conflict={conflict} choice={choice} onClose={() => setChoice(undefined)} />
      )}
    </article>
  );
}

function Side({ title, user, item }: { title: string; user: string; item: Item }) {
  const [source] = item.sources;
  return (
    <div className="stack tight">
      <small>
        <b>{title}</b>
      </small>
      <Link href={itemPath(user, item.id)} className="prose statement">
        {item.statement}
      </Link>
      <small>
        {BASES[item.basis]} · <Time at={item.validFrom} />
        {source && " · "}
        {source && <Origin conversation={source.conversation} messageId={source.messageId} />}
      </small>
    </div>
  );
}

interface ResolveProps {
  user: string;
  conflict: Conflict;
  choice: Choice;
  onClose: () => void;
}

function ResolveDialog({
  user,
  conflict: { id, existing, newcomer },
  choice: { resolution, title, effect },
  onClose,
}: ResolveProps) {
  const [statement, setStatement] = useState("");
  const resolve = useAction(
    (client) => client.memory.resolveConflict({ user, id, resolution, statement: statement.trim() }),
    onClose,
  );
  return (
    <Dialog
      title={title}
      description={`This changes the memory of ${ownerOf(user)}. ${effect}`}
      confirm="Resolve"
      action={resolve}
      onClose={onClose}
    >
      <Facts of={{ Earlier: existing?.statement, Later: newcomer?.statement }} />
      {resolution === Resolution.MERGE && <Statement value={statement} onChange={setStatement} />}
    </Dialog>
  );
}
