/** The tool calls that may or may not have taken effect. */

import { CallState, type LedgerEntry } from "@retinue/client/api/execution/v1/execution_pb.js";
import { CircleCheck, MousePointerClick } from "lucide-react";
import { useEffect } from "react";
import { Link, useLocation } from "wouter";
import { usePages } from "~/api/queries";
import { queryOf, useParameters } from "~/ui/address";
import { Time } from "~/ui/content";
import { Scroller, Split } from "~/ui/Page";
import { Empty, Loaded, Loading, MorePages } from "~/ui/states";
import { useAllTenants } from "../choices";
import { TabPage, tabPath } from "../tabs";
import { UnknownCall } from "./UnknownCall";

const idOf = ({ key }: LedgerEntry) => `${key?.session}/${key?.turn}/${key?.step}/${key?.position}`;

export function UnknownOutcomes({ id }: { id: string }) {
  const [, navigate] = useLocation();
  const [allTenants, tenantSelect] = useAllTenants("all");
  const search = queryOf({ tenants: useParameters()("tenants") });
  const query = usePages(
    ["unknown calls", allTenants],
    async ({ execution }, pageToken) =>
      allTenants
        ? execution.listCalls({ state: CallState.UNKNOWN, pageToken, pageSize: 50 })
        : execution.listUnknownCalls({ pageToken, pageSize: 50 }),
    5,
  );
  const calls = query.data?.pages.flatMap((page) => page.calls) ?? [];
  const chosen = calls.find((each) => idOf(each) === id);
  const back = { title: "All unknown outcomes", href: tabPath("unknown") + search };

  // An address may name a call on a later page.
  const isSearching = Boolean(id) && !chosen && query.hasNextPage;
  useEffect(() => {
    if (isSearching && !query.isFetching && !query.error) query.fetchNextPage();
  }, [isSearching, query]);

  function detail() {
    if (chosen) return <UnknownCall key={id} entry={chosen} onSettled={() => navigate(back.href)} />;
    if (isSearching) return <Loading />;
    if (!id) return <Empty Icon={MousePointerClick} title="Choose a call to look into" />;
    return (
      <Empty Icon={CircleCheck} title="This call is not on the list">
        It has been settled, or is another tenant's.
      </Empty>
    );
  }

  const list = (
    <Scroller label="Calls with an unknown outcome">
      <ul className="list">
        {calls.map((each) => (
          <li key={idOf(each)}>
            <Link href={tabPath("unknown", idOf(each)) + search} aria-current={each === chosen || undefined}>
              <span className="row">
                <b className="truncate grow">{each.tool}</b>
                <small>
                  <Time at={each.startTime} />
                </small>
              </span>
              <span className="row">
                <small className="truncate">
                  {allTenants && `${each.tenant} · `}
                  {each.key?.session}
                </small>
              </span>
            </Link>
          </li>
        ))}
      </ul>
      <MorePages query={query} />
    </Scroller>
  );
  return (
    <TabPage tab="unknown" actions={tenantSelect}>
      <Loaded query={query}>
        {() =>
          calls.length || id ? (
            <Split list={list} detail={detail()} shows={id ? "detail" : "list"} back={back} />
          ) : (
            <Empty Icon={CircleCheck} tone="success" title="Every outcome is known">
              A call appears here if it was cut off, so that it may or may not have taken effect.
            </Empty>
          )
        }
      </Loaded>
    </TabPage>
  );
}
