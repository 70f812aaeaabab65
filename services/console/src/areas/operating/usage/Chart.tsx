/** A chart of stacked bars. It is a picture: the tables hold its figures for a keyboard or a screen reader. */

import { useState } from "react";
import { visible } from "~/ui/format";
import { dateTitle } from "./periods";
import type { Group, Report, Totals } from "./report";

const MOST_GRID_LINES = 4;
const DATE_LABELS = 4;

interface Props {
  title: string;
  report: Report;
  measure: (totals: Totals) => number;
  format: (value: number) => string;
  /** The smallest step of the axis. */
  leastStep: number;
}

export function Chart({ title, report: { dates, series, unit }, measure, format, leastStep }: Props) {
  const [pointed, setPointed] = useState<string>();
  const bars = dates.map((date) => {
    const parts = series.flatMap((group) => {
      const totals = group.byDate.get(date);
      return totals && measure(totals) > 0 ? [{ group, value: measure(totals) }] : [];
    });
    return { date, parts, total: parts.reduce((sum, part) => sum + part.value, 0) };
  });
  const highest = bars.reduce((best, bar) => (bar.total > best.total ? bar : best));
  const step = roundUp(Math.max(highest.total / MOST_GRID_LINES, leastStep));
  const lines = Math.max(1, Math.ceil(highest.total / step));
  const labelEvery = Math.ceil(dates.length / DATE_LABELS);
  const isLabelled = (index: number) => (dates.length - 1 - index) % labelEvery === labelEvery >> 1;
  const peak = highest.total ? `highest on ${dateTitle(highest.date)}, at ${format(highest.total)}` : "none";
  return (
    <div className="card stack usage-chart">
      <h2>{title}</h2>
      <div className="usage-plot" role="img" aria-label={`${title} by ${unit}: ${peak}`}>
        <div className="usage-axis">
          {Array.from({ length: lines + 1 }, (_, index) => (
            <small key={index}>{format((lines - index) * step)}</small>
          ))}
        </div>
        <div
          className="usage-bars"
          style={{ backgroundSize: `100% ${100 / lines}%` }}
          onPointerLeave={(event) => event.pointerType === "mouse" && setPointed(undefined)}
        >
          {bars.map(({ date, parts, total }, index) => (
            <div key={date} onPointerEnter={() => setPointed(date)}>
              <div className="usage-bar" style={{ height: `${(100 * total) / (lines * step)}%` }}>
                {parts.map(({ group, value }) => (
                  <span
                    key={group.colour}
                    style={{ height: `${(100 * value) / total}%`, background: group.colour }}
                  />
                ))}
              </div>
              {isLabelled(index) && <small className="usage-date">{dateTitle(date)}</small>}
            </div>
          ))}
          {bars.map(
            ({ date, parts, total }, index) =>
              date === pointed && (
                <div key={`tip ${date}`} className="usage-tip" style={besideBar(index, dates.length)}>
                  <p className="row">
                    <b className="grow">{dateTitle(date)}</b> <b>{format(total)}</b>
                  </p>
                  {parts.map(({ group, value }) => (
                    <p key={group.colour} className="row">
                      <GroupName group={group} /> {format(value)}
                    </p>
                  ))}
                </div>
              ),
          )}
        </div>
      </div>
    </div>
  );
}

export function GroupName({ group }: { group: Group }) {
  return (
    <span className="row grow">
      <span className="usage-swatch" style={{ background: group.colour }} />
      <span className="truncate" title={group.name}>
        {visible(group.name)}
      </span>
    </span>
  );
}

/** On the side that has more room. */
function besideBar(index: number, bars: number) {
  return 2 * index + 1 < bars
    ? { left: `min(${(100 * (index + 1)) / bars}%, 50%)` }
    : { right: `min(${100 - (100 * index) / bars}%, 50%)` };
}

/** To 1, 2 or 5 times a power of ten. */
function roundUp(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((factor) => factor * power >= value) ?? 10);
}
