/** The definition that is being edited, with what is selected in it and what can be undone. */

import { clone, equals } from "@bufbuild/protobuf";
import type { Client } from "@retinue/client";
import { type Agent, AgentSchema, type Graph } from "@retinue/client/api/sessions/v1/agents_pb.js";
import { Store } from "~/api/store";
import { nameProblem, type Place, remove, rename } from "./edits";

const UNDOABLE = 200;

export type Definition = Agent & { graph: Graph };

export interface Stored {
  definition: Definition;
  /** Its revision: 0 if it is built in, and undefined if it has never been saved. */
  revision?: number;
  /** The revision that was live when it was read, which a save expects to replace. */
  live: number;
}

export interface DraftState {
  stored: Stored;
  value: Definition;
  earlier: Definition[];
  later: Definition[];
  selected?: Place;
  /** A name that is being typed for the selected node. The graph gets it only once it is complete and free. */
  typedName?: string;
}

export class Draft extends Store<DraftState> {
  #typedIn?: string;

  constructor(stored: Stored) {
    super(opened(stored));
  }

  get isChanged(): boolean {
    const { value, stored, typedName } = this.get();
    return typedName !== undefined || !equals(AgentSchema, value, stored.definition);
  }

  get nameProblem(): string {
    const { value, selected, typedName } = this.get();
    return selected && typedName !== undefined ? nameProblem(value.graph, selected.index, typedName) : "";
  }

  open(stored: Stored): void {
    this.#typedIn = undefined;
    this.set(opened(stored));
  }

  /** Whatever was changed during the save stays a change. */
  markSaved(definition: Definition, revision: number): void {
    this.#update({ stored: { definition, revision, live: revision } });
  }

  /** Changes that are typed into one `field` in a row are undone together. */
  change(edit: (graph: Graph, definition: Definition) => unknown, field?: string): void {
    const { value, earlier } = this.get();
    const changed = clone(AgentSchema, value) as Definition;
    edit(changed.graph, changed);
    if (equals(AgentSchema, value, changed)) return;
    const continues = field !== undefined && field === this.#typedIn;
    this.#typedIn = field;
    this.#update({
      value: changed,
      earlier: continues ? earlier : [...earlier.slice(-UNDOABLE), value],
      later: [],
    });
  }

  remove(place: Place): void {
    this.select(undefined);
    this.change((graph) => remove(graph, place));
  }

  /** What `edit` has added is selected. */
  add(edit: (graph: Graph) => Place): void {
    this.select(undefined);
    let place: Place | undefined;
    this.change((graph) => {
      place = edit(graph);
    });
    this.select(place);
  }

  select(selected: Place | undefined): void {
    this.finishName();
    this.#typedIn = undefined;
    this.#update({ selected, typedName: undefined });
  }

  typeName(typedName: string): void {
    this.#update({ typedName });
  }

  finishName(): void {
    const { value, selected, typedName } = this.get();
    const node = selected && value.graph.nodes[selected.index];
    if (!node || typedName === undefined || this.nameProblem) return;
    this.change((graph) => rename(graph, node.name, typedName));
    this.#update({ typedName: undefined });
  }

  undo(): void {
    const { value, earlier, later } = this.get();
    this.#travel(earlier.at(-1), earlier.slice(0, -1), [...later, value]);
  }

  redo(): void {
    const { value, earlier, later } = this.get();
    this.#travel(later.at(-1), [...earlier, value], later.slice(0, -1));
  }

  #travel(value: Definition | undefined, earlier: Definition[], later: Definition[]): void {
    if (!value) return;
    const now = this.get();
    const selected = shapeOf(value.graph) === shapeOf(now.value.graph) ? now.selected : undefined;
    this.#typedIn = undefined;
    this.#update({ value, earlier, later, selected, typedName: undefined });
  }

  #update(change: Partial<DraftState>): void {
    this.set({ ...this.get(), ...change });
  }
}

function opened(stored: Stored): DraftState {
  return { stored, value: stored.definition, earlier: [], later: [] };
}

/** While this stays the same, a `Place` means the same node or arrow. */
export function shapeOf({ nodes, edges }: Graph): string {
  return `${nodes.length}:${edges.map((edge) => edge.targets.length)}`;
}

let kept: { client?: Client; drafts: Map<string, Draft> } = { drafts: new Map() };

/** Unsaved changes outlast a visit to another view, but not the sign-in. */
export function draftFor(client: Client, address: string, stored: Stored): Draft {
  if (kept.client !== client) kept = { client, drafts: new Map() };
  const earlier = kept.drafts.get(address);
  const draft = earlier?.isChanged ? earlier : new Draft(stored);
  kept.drafts.set(address, draft);
  return draft;
}

addEventListener("beforeunload", (event) => {
  if ([...kept.drafts.values()].some((draft) => draft.isChanged)) event.preventDefault();
});
