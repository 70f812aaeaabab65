/** What someone else saved during an edit, and the ways to go on. */

import { applyPatch, structuredPatch } from "diff";
import { useMemo } from "react";
import { Button } from "~/ui/controls";
import { Diff } from "~/ui/Diff";
import { Loaded, Notice } from "~/ui/states";
import { revisionText, type Standing, useDefinition } from "../common";
import { type Edit, editOf } from "./edits";

const MATCHING_MILLISECONDS = 300;

interface Props {
  agent: Standing;
  revision: number;
  edit: Edit;
  onChange: (edit: Edit) => void;
}

export function Conflict({ agent, revision, edit, onChange }: Props) {
  const query = useDefinition(agent.name, revision);
  const theirs = query.data?.writtenYaml;
  const merged = useMemo(() => theirs !== undefined && merge(edit, theirs), [edit, theirs]);
  const what = revision === agent.live ? "went live" : "was saved";
  return (
    <>
      <Notice tone="danger">
        While you were editing, {revisionText(revision)} {what}. Choose how to go on before you save.
      </Notice>
      <Loaded query={query}>
        {({ writtenYaml }) => {
          const goOnWith = (text: string) => () => onChange({ ...editOf(writtenYaml, agent), text });
          return (
            <>
              <h3>How it differs from what you started with</h3>
              <Diff before={edit.original} after={writtenYaml} />
              <div className="row wrap">
                {merged !== false && <Button onClick={goOnWith(merged)}>Keep both changes</Button>}
                <Button onClick={goOnWith(edit.text)}>Keep only mine</Button>
                <Button look="danger" onClick={goOnWith(writtenYaml)}>
                  Keep only theirs
                </Button>
              </div>
            </>
          );
        }}
      </Loaded>
    </>
  );
}

/** False if the two changes touch the same lines, or lines next to each other. */
function merge({ original, text }: Edit, theirs: string): string | false {
  const patch = structuredPatch("", "", original, theirs, "", "", {
    context: 1,
    timeout: MATCHING_MILLISECONDS,
  });
  return patch ? applyPatch(text, patch) : false;
}
