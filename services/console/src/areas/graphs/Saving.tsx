/** Reading and saving a graph, and saying why a save did not happen. */

import { Aborted, type Client, InvalidArgument, Unavailable } from "@retinue/client";
import type { Agent } from "@retinue/client/api/sessions/v1/agents_pb.js";
import { useQueryClient } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { isReachable } from "~/api/connection";
import { orNull, useAction } from "~/api/queries";
import { useStore } from "~/api/store";
import { setParameters } from "~/ui/address";
import { Button } from "~/ui/controls";
import { Diff } from "~/ui/Diff";
import { Scroller } from "~/ui/Page";
import { Notice, Problem } from "~/ui/states";
import type { Definition, Draft, Stored } from "./draft";
import { newGraph } from "./edits";

interface Conflict {
  /** What is live now. */
  theirs: Stored;
  theirYaml: string;
  mine: Definition;
  myYaml: string;
}

/** The live revision if `revision` is empty. A name that nothing has gives a new graph. */
export async function readGraph(client: Client, name: string, revision: string): Promise<Stored> {
  const live = (await orNull(client.agents.getAgent({ name })))?.agent;
  const shown = revision ? (await client.agents.getAgent({ name: `${name}@${revision}` })).agent : live;
  return storedOf(name, shown, live);
}

function storedOf(name: string, shown: Agent | undefined, live: Agent | undefined): Stored {
  const written = shown?.written ?? shown ?? newGraph(name);
  if (!written.graph) throw new Error(`${name} is an agent; give a graph's name, or a new one`);
  const definition = { ...written, graph: written.graph, revision: 0, installationWide: false };
  return { definition, revision: shown?.revision, live: live?.revision ?? 0 };
}

/** Gives the new revision, a conflict, or nothing if the graph has problems. */
async function store(
  client: Client,
  agent: Definition,
  base: number,
): Promise<number | Conflict | undefined> {
  const { name } = agent;
  const { problems, yaml } = await client.agents.checkAgent({ agent });
  if (problems.length) return undefined;
  try {
    const files = [{ name: `${name}.yaml`, text: yaml }];
    const { changes } = await client.agents.applyDefinitions({ files, baseRevisions: { [name]: base } });
    return changes[0]?.definition?.revision;
  } catch (error) {
    if (!(error instanceof Aborted)) throw error;
    const live = await orNull(client.agents.getAgent({ name, withYaml: true }));
    // It is the same if this save is a retry after a lost response.
    if (live?.writtenYaml === yaml) return live.agent?.revision;
    return {
      theirs: storedOf(name, live?.agent, live?.agent),
      theirYaml: live?.writtenYaml ?? "",
      mine: agent,
      myYaml: yaml,
    };
  }
}

export type Saving = ReturnType<typeof useSaving>;

export function useSaving(draft: Draft) {
  const queries = useQueryClient();
  const [conflict, setConflict] = useState<Conflict>();
  const [refused, setRefused] = useState<Definition>();
  const action = useAction(async (client, { value, base }: { value: Definition; base: number }) => {
    const outcome = draft.nameProblem ? undefined : await store(client, value, base);
    setRefused(outcome === undefined ? value : undefined);
    if (typeof outcome === "object") setConflict(outcome);
    if (typeof outcome !== "number") return undefined;
    setConflict(undefined);
    const { revision, live } = draft.get().stored;
    draft.markSaved(value, outcome);
    if (revision !== undefined && revision !== live) {
      queries.removeQueries({ queryKey: ["graph", value.name, ""] });
      if (!draft.isChanged) setParameters({ revision: "" });
    }
    return outcome;
  });

  /** Gives the revision that the draft now is, if it was saved. Only a `base` replaces someone else's. */
  function save(base = draft.get().stored.live): Promise<number | undefined> {
    draft.finishName();
    return action.mutateAsync({ value: draft.get().value, base }).catch(() => undefined);
  }

  function dropMine(): void {
    if (conflict) draft.open(conflict.theirs);
    setConflict(undefined);
  }

  return { save, dropMine, conflict, refused, setRefused, action };
}

/** Each notice goes when its cause does. */
export function SaveNotices({
  draft,
  saving,
  hasErrors,
}: {
  draft: Draft;
  saving: Saving;
  hasErrors: boolean;
}) {
  const { conflict, refused, setRefused, action } = saving;
  const { value } = draft.get();
  const isCutOff = action.error instanceof Unavailable && action.error.reason === "UNREACHABLE";
  const isBack = useStore(isReachable) && isCutOff;
  const isRefused = refused !== undefined && hasErrors;
  const isMended = refused !== undefined && refused !== value && !hasErrors;
  const isObsolete = isBack || (action.error instanceof InvalidArgument && action.variables?.value !== value);
  useEffect(() => {
    if (isMended) setRefused(undefined);
    if (isObsolete) action.reset();
  }, [isMended, isObsolete, setRefused, action.reset]);
  return (
    <>
      {isRefused && (
        <Notice tone="danger">Not saved: the graph has problems, which are marked in red.</Notice>
      )}
      <Problem error={action.error} />
      {conflict && (
        <div className="stack tight">
          <Notice tone="danger">
            {conflict.theirs.revision
              ? `Not saved: someone has made revision ${conflict.theirs.revision}.`
              : "Not saved: someone has deleted this graph."}{" "}
            {conflict.mine === value && "Yours would change these lines."}
          </Notice>
          {conflict.mine === value && (
            <Scroller label="Difference" className="conflict">
              <Diff before={conflict.theirYaml} after={conflict.myYaml} />
            </Scroller>
          )}
          <div className="row wrap">
            <Button look="danger" busy={action.isPending} onClick={() => saving.save(conflict.theirs.live)}>
              Save mine over it
            </Button>
            <Button onClick={saving.dropMine}>Drop mine</Button>
          </div>
        </div>
      )}
    </>
  );
}
