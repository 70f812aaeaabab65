import { SearchX } from "lucide-react";
import { useRead } from "~/api/queries";
import { sourceOf } from "~/conversation/messages";
import { Degraded, Reason } from "~/ui/Reason";
import { Empty, Loaded } from "~/ui/states";
import type { Target } from "./paths";

/** What an agent's search would find. */
export function Passages({
  target: { collection, installationWide },
  text,
}: {
  target: Target;
  text: string;
}) {
  const request = { collections: [collection], installationWide, query: text };
  const query = useRead(["knowledge", "search", request], (client) =>
    client.knowledge.searchKnowledge(request),
  );
  return (
    <div className="reading padded stack">
      <Degraded reasons={query.data?.degraded} />
      <Loaded query={query}>
        {({ hits }) =>
          hits.length ? (
            <>
              <small>
                The best passages that there are, even if none is relevant. Scores go from 0 to 1.
              </small>
              <ol className="card hits">
                {hits.map((hit) => (
                  <li key={hit.id}>
                    <b>{sourceOf(hit)}</b>
                    <p className="prose">{hit.text}</p>
                    <Reason of={hit} />
                  </li>
                ))}
              </ol>
            </>
          ) : (
            <Empty Icon={SearchX} title="Nothing was found">
              A search finds only the documents that are ready.
            </Empty>
          )
        }
      </Loaded>
    </div>
  );
}
