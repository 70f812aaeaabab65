/** Where nodes and arrows are drawn. Moving a node changes only its own arrows, which keep their bends. */

import { graphlib, layout } from "@dagrejs/dagre";
import type { Graph } from "@retinue/client/api/sessions/v1/agents_pb.js";
import type { GraphEdge } from "@retinue/client/api/sessions/v1/graphs_pb.js";
import { whenAsTyped } from "./json";

export const SIZE = { width: 200, height: 56 };
const LABEL_CHARACTERS = 28;
const CHARACTER_WIDTH = 6.5;
const LOOP_WIDTH = 50;
const CORNER = 28;

export interface Point {
  x: number;
  y: number;
}

export interface Arrow {
  edge: number;
  /** Its index among the edge's targets. */
  arrow: number;
  /** Indexes of nodes. */
  from: number;
  to: number;
  label: string;
}

/** A bend, relative to the straight line between two nodes: how far along it, and how many pixels beside it. */
interface Bend {
  along: number;
  beside: number;
}

export interface Plan {
  positions: Point[];
  routes: { bends: Bend[]; label: Bend }[];
}

export function arrowsOf({ nodes, edges }: Graph): Arrow[] {
  const indexOf = (name: string) => nodes.findIndex((node) => node.name === name);
  return edges.flatMap((each, edge) =>
    each.targets.map((target, arrow) => {
      return { edge, arrow, from: indexOf(each.source), to: indexOf(target), label: labelOf(each) };
    }),
  );
}

function labelOf({ condition }: GraphEdge): string {
  const words = { fits: "fits a schema", otherwise: "otherwise", onFailure: "on failure" };
  const label =
    condition.case === "when" ? whenAsTyped(condition.value) : condition.case && words[condition.case];
  const line = (label ?? "").replace(/\s+/g, " ");
  return line.length > LABEL_CHARACTERS ? `${line.slice(0, LABEL_CHARACTERS - 1)}…` : line;
}

/** The automatic layout. It depends on the graph's structure alone, and not on where nodes were put. */
export function plan(nodeCount: number, arrows: Arrow[]): Plan {
  const graph = new graphlib.Graph({ multigraph: true }).setGraph({ nodesep: 44, ranksep: 44, edgesep: 48 });
  for (let index = 0; index < nodeCount; index++) graph.setNode(`${index}`, { ...SIZE });
  arrows.forEach(({ from, to, label }, index) => {
    const room = { width: CHARACTER_WIDTH * label.length + 1, height: label ? 18 : 1, labelpos: "c" };
    if (from !== to) graph.setEdge(`${from}`, `${to}`, room, `${index}`);
  });
  layout(graph);
  const positions = Array.from({ length: nodeCount }, (_, index) => {
    const { x, y } = graph.node(`${index}`);
    return { x: Math.round(x - SIZE.width / 2), y: Math.round(y - SIZE.height / 2) };
  });
  const routes = arrows.map(({ from, to }, index) => {
    if (from === to) return { bends: [], label: { along: 0, beside: 0 } };
    const line = lineBetween(positions[from] as Point, positions[to] as Point);
    const { points, x, y } = graph.edge(`${from}`, `${to}`, `${index}`);
    return { bends: (points as Point[]).slice(1, -1).map(line.bendAt), label: line.bendAt({ x, y }) };
  });
  return { positions, routes };
}

/** Once some nodes have been put somewhere, the others go below them. */
export function positionsOf({ nodes }: Graph, automatic: Point[]): Point[] {
  const placed = nodes.flatMap(({ position }) => position ?? []);
  if (!placed[0]) return automatic;
  const { x } = placed[0];
  let lowest = Math.max(...placed.map(({ y }) => y));
  return nodes.map(({ position }) => {
    if (position) return { x: position.x, y: position.y };
    lowest += 2 * SIZE.height;
    return { x, y: lowest };
  });
}

export interface Course {
  path: string;
  labelAt: Point;
  /** The path and its label lie within these. */
  extent: Point[];
}

export function courseOf(
  { from, to, label }: Arrow,
  route: Plan["routes"][number],
  positions: Point[],
): Course {
  const [source, target] = [positions[from], positions[to]] as [Point, Point];
  const halfLabel = (CHARACTER_WIDTH * label.length) / 2;
  const course = (points: Point[], labelAt: Point) => ({
    path: curveThrough(points),
    labelAt,
    extent: [...points, ...[-halfLabel, halfLabel].map((aside) => ({ ...labelAt, x: labelAt.x + aside }))],
  });
  if (from === to) {
    const at = (right: number, down: number) => ({ x: source.x + SIZE.width + right, y: source.y + down });
    const [top, bottom] = [12, SIZE.height - 12];
    const points = [at(0, top), at(LOOP_WIDTH, top), at(LOOP_WIDTH, bottom), at(0, bottom)];
    return course(points, at(LOOP_WIDTH + halfLabel + 6, SIZE.height / 2));
  }
  const line = lineBetween(source, target);
  const bends = route.bends
    .map(line.pointAt)
    .filter((each) => !covers(source, each) && !covers(target, each));
  const start = borderTowards(source, bends[0] ?? centreOf(target));
  const end = borderTowards(target, bends.at(-1) ?? centreOf(source));
  return course([start, ...bends, end], line.pointAt(route.label));
}

function lineBetween(source: Point, target: Point) {
  const start = centreOf(source);
  const [dx, dy] = [target.x - source.x, target.y - source.y];
  const length = Math.hypot(dx, dy) || 1;
  return {
    bendAt: ({ x, y }: Point): Bend => ({
      along: ((x - start.x) * dx + (y - start.y) * dy) / length ** 2,
      beside: ((y - start.y) * dx - (x - start.x) * dy) / length,
    }),
    pointAt: ({ along, beside }: Bend): Point => ({
      x: start.x + along * dx - (beside * dy) / length,
      y: start.y + along * dy + (beside * dx) / length,
    }),
  };
}

const centreOf = ({ x, y }: Point): Point => ({ x: x + SIZE.width / 2, y: y + SIZE.height / 2 });

function covers(node: Point, { x, y }: Point): boolean {
  return x >= node.x && x <= node.x + SIZE.width && y >= node.y && y <= node.y + SIZE.height;
}

function borderTowards(node: Point, point: Point): Point {
  const { x, y } = centreOf(node);
  const [dx, dy] = [point.x - x, point.y - y];
  if (Math.abs(dy) > SIZE.height / 2 + 10 && Math.abs(dx) < SIZE.width / 2 + CORNER) {
    // Arrows that come from above or below spread out along that side.
    const reach = SIZE.width / 2 - CORNER;
    return { x: x + Math.max(-reach, Math.min(reach, 0.7 * dx)), y: y + (Math.sign(dy) * SIZE.height) / 2 };
  }
  const scale = Math.max((2 * Math.abs(dx)) / SIZE.width, (2 * Math.abs(dy)) / SIZE.height) || 1;
  return { x: x + dx / scale, y: y + dy / scale };
}

/** Each bend becomes a curve from the middle of one stretch to the middle of the next. */
function curveThrough(points: Point[]): string {
  const text = ({ x, y }: Point) => `${x.toFixed(1)},${y.toFixed(1)}`;
  const middle = (a: Point, b: Point) => text({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });
  const steps = points.map((point, index) => {
    const [before, after] = [points[index - 1], points[index + 1]];
    if (!before || !after) return (before ? "L" : "M") + text(point);
    return `L${middle(before, point)} Q${text(point)} ${middle(point, after)}`;
  });
  return steps.join(" ");
}
