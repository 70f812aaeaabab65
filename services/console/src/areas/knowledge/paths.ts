import { queryOf } from "~/ui/address";

/** Names a collection in a request. */
export interface Target {
  collection: string;
  installationWide: boolean;
}

/** Without `installationWide`, it is the tenant's collection of that name, or else the installation's. */
export function collectionPath(name: string, { installationWide = false, query = "" } = {}): string {
  return `/knowledge/${encodeURIComponent(name)}${queryOf({ of: installationWide ? "installation" : "", q: query })}`;
}
