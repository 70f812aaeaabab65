import type { Hit } from "@retinue/client/api/memory/v1/values_pb.js";
import { SearchX } from "lucide-react";
import { Link } from "wouter";
import { useRead } from "~/api/queries";
import { setParameters, useParameters } from "~/ui/address";
import { Time } from "~/ui/content";
import { Badge, Filter } from "~/ui/controls";
import { Scroller } from "~/ui/Page";
import { Degraded, Reason } from "~/ui/Reason";
import { Empty, Loaded } from "~/ui/states";
import { ItemBadges, keyOf, Said } from "./common";
import { ForgetMessage } from "./Messages";
import { itemPath } from "./paths";

export function Hits({ user, text }: { user: string; text: string }) {
  const project = useParameters()("project");
  const request = { user, query: text, project: project.trim(), limit: 20 };
  const query = useRead(["memory", "search", request], (client) => client.memory.searchMemory(request));
  return (
    <Scroller label="Search results">
      <div className="reading padded stack">
        <div className="row wrap hits-heading">
          <small>Items and messages, best first. A search also offers what is merely recent or nearby.</small>
          <Filter
            label="Also search a project"
            value={project}
            onChange={(value) => setParameters({ project: value })}
          />
        </div>
        <Degraded reasons={query.data?.degraded} />
        <Loaded query={query}>
          {({ hits }) =>
            hits.length ? (
              <ol className="card hits">
                {hits.map((hit) => (
                  <li key={hit.found.case === "segment" ? keyOf(hit.found.value) : hit.found.value?.id}>
                    <Found user={user} hit={hit} />
                    <Reason of={hit} />
                  </li>
                ))}
              </ol>
            ) : (
              <Empty Icon={SearchX} title="Nothing was found" />
            )
          }
        </Loaded>
      </div>
    </Scroller>
  );
}

function Found({ user, hit: { found, outdated } }: { user: string; hit: Hit }) {
  if (!found.case) return null;
  if (found.case === "segment") {
    return (
      <Said segment={found.value}>
        {outdated && <Badge tone="warning">Partly out of date</Badge>}
        <ForgetMessage user={user} segment={found.value} />
      </Said>
    );
  }
  return (
    <>
      <div className="row wrap">
        <b>Item</b>
        <ItemBadges item={found.value} />
        <small>
          <Time at={found.value.validFrom} />
        </small>
      </div>
      <Link href={itemPath(user, found.value.id)} className="prose">
        {found.value.statement}
      </Link>
    </>
  );
}
