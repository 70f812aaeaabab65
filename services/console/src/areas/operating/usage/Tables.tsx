/** The figures of the charts, in full. */

import { useState } from "react";
import { Button } from "~/ui/controls";
import { words } from "~/ui/format";
import { useChoice } from "../choices";
import { GroupName } from "./Chart";
import { costOf, type Group, type Report, tokensOf } from "./report";

const ROWS_AT_A_TIME = 50;
const exact = new Intl.NumberFormat("en").format;

export function Tables({ report, by }: { report: Report; by: string }) {
  const layouts = { totals: "For the whole period", dates: `For each ${report.unit}` };
  const [layout, select] = useChoice("table", "Rows of the table", layouts, "totals");
  const rows: Row[] =
    layout === "totals"
      ? report.groups.map((group) => ({ group }))
      : report.dates.toReversed().flatMap((date) =>
          report.series.flatMap((group) => {
            const totals = group.byDate.get(date);
            return totals ? [{ date, group: { ...group, totals } }] : [];
          }),
        );
  return (
    <>
      <div className="toolbar">
        <h2 className="grow">By {by}</h2>
        {select}
      </div>
      <Table key={layout} by={by} rows={rows} />
    </>
  );
}

interface Row {
  date?: string;
  group: Group;
}

function Table({ by, rows }: { by: string; rows: Row[] }) {
  const [shown, setShown] = useState(ROWS_AT_A_TIME);
  return (
    <>
      <table className="table usage-table" aria-label={`Usage by ${by}`}>
        <thead>
          <tr>
            <th>{words(by)}</th>
            <th className="number">Messages</th>
            <th className="number wide-only">In</th>
            <th className="number wide-only">Of that, cached</th>
            <th className="number wide-only">Out</th>
            <th className="number">Tokens</th>
            <th className="number">Cost</th>
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, shown).map(({ date, group, group: { totals } }, index) => (
            <tr key={index}>
              <td>
                {date && <small>{date}</small>}
                <GroupName group={group} />
              </td>
              <td className="number">{exact(totals.messages)}</td>
              <td className="number wide-only muted">{exact(totals.input)}</td>
              <td className="number wide-only muted">{exact(totals.cached)}</td>
              <td className="number wide-only muted">{exact(totals.output)}</td>
              <td className="number">{exact(tokensOf(totals))}</td>
              <td className="number">{costOf(totals)}</td>
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > shown && (
        <div className="padded">
          <Button onClick={() => setShown(shown + ROWS_AT_A_TIME)}>Show more</Button>
        </div>
      )}
    </>
  );
}
