/** Reading a report of usage, and adding it up for the charts and the tables. */

import type { Client } from "@retinue/client";
import type { UsageRow } from "@retinue/client/api/sessions/v1/tenants_pb.js";
import { cost } from "~/ui/format";
import { datesOf, type Period, type Unit, unitOf } from "./periods";

const PAGE_SIZE = 10_000;
const MOST_PAGES = 3;
/** The theme has this many colours, and a grey for the rest. */
const COLOURS = 7;

export type Grouping = "agent" | "model" | "user" | "revision" | "session" | "purpose" | "tenant";

export interface Question extends Period {
  by: Grouping;
  agent: string;
  user: string;
  allTenants: boolean;
}

export interface Totals {
  messages: number;
  input: number;
  cached: number;
  output: number;
  /** Of the tokens that have a price. */
  cost: number;
  unpriced: number;
}

export interface Group {
  name: string;
  colour: string;
  totals: Totals;
}

export interface Report {
  unit: Unit;
  dates: string[];
  totals: Totals;
  /** The largest first. */
  groups: Group[];
  /** What the charts stack: the largest groups, and the others as one. */
  series: (Group & { byDate: Map<string, Totals> })[];
  unpricedModels: string[];
  /** False if there were too many rows to tell the groups apart. */
  isGrouped: boolean;
}

export async function readReport(client: Client, question: Question): Promise<Report> {
  const grouped = await readRows(client, question, columnsOf(question.by));
  const rows = grouped ?? (await readRows(client, question, []));
  if (!rows) throw new Error("this report is too large; choose a shorter period, or one tenant");
  const unit = unitOf(question);
  const ranked = [...groupBy(rows, (row) => (grouped ? nameOf(row, question) : "All"))]
    .map(([name, own]) => ({ name, rows: own, totals: totalsOf(own) }))
    .sort(
      ({ totals: a }, { totals: b }) =>
        b.cost - a.cost || tokensOf(b) - tokensOf(a) || b.messages - a.messages,
    );
  const others = ranked.slice(COLOURS).flatMap((group) => group.rows);
  const stacked =
    ranked.length > COLOURS + 1
      ? [...ranked.slice(0, COLOURS), { name: "All others", rows: others, totals: totalsOf(others) }]
      : ranked;
  const groupOf = ({ name, totals }: Omit<Group, "colour">, rank: number): Group => ({
    name,
    totals,
    colour: `var(--series-${Math.min(rank, COLOURS) + 1})`,
  });
  const byDate = (own: UsageRow[]) =>
    new Map([...groupBy(own, (row) => row[unit])].map(([date, each]) => [date, totalsOf(each)]));
  return {
    unit,
    dates: datesOf(question),
    totals: totalsOf(rows),
    groups: ranked.map(groupOf),
    series: stacked.map((group, rank) => ({ ...groupOf(group, rank), byDate: byDate(group.rows) })),
    unpricedModels: [...new Set(rows.filter((row) => totalsOf([row]).unpriced).map((row) => row.model))],
    isGrouped: Boolean(grouped),
  };
}

export const tokensOf = (totals: Totals) => totals.input + totals.output;

/** A token with no price is not free, so the cost is then a lower bound, or unknown. */
export function costOf(totals: Totals): string {
  if (!totals.unpriced) return cost(totals.cost);
  return totals.unpriced < tokensOf(totals) ? `≥ ${cost(totals.cost)}` : cost(undefined);
}

function columnsOf(by: Grouping): string[] {
  return by === "revision" ? ["agent", by] : by === "tenant" ? [] : [by];
}

/** Undefined if there are too many. */
async function readRows(
  client: Client,
  question: Question,
  columns: string[],
): Promise<UsageRow[] | undefined> {
  const { firstDay, lastDay, agent, user } = question;
  // A row has no cost if any of its tokens has no price. With a row for each model, the other costs are kept.
  const groupBy = [...new Set([unitOf(question), ...columns, "model"])];
  let [rows, pageToken]: [UsageRow[], string] = [[], ""];
  for (let pages = 0; pages < MOST_PAGES; pages++) {
    const report = { firstDay, lastDay, agent, user, groupBy, pageSize: PAGE_SIZE, pageToken };
    const page = await (question.allTenants
      ? client.operations.getInstallationUsage({ report })
      : client.tenants.getUsage(report));
    [rows, pageToken] = [rows.concat(page.rows), page.nextPageToken];
    if (!pageToken) return rows;
  }
  return undefined;
}

function nameOf(row: UsageRow, { by, allTenants }: Question): string {
  const name = by === "revision" ? row.agent + (row.revision ? `@${row.revision}` : "") : row[by];
  // Two tenants may each have an agent or a user of one name.
  const owner = allTenants && ["agent", "revision", "user", "session"].includes(by) ? `${row.tenant} / ` : "";
  return owner + (name || `(no ${by})`);
}

function groupBy(rows: UsageRow[], keyOf: (row: UsageRow) => string): Map<string, UsageRow[]> {
  const groups = new Map<string, UsageRow[]>();
  for (const row of rows) {
    const group = groups.get(keyOf(row)) ?? [];
    group.push(row);
    groups.set(keyOf(row), group);
  }
  return groups;
}

function totalsOf(rows: UsageRow[]): Totals {
  const totals = { messages: 0, input: 0, cached: 0, output: 0, cost: 0, unpriced: 0 };
  for (const { turns, usage } of rows) {
    totals.messages += Number(turns);
    if (!usage) continue;
    totals.input += Number(usage.inputTokens);
    totals.cached += Number(usage.cacheReadTokens);
    totals.output += Number(usage.outputTokens);
    totals.cost += usage.cost ?? 0;
    if (usage.cost === undefined) totals.unpriced += Number(usage.inputTokens + usage.outputTokens);
  }
  return totals;
}
