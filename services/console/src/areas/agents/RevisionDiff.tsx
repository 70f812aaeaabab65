import { useRead } from "~/api/queries";
import { Patch } from "~/ui/Diff";
import { Loaded } from "~/ui/states";
import { reference } from "./addresses";

/** How two revisions differ, with what they inherit. */
export function RevisionDiff({ name, before, after }: { name: string; before: number; after: number }) {
  const request = { before: reference(name, before), after: reference(name, after) };
  const query = useRead(["agents", "diff", request], (client) => client.agents.diffRevisions(request));
  return (
    <Loaded query={query}>
      {({ diff }) =>
        diff ? (
          <Patch patch={diff.slice(diff.indexOf("\n@@") + 1)} />
        ) : (
          <p className="muted">They are the same.</p>
        )
      }
    </Loaded>
  );
}
