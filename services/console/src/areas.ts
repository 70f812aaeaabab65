/** The console's areas. Each is a folder in `areas/`, and is downloaded when it is first opened. */

import type { Client } from "@retinue/client";
import {
  Bot,
  Brain,
  Gauge,
  Library,
  type LucideIcon,
  MessagesSquare,
  ShieldCheck,
  Workflow,
} from "lucide-react";
import { type ComponentType, lazy } from "react";

export interface Area {
  /** It has every address that starts with this. */
  path: string;
  /** The token needs one of these. A trailing `*` matches any ending. */
  scopes: string[];
  /** Whether a user's token may open it. Most RPCs refuse those, whatever their scopes. */
  forUsers?: boolean;
  View: ComponentType;
  /** Its entry in the navigation, which shows `count` unless that is empty. */
  entry?: { title: string; Icon: LucideIcon; count?: (client: Client) => Promise<string> };
  /** For an area with no entry: the path of the area whose entry is marked. */
  under?: string;
}

export const AREAS: Area[] = [
  {
    path: "/sessions",
    scopes: ["sessions.read"],
    forUsers: true,
    View: lazy(() => import("~/areas/sessions")),
    entry: { title: "Sessions", Icon: MessagesSquare },
  },
  {
    path: "/turns",
    scopes: ["sessions.read"],
    forUsers: true,
    View: lazy(() => import("~/areas/turns")),
    under: "/sessions",
  },
  {
    path: "/approvals",
    scopes: ["approvals", "approve:*"],
    forUsers: true,
    View: lazy(() => import("~/areas/approvals")),
    entry: { title: "Approvals", Icon: ShieldCheck, count: countApprovals },
  },
  {
    path: "/agents",
    scopes: ["sessions.read"],
    View: lazy(() => import("~/areas/agents")),
    entry: { title: "Agents", Icon: Bot },
  },
  {
    path: "/graphs",
    scopes: ["sessions.read"],
    View: lazy(() => import("~/areas/graphs")),
    entry: { title: "Graphs", Icon: Workflow },
  },
  {
    path: "/memory",
    scopes: ["memory.read"],
    forUsers: true,
    View: lazy(() => import("~/areas/memory")),
    entry: { title: "Memory", Icon: Brain },
  },
  {
    path: "/knowledge",
    scopes: ["memory.read"],
    View: lazy(() => import("~/areas/knowledge")),
    entry: { title: "Knowledge", Icon: Library },
  },
  {
    path: "/operating",
    scopes: ["sessions.read", "operator", "contacts.read"],
    View: lazy(() => import("~/areas/operating")),
    entry: { title: "Operating", Icon: Gauge },
  },
];

async function countApprovals(client: Client): Promise<string> {
  const { approvals, nextPageToken } = await client.approvals.listApprovals({ pageSize: 20 });
  return `${approvals.length || ""}${nextPageToken && "+"}`;
}
