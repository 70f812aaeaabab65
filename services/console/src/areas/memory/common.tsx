/** What the views of memory share. */

import {
  Author,
  Basis,
  type Item,
  ItemKind,
  ItemStatus,
  type Segment,
} from "@retinue/client/api/memory/v1/values_pb.js";
import { TrustClass } from "@retinue/client/api/sessions/v1/journal_pb.js";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { useAccount } from "~/api/account";
import { sessionPath } from "~/conversation/sessions";
import { queryOf } from "~/ui/address";
import { Time } from "~/ui/content";
import { Badge } from "~/ui/controls";
import { visible, words } from "~/ui/format";

const KINDS = Object.values(ItemKind).filter(
  (kind): kind is ItemKind => typeof kind === "number" && kind > 0,
);
export const BASES: Partial<Record<Basis, string>> = {
  [Basis.INFERRED]: "Inferred from an agent's reply",
  [Basis.REPORTED]: "Said by the user",
  [Basis.CONFIRMED]: "Entered or confirmed",
};
const SESSION_ID = /^ses_[0-9a-f]{24}$/;
const AUTHORS: Partial<Record<Author, string>> = { [Author.AGENT]: "Agent", [Author.TOOL]: "Tool" };

/** In quotes, because ids that differ only by a space are different users. */
export function ownerOf(user: string): string {
  return user ? `the user “${visible(user)}”` : "the tenant";
}

export function KindOptions() {
  return KINDS.map((kind) => (
    <option key={kind} value={ItemKind[kind].toLowerCase()}>
      {words(ItemKind[kind])}
    </option>
  ));
}

export function kindNamed(name: string): ItemKind | undefined {
  return KINDS.find((kind) => ItemKind[kind].toLowerCase() === name);
}

export function ItemBadges({ item: { kind, status, scope } }: { item: Item }) {
  const project = /^project:(\S+)/.exec(scope)?.[1];
  return (
    <>
      <Badge>{words(ItemKind[kind])}</Badge>
      {project && <Badge tone="accent">Project {project}</Badge>}
      {status === ItemStatus.PENDING_CLARIFICATION && <Badge tone="warning">In a conflict</Badge>}
      {status === ItemStatus.SUPERSEDED && <Badge tone="warning">Superseded</Badge>}
    </>
  );
}

/** Where a message was said. A conversation that a program added is no session, and has only a name. */
export function Origin({ conversation, messageId }: { conversation: string; messageId: string }) {
  const { can } = useAccount();
  if (!SESSION_ID.test(conversation) || !can("sessions.read")) return <span>in {visible(conversation)}</span>;
  return <Link href={sessionPath(conversation) + queryOf({ at: messageId })}>Open the session</Link>;
}

export function keyOf({ conversation, message, part }: Segment): string {
  return JSON.stringify([conversation, message?.id, part]);
}

/** A message with its speaker, its time and its origin. The children end its first line. */
export function Said({
  segment: { conversation, message, part },
  children,
}: {
  segment: Segment;
  children?: ReactNode;
}) {
  if (!message) return null;
  return (
    <>
      <div className="row wrap">
        <b>{visible(message.speaker) || AUTHORS[message.author] || "User"}</b>
        {message.trust !== TrustClass.GUARDIAN && (
          <Badge tone="warning">{words(TrustClass[message.trust])}</Badge>
        )}
        <small className="grow">
          <Time at={message.time} /> · {part > 0 && `part ${part + 1} · `}
          <Origin conversation={conversation} messageId={message.id} />
        </small>
        {children}
      </div>
      <p className="prose">{message.text}</p>
    </>
  );
}
