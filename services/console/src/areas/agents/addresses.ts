/** The addresses of an agent's views. */

import { queryOf } from "~/ui/address";

export const ALL_AGENTS = { title: "Agents", href: "/agents" };
/** No agent can have this name. */
export const NEW_AGENT = "/agents/_new";

export function agentPath(name: string, view = "", parameters: Record<string, string> = {}): string {
  return `/agents/${encodeURIComponent(name)}${view && `/${view}`}${queryOf(parameters)}`;
}

/** A built-in agent's revision is 0, which has no address of its own. */
export function revisionPath(name: string, revision: number, view = ""): string {
  return agentPath(name, view, { revision: revision ? String(revision) : "" });
}

/** How the API names a revision. With 0, it is the live one. */
export function reference(name: string, revision: number): string {
  return revision ? `${name}@${revision}` : name;
}
