/** Numbers, times and codes, as people read them. */

import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import { installation } from "~/api/installation";

const PLAIN = new Intl.NumberFormat("en");
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const money = (digits: Intl.NumberFormatOptions) =>
  new Intl.NumberFormat("en", { style: "currency", currency: installation.currency, ...digits });
const LARGE_COST = money({ minimumFractionDigits: 2 });
const SMALL_COST = money({ maximumSignificantDigits: 2 });
// Control characters but for line ends and tabs, and those that hide or reorder text.
const HIDDEN =
  /(?![\n\t]|\r\n)[\p{Cc}\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]/gu;

export function count(value: number | bigint): string {
  return (value < 10_000 ? PLAIN : COMPACT).format(value);
}

export function plural(value: number | bigint, noun: string): string {
  return `${count(value)} ${noun}${Number(value) === 1 ? "" : "s"}`;
}

/** An absent cost is unknown, and not zero. */
export function cost(value: number | undefined): string {
  if (value === undefined) return "–";
  return (value > 0 && value < 0.1 ? SMALL_COST : LARGE_COST).format(value);
}

export function duration(milliseconds: number): string {
  const seconds = Math.round(milliseconds / 1000);
  if (milliseconds < 999.5) return `${Math.max(0, Math.round(milliseconds))} ms`;
  if (seconds < 60) return `${(milliseconds / 1000).toFixed(1)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min`;
}

/** A turn's feedback, from 0 to 1. The ends are thumbs down and up. */
export function scoreText(score: number): string {
  return { 0: "Bad", 1: "Good" }[score] ?? score.toFixed(2);
}

export function millisecondsOf(time: Timestamp | undefined): number {
  return time ? timestampMs(time) : 0;
}

/** `rate_limit` or `RATE_LIMIT` as `Rate limit`. */
export function words(code: string | undefined = ""): string {
  const text = code.replaceAll("_", " ").toLowerCase();
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** Retinue's messages begin in lower case, and have no full stop. A name such as `openai:gpt` keeps its case. */
export function sentence(message: string): string {
  return (
    message.replace(/^[a-z](?=[a-z']*,? )/, (first) => first.toUpperCase()) +
    (/[.?!…]$/.test(message) ? "" : ".")
  );
}

/** Spells out the characters that would make text look like something that it is not. */
export function visible(text: string): string {
  return text.replace(HIDDEN, (each) => `\\u{${each.codePointAt(0)?.toString(16)}}`);
}

/** The object in some JSON text, or undefined if it holds anything else. */
export function objectIn(text: string): Record<string, unknown> | undefined {
  try {
    const value = JSON.parse(text);
    return value && typeof value === "object" && !Array.isArray(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
