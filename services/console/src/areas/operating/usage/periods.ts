/** The days that a report covers. They are in UTC, and written as `2026-03-01`. */

const DAY = 86_400_000;
const MOST_DAILY_BARS = 93;
const MOST_DAYS = 3660;

export const PERIODS = {
  week: "Last 7 days",
  recent: "Last 30 days",
  quarter: "Last 90 days",
  month: "This month",
  previous: "Last month",
  year: "Last 12 months",
  custom: "Choose days",
};

export type Unit = "day" | "month";

export interface Period {
  firstDay: string;
  lastDay: string;
}

const dayOf = (milliseconds: number) => new Date(milliseconds).toISOString().slice(0, 10);

export function periodOf(name: keyof typeof PERIODS, now: Date): Period {
  const [year, month, today] = [now.getUTCFullYear(), now.getUTCMonth(), now.getTime()];
  const first = {
    week: today - 6 * DAY,
    recent: today - 29 * DAY,
    quarter: today - 89 * DAY,
    month: Date.UTC(year, month),
    previous: Date.UTC(year, month - 1),
    year: Date.UTC(year, month - 11),
    custom: today - 29 * DAY,
  }[name];
  return { firstDay: dayOf(first), lastDay: dayOf(name === "previous" ? Date.UTC(year, month, 0) : today) };
}

function lengthOf({ firstDay, lastDay }: Period): number {
  return (Date.parse(lastDay) - Date.parse(firstDay)) / DAY + 1;
}

export function problemOf(period: Period): string | undefined {
  const isDay = (text: string) => !Number.isNaN(Date.parse(text)) && dayOf(Date.parse(text)) === text;
  if (!isDay(period.firstDay) || !isDay(period.lastDay)) return "Write each day as 2026-03-01.";
  if (lengthOf(period) < 1) return "The first day is after the last.";
  return lengthOf(period) > MOST_DAYS ? "A period can be at most ten years long." : undefined;
}

export function unitOf(period: Period): Unit {
  return lengthOf(period) > MOST_DAILY_BARS ? "month" : "day";
}

/** Each day or month of the period, as a report names it. */
export function datesOf(period: Period): string[] {
  const days = Array.from({ length: lengthOf(period) }, (_, index) =>
    dayOf(Date.parse(period.firstDay) + index * DAY),
  );
  return unitOf(period) === "day" ? days : [...new Set(days.map((day) => day.slice(0, 7)))];
}

export function dateTitle(date: string): string {
  const detail = date.length > 7 ? ({ day: "numeric" } as const) : ({ year: "numeric" } as const);
  return new Date(date).toLocaleDateString("en", { month: "short", timeZone: "UTC", ...detail });
}
