/** Hooks and addresses for one session. */

import type { Session } from "@retinue/client";
import type { Feedback } from "@retinue/client/api/sessions/v1/feedback_pb.js";
import type { Record } from "@retinue/client/api/sessions/v1/journal_pb.js";
import { useQueryClient } from "@tanstack/react-query";
import { useEffect, useState, useSyncExternalStore } from "react";
import { useAccount } from "~/api/account";
import { useRead } from "~/api/queries";
import { useStore } from "~/api/store";
import { Journal } from "./journal";

// These change neither the session's state nor its approvals.
const ROUTINE = ["userMessage", "assistantMessage", "toolResult", "memoryRecalled", "efficiency"];

export const sessionPath = (session: string) => `/sessions/${encodeURIComponent(session)}`;

/** Without a turn, it is the latest. */
export const turnPath = (session: string, turn?: number) =>
  `/turns/${encodeURIComponent(session)}${turn ? `/${turn}` : ""}`;

export function titleOf(session: Pick<Session, "name" | "id">): string {
  return session.name || session.id.slice(0, 12);
}

/** By its id or name. */
export function useSession(session: string, everySeconds?: number) {
  return useRead(
    ["session", session],
    async (client) => (await client.sessions.getSession({ session })).session as Session,
    {
      everySeconds,
    },
  );
}

/** On all of its turns. A user's token gets only what that user gave. */
export function useFeedback(session: string) {
  return useRead(["feedback", session], async (client) => {
    const found: Feedback[] = [];
    let pageToken = "";
    do {
      const page = await client.sessions.listFeedback({ session, pageToken, pageSize: 1000 });
      found.push(...page.feedback);
      pageToken = page.nextPageToken;
    } while (pageToken);
    return found;
  });
}

/** The component that calls this must have the session's id as its key. */
export function useJournal(session: Session, firstSeq?: bigint) {
  const { client } = useAccount();
  const queries = useQueryClient();
  const [journal] = useState(() => new Journal(client, session.id, session.headSeq, firstSeq));
  // Over HTTP/1.1, a browser has six connections for all its tabs, so a hidden tab gives up its stream.
  const isHidden = useSyncExternalStore(onVisibilityChange, () => document.hidden);
  useEffect(() => {
    if (isHidden) return;
    const controller = new AbortController();
    journal.follow(controller.signal, (record: Record) => {
      if (ROUTINE.includes(record.kind.case ?? "")) return;
      for (const key of ["session", "approvals"]) queries.invalidateQueries({ queryKey: [key] });
    });
    return () => controller.abort();
  }, [journal, queries, isHidden]);
  return { ...useStore(journal), readEarlier: () => journal.readEarlier() };
}

function onVisibilityChange(listener: () => void) {
  document.addEventListener("visibilitychange", listener);
  return () => document.removeEventListener("visibilitychange", listener);
}
