/** Draws the draft, and turns what the pointer and the arrow keys do into changes. */

import type { GraphNode } from "@retinue/client/api/sessions/v1/agents_pb.js";
import {
  Background,
  BaseEdge,
  type Connection,
  type Edge,
  type EdgeChange,
  type EdgeProps,
  Handle,
  MarkerType,
  type Node,
  type NodeChange,
  type NodeProps,
  Panel,
  Position,
  ReactFlow,
  useReactFlow,
} from "@xyflow/react";
import { Bot, Flag, Maximize, MessageCircleQuestionMark, Wrench, ZoomIn, ZoomOut } from "lucide-react";
import { useEffect, useEffectEvent, useMemo, useRef, useState } from "react";
import { Button, Spinner } from "~/ui/controls";
import { words } from "~/ui/format";
import type { Draft } from "./draft";
import { connect, setPositions, startOf } from "./edits";
import { arrowsOf, type Course, courseOf, type Point, plan, positionsOf, SIZE } from "./layout";
import { type GraphProblem, problemsAt } from "./problems";
import type { NodeState } from "./visits";

export const ICONS = { agent: Bot, tool: Wrench, question: MessageCircleQuestionMark, done: Flag };
const MARGIN = 28;
const ZOOM = { minZoom: 0.1, maxZoom: 2 };

type Box = Node<{ node: GraphNode; isStart: boolean; state?: NodeState; problems: GraphProblem[] }>;
type Line = Edge<{ course: Course }>;

interface Props {
  draft: Draft;
  isEditable: boolean;
  problems: GraphProblem[];
  states?: Map<string, NodeState>;
}

export function Canvas({ draft, isEditable, problems, states }: Props) {
  const { value, selected } = draft.get();
  const { graph } = value;
  const [dragged, setDragged] = useState<{ index: number; position: Point }>();
  const arrows = arrowsOf(graph);
  const structure = JSON.stringify([graph.nodes.length, arrows]);
  const automatic = useMemo(() => plan(...(JSON.parse(structure) as Parameters<typeof plan>)), [structure]);
  const resting = positionsOf(graph, automatic.positions);
  const positions = resting.map((each, index) => (index === dragged?.index ? dragged.position : each));

  const boxes = graph.nodes.map((node, index): Box => {
    const [state, own] = [states?.get(node.name), problemsAt(problems, { kind: "node", index })];
    return {
      id: `${index}`,
      position: positions[index] as Point,
      ...SIZE,
      measured: SIZE,
      selected: selected?.kind === "node" && selected.index === index,
      ariaLabel: `Node ${node.name}`,
      data: { node, isStart: node.name === startOf(graph), state, problems: own },
    };
  });
  const lines = arrows.flatMap((each, index): Line[] => {
    const [{ edge, arrow, from, to, label }, route] = [each, automatic.routes[index]];
    if (!route) return [];
    const isSelected =
      selected?.kind === "edge" && selected.index === edge && (selected.arrow ?? arrow) === arrow;
    const isFaulty = problemsAt(problems, { kind: "edge", index: edge }).length > 0;
    const color = `var(--${isSelected ? "accent" : isFaulty ? "danger" : "series-8"})`;
    return [
      {
        id: `${edge}.${arrow}`,
        source: `${from}`,
        target: `${to}`,
        label,
        selected: isSelected,
        className: isFaulty ? "faulty" : undefined,
        ariaLabel: `Arrow from ${graph.nodes[from]?.name} to ${graph.nodes[to]?.name}`,
        style: { stroke: color },
        markerEnd: {
          type: MarkerType.ArrowClosed,
          color,
          width: 22,
          height: 22,
          markerUnits: "userSpaceOnUse",
        },
        data: { course: courseOf(each, route, positions) },
      },
    ];
  });

  const corners = positions.flatMap(({ x, y }) => [
    { x, y },
    { x: x + SIZE.width, y: y + SIZE.height },
  ]);
  const extent = [...corners, ...lines.flatMap((line) => line.data?.course.extent ?? [])];
  const { holder, fit } = useFit(
    extent,
    graph.nodes.length,
    resting === automatic.positions && arrows.length,
  );
  const { zoomIn, zoomOut } = useReactFlow();

  function onNodesChange(changes: Iterable<NodeChange<Box>>): void {
    for (const change of changes) {
      if (change.type === "select" && change.selected)
        draft.select({ kind: "node", index: Number(change.id) });
      if (change.type !== "position" || !change.position) continue;
      const index = Number(change.id);
      const position = { x: Math.round(change.position.x), y: Math.round(change.position.y) };
      setDragged(change.dragging ? { index, position } : undefined);
      // The others are pinned where they are, so that a later change of structure does not move them under it.
      if (!change.dragging) draft.change((each) => setPositions(each, resting.with(index, position)));
    }
  }

  function onEdgesChange(changes: Iterable<EdgeChange<Line>>): void {
    for (const change of changes) {
      if (change.type !== "select" || !change.selected) continue;
      const [index = 0, arrow] = change.id.split(".").map(Number);
      draft.select({ kind: "edge", index, arrow });
    }
  }

  function onConnect({ source, target }: Connection): void {
    draft.add((each) => {
      const [from = "", to = ""] = [source, target].map((id) => each.nodes[Number(id)]?.name);
      return connect(each, from, to);
    });
  }

  return (
    <section ref={holder} className="graph-canvas" aria-label="Diagram">
      <ReactFlow
        nodes={boxes}
        edges={lines}
        nodeTypes={NODE_TYPES}
        edgeTypes={EDGE_TYPES}
        onNodesChange={onNodesChange}
        onEdgesChange={onEdgesChange}
        onConnect={onConnect}
        onPaneClick={() => draft.select(undefined)}
        onKeyDown={(event) => event.key === "Escape" && draft.select(undefined)}
        nodesDraggable={isEditable}
        nodesConnectable={isEditable}
        connectOnClick={false}
        deleteKeyCode={null}
        selectionKeyCode={null}
        multiSelectionKeyCode={null}
        panActivationKeyCode={null}
        {...ZOOM}
      >
        <Background gap={20} />
        <Panel position="bottom-left" className="row zoom">
          <Button small Icon={ZoomIn} aria-label="Zoom in" onClick={() => zoomIn()} />
          <Button small Icon={ZoomOut} aria-label="Zoom out" onClick={() => zoomOut()} />
          <Button small Icon={Maximize} aria-label="Show all" onClick={fit} />
        </Panel>
      </ReactFlow>
    </section>
  );
}

