/** What was used in a period, and what it cost. */

import { CalendarX, ChartColumn } from "lucide-react";
import { useRead } from "~/api/queries";
import { setParameters, useParameters } from "~/ui/address";
import { Figures } from "~/ui/content";
import { Filter } from "~/ui/controls";
import { cost, count } from "~/ui/format";
import { Scroller } from "~/ui/Page";
import { Empty, Loaded, Notice } from "~/ui/states";
import { useAllTenants, useChoice } from "../choices";
import { TabPage } from "../tabs";
import { Chart, GroupName } from "./Chart";
import { PERIODS, periodOf, problemOf } from "./periods";
import { costOf, type Grouping, type Question, type Report, readReport, tokensOf } from "./report";
import { Tables } from "./Tables";
import "./usage.css";

const GROUPINGS: Grouping[] = ["agent", "model", "user", "revision", "session", "purpose"];

export function Usage() {
  const parameter = useParameters();
  const [allTenants, tenantSelect] = useAllTenants("own");
  const groupings = (allTenants ? ["tenant", ...GROUPINGS] : GROUPINGS).map((name) => [name, `By ${name}`]);
  const [by, groupSelect] = useChoice<Grouping>(
    "by",
    "Group by",
    Object.fromEntries(groupings),
    allTenants ? "tenant" : "agent",
  );
  const [name, periodSelect] = useChoice("period", "Period", PERIODS, "recent");
  const usual = periodOf(name, new Date());
  const period =
    name === "custom"
      ? { firstDay: parameter("from") || usual.firstDay, lastDay: parameter("to") || usual.lastDay }
      : usual;
  const [agent, user] = [parameter("agent").trim().toLowerCase(), parameter("user").trim()];
  const problem = problemOf(period);
  const dayInput = (key: string, label: string, day: string) => (
    <input
      type="date"
      aria-label={label}
      defaultValue={day}
      onChange={(event) => setParameters({ [key]: event.target.value })}
    />
  );
  const filter = (key: string, label: string) => (
    <Filter label={label} value={parameter(key)} onChange={(value) => setParameters({ [key]: value })} />
  );
  return (
    <TabPage tab="usage" actions={tenantSelect}>
      <div className="toolbar operating-filters">
        {periodSelect}
        {groupSelect}
        {name === "custom" && dayInput("from", "First day", period.firstDay)}
        {name === "custom" && dayInput("to", "Last day", period.lastDay)}
        {filter("agent", "Only this agent")}
        {filter("user", "Only this user")}
      </div>
      <Scroller label="Report of usage">
        {problem ? (
          <Empty Icon={CalendarX} title="Choose other days" tone="warning">
            {problem}
          </Empty>
        ) : (
          <Answer question={{ ...period, by, agent, user, allTenants }} />
        )}
      </Scroller>
    </TabPage>
  );
}

function Answer({ question }: { question: Question }) {
  const query = useRead(["usage", question], (client) => readReport(client, question), { everySeconds: 60 });
  return (
    <Loaded query={query}>
      {(report) =>
        report.groups.length ? (
          <>
            <Overview report={report} by={question.by} />
            <Tables report={report} by={question.by} />
          </>
        ) : (
          <Empty Icon={ChartColumn} title="Nothing was used">
            No message or model call matches from {question.firstDay} to {question.lastDay}, in UTC.
          </Empty>
        )
      }
    </Loaded>
  );
}

function Overview({ report, by }: { report: Report; by: string }) {
  const { totals, unpricedModels, series } = report;
  const hasCost = totals.cost > 0;
  return (
    <div className="padded stack">
      <Figures
        of={{
          Cost: costOf(totals),
          Messages: count(totals.messages),
          "Tokens in": count(totals.input),
          "Tokens out": count(totals.output),
          "From the cache": totals.input > 0 && `${Math.round((100 * totals.cached) / totals.input)}%`,
        }}
      />
      {unpricedModels.length > 0 && (
        <Notice tone="warning">
          The cost leaves out {count(totals.unpriced)} tokens that had no price, of{" "}
          {unpricedModels.join(", ")}.
        </Notice>
      )}
      {!report.isGrouped && (
        <Notice tone="warning">
          There are too many rows to show by {by}. Choose a shorter period, or one agent or user.
        </Notice>
      )}
      <div className="row wrap usage-legend">
        {series.map((group) => (
          <GroupName key={group.colour} group={group} />
        ))}
        <small>Days are in UTC.</small>
      </div>
      <div className="usage-charts">
        {hasCost && (
          <Chart
            title="Cost"
            report={report}
            measure={(each) => each.cost}
            format={cost}
            leastStep={0.0001}
          />
        )}
        <Chart title="Tokens" report={report} measure={tokensOf} format={count} leastStep={1} />
        <Chart
          title="Messages"
          report={report}
          measure={(each) => each.messages}
          format={count}
          leastStep={1}
        />
      </div>
    </div>
  );
}
