/** An edit in progress: keeping it, checking it, and storing it over nobody else's. */

import { Aborted, type Client } from "@retinue/client";
import type { DefinitionChange } from "@retinue/client/api/sessions/v1/definitions_pb.js";
import { useEffect, useState } from "react";
import { useAccount } from "~/api/account";
import { useRead } from "~/api/queries";
import { objectIn } from "~/ui/format";
import { readStanding, type Standing } from "../common";

const TYPING_MILLISECONDS = 400;

export interface Edit {
  text: string;
  /** The text that it started from. */
  original: string;
  /** The live revision and the newest one, as its author last saw them. */
  live: number;
  newest: number;
}

export interface Checked {
  problems: { line: number; path: string; message: string }[];
  changes: DefinitionChange[];
}

export function editOf(text: string, agent?: Standing): Edit {
  return { text, original: text, live: agent?.live ?? 0, newest: agent?.newest ?? 0 };
}

/** The revision that has been stored or made live since the edit began, if one has. */
export function revisionSince(edit: Edit, { live = 0, newest }: Standing): number | undefined {
  if (newest !== edit.newest) return newest;
  return live === edit.live ? undefined : live;
}

/** An unsaved edit lasts as long as the browser's tab, so leaving the view loses nothing. */
export function useEdit(place: string, fresh: Edit) {
  const { tenant, subject } = useAccount();
  const key = JSON.stringify(["retinue.edit", tenant, subject, place]);
  const [edit, setEdit] = useState<Edit>(() => ({
    ...fresh,
    ...objectIn(sessionStorage.getItem(key) ?? ""),
  }));
  const forget = () => sessionStorage.removeItem(key);
  function change(changed: Edit): void {
    setEdit(changed);
    forget();
    try {
      if (changed.text !== changed.original) sessionStorage.setItem(key, JSON.stringify(changed));
    } catch {
      // The storage is full. The edit can still be saved.
    }
  }
  return { edit, change, forget };
}

/** What the server says of the text, once the typing has paused. */
export function useCheck(text: string, agent?: Standing) {
  const [settled, setSettled] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text), TYPING_MILLISECONDS);
    return () => clearTimeout(timer);
  }, [text]);
  const query = useRead(["agents", "check", settled, agent?.name, agent?.live, agent?.newest], (client) =>
    check(client, settled, agent),
  );
  return settled === text ? query : { ...query, data: undefined, error: null };
}

async function check(client: Client, text: string, agent?: Standing): Promise<Checked> {
  const [{ problems, changes }, { names }] = await Promise.all([
    client.agents.checkDefinitions({ apply: requestFor(text, agent) }),
    client.agents.listAgents({ withDrafts: true }),
  ]);
  // Saving under another agent's name would replace a definition that the author has not seen.
  const taken = namesIn(changes)
    .filter((name) => name !== agent?.name && names.includes(name))
    .map((name) => ({
      line: text.split("\n").findIndex((line) => /^name: *["']?([\w-]+)/.exec(line)?.[1] === name) + 1,
      path: "name",
      message: `the name ${name} is taken; choose another, or edit that agent on its own page`,
    }));
  return { problems: [...problems, ...taken], changes };
}

export interface Saving {
  edit: Edit;
  agent?: Standing;
  changes: DefinitionChange[];
  asDraft: boolean;
}

export async function save(client: Client, { edit, agent, changes, asDraft }: Saving) {
  // The server refuses a save if the live revision has changed. It does not look for a newer draft.
  if (agent && revisionSince(edit, await readStanding(client, agent.name)) !== undefined) {
    throw new Aborted(`nothing was saved, since ${agent.name} has changed`, "REVISION_CONFLICT");
  }
  const baseRevisions = Object.fromEntries(
    namesIn(changes).map((name) => [name, name === agent?.name ? edit.live : 0]),
  );
  const apply = { ...requestFor(edit.text, agent), baseRevisions };
  if (asDraft) return { changes: (await client.agents.applyDrafts({ apply })).changes, warnings: [] };
  return client.agents.applyDefinitions(apply);
}

function requestFor(text: string, agent?: Standing) {
  return { files: [{ name: "definition", text }], installationWide: agent?.installationWide };
}

function namesIn(changes: DefinitionChange[]): string[] {
  return changes.flatMap(({ outcome, definition }) => (outcome !== "inherited" && definition?.name) || []);
}