/** Shows the whole graph when the width or the nodes change, or the arrows of an automatic layout. */
function useFit(extent: Point[], nodeCount: number, automaticArrows: number | false) {
  const holder = useRef<HTMLElement>(null);
  const { setViewport, viewportInitialized } = useReactFlow();
  function fit(): void {
    if (!holder.current || !extent.length) return;
    const { clientWidth, clientHeight } = holder.current;
    const [xs, ys] = [extent.map(({ x }) => x), extent.map(({ y }) => y)];
    const [left, right, top, bottom] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
    const filling = Math.min(
      (clientWidth - 2 * MARGIN) / (right - left),
      (clientHeight - 2 * MARGIN) / (bottom - top),
    );
    const zoom = Math.max(ZOOM.minZoom, Math.min(1, filling));
    setViewport({
      x: (clientWidth - zoom * (left + right)) / 2,
      y: (clientHeight - zoom * (top + bottom)) / 2,
      zoom,
    });
  }
  const refit = useEffectEvent(fit);
  useEffect(() => {
    if (viewportInitialized && nodeCount) refit();
  }, [viewportInitialized, nodeCount]);
  useEffect(() => {
    if (automaticArrows !== false) refit();
  }, [automaticArrows]);
  useEffect(() => {
    let width = 0;
    const observer = new ResizeObserver(([entry]) => {
      if (entry?.contentRect.width !== width) refit();
      width = entry?.contentRect.width ?? 0;
    });
    if (holder.current) observer.observe(holder.current);
    return () => observer.disconnect();
  }, []);
  return { holder, fit };
}

function NodeBox({ data: { node, isStart, state, problems }, isConnectable }: NodeProps<Box>) {
  const { name, kind } = node;
  const Icon = ICONS[kind.case ?? "agent"];
  const detail = kind.case === "done" ? "Ends the run" : kind.value;
  const mayLeave = isConnectable && kind.case !== "done";
  return (
    <div
      className={`graph-node kind-${kind.case}`}
      data-state={state}
      data-problem={problems[0]?.tone}
      title={[name, ...problems.map((each) => each.message)].join("\n")}
    >
      {state === "running" || state === "retrying" ? <Spinner /> : <Icon />}
      <div className="grow">
        <div className="row">
          <b className="truncate grow">{name}</b>
          {(state || isStart) && <span className="mark">{words(state ?? "start")}</span>}
        </div>
        <div className="detail truncate">{problems[0]?.message ?? detail}</div>
      </div>
      <Handle type="target" position={Position.Top} isConnectableStart={false} />
      <Handle type="source" position={Position.Bottom} isConnectable={mayLeave} />
    </div>
  );
}

function EdgeLine({ data, label, markerEnd, style }: EdgeProps<Line>) {
  if (!data) return null;
  const { path, labelAt } = data.course;
  return (
    <BaseEdge
      {...{ path, label, markerEnd, style }}
      labelX={labelAt.x}
      labelY={labelAt.y}
      labelBgPadding={[5, 2]}
      labelBgBorderRadius={4}
    />
  );
}

const NODE_TYPES = { default: NodeBox };
const EDGE_TYPES = { default: EdgeLine };
