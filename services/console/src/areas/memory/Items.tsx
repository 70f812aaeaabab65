import { type Item, ItemStatus } from "@retinue/client/api/memory/v1/values_pb.js";
import { Brain, MousePointerClick } from "lucide-react";
import { Link } from "wouter";
import { usePages } from "~/api/queries";
import { queryOf, setParameters, useParameters } from "~/ui/address";
import { Time } from "~/ui/content";
import { Scroller, Split } from "~/ui/Page";
import { Empty, Loaded, MorePages } from "~/ui/states";
import { ItemBadges, KindOptions, kindNamed } from "./common";
import { ItemDetail } from "./ItemDetail";

const STATUSES = [
  { name: "", title: "Active", status: ItemStatus.ACTIVE },
  { name: "pending", title: "In a conflict", status: ItemStatus.PENDING_CLARIFICATION },
  { name: "superseded", title: "Superseded", status: ItemStatus.SUPERSEDED },
  { name: "any", title: "Any status", status: ItemStatus.UNSPECIFIED },
];

export function Items({ user, id }: { user: string; id?: string }) {
  const parameter = useParameters();
  const filters = { kind: parameter("kind"), status: parameter("status") };
  const status = STATUSES.find((each) => each.name === filters.status)?.status ?? ItemStatus.ACTIVE;
  const request = { user, kind: kindNamed(filters.kind), status };
  const query = usePages(
    ["memory", "items", request],
    (client, pageToken) => client.memory.listItems({ ...request, pageToken, pageSize: 50 }),
    10,
  );
  const items = query.data?.pages.flatMap((page) => page.items) ?? [];
  const kept = queryOf({ user, ...filters });
  const bound = (name: keyof typeof filters) => ({
    value: filters[name],
    onChange: (event: { target: { value: string } }) => setParameters({ [name]: event.target.value }),
  });
  const list = (
    <>
      <div className="toolbar">
        <select aria-label="Kind of item" {...bound("kind")}>
          <option value="">Any kind</option>
          <KindOptions />
        </select>
        <select aria-label="Status" {...bound("status")}>
          {STATUSES.map(({ name, title }) => (
            <option key={name} value={name}>
              {title}
            </option>
          ))}
        </select>
      </div>
      <Scroller label="List of items">
        <Loaded query={query}>
          {() =>
            items.length ? (
              <ul className="list items">
                {items.map((item) => (
                  <Row
                    key={item.id}
                    item={item}
                    href={`/memory/items/${item.id}${kept}`}
                    isCurrent={item.id === id}
                  />
                ))}
              </ul>
            ) : (
              <Empty Icon={Brain} title={filters.kind || filters.status ? "No item matches" : "No items yet"}>
                An item is a statement that a model distilled from a conversation, or that someone added.
              </Empty>
            )
          }
        </Loaded>
        <MorePages query={query} />
      </Scroller>
    </>
  );
  const detail = id ? (
    <ItemDetail key={id} user={user} id={id} />
  ) : (
    items.length > 0 && <Empty Icon={MousePointerClick} title="Choose an item to see where it came from" />
  );
  const back = { title: "All items", href: `/memory${kept}` };
  return <Split list={list} detail={detail} shows={id ? "detail" : "list"} back={back} even />;
}

function Row({ item, href, isCurrent }: { item: Item; href: string; isCurrent: boolean }) {
  return (
    <li>
      <Link href={href} aria-current={isCurrent || undefined}>
        <p>{item.statement}</p>
        <span className="row wrap">
          <ItemBadges item={item} />
          <small className="truncate grow">{item.subject}</small>
          <small>
            <Time at={item.validFrom} />
          </small>
        </span>
      </Link>
    </li>
  );
}
