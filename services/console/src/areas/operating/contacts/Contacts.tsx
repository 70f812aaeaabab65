/** The people who may write to the agent over a channel. */

import { type Contact, Role } from "@retinue/client/api/contacts/v1/contacts_pb.js";
import { MousePointerClick, Plus, SearchX, Users } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { useAccount } from "~/api/account";
import { usePages } from "~/api/queries";
import { queryOf, setParameters, useParameters } from "~/ui/address";
import { Badge, Button, Search } from "~/ui/controls";
import { visible } from "~/ui/format";
import { Scroller, Split } from "~/ui/Page";
import { Empty, Loaded, MorePages } from "~/ui/states";
import { TabPage, tabPath } from "../tabs";
import { ContactDetail } from "./ContactDetail";
import { AddChannel, identityOf, StatusBadge } from "./channels";

export function Contacts({ id }: { id: string }) {
  const { can } = useAccount();
  const [isAdding, setAdding] = useState(false);
  const text = useParameters()("q");
  const search = queryOf({ q: text });
  const query = usePages(
    ["contacts", text.trim()],
    (client, pageToken) => client.contacts.listContacts({ query: text.trim(), pageToken, pageSize: 50 }),
    15,
  );
  const contacts = query.data?.pages.flatMap((page) => page.contacts) ?? [];
  const add = can("contacts.write") && (
    <Button look="primary" Icon={Plus} onClick={() => setAdding(true)}>
      New contact
    </Button>
  );
  const nothing = text ? (
    <Empty Icon={SearchX} title="No contact matches">
      The search looks at names, relationships, addresses and user ids.
    </Empty>
  ) : (
    <Empty Icon={Users} title="No contacts yet">
      A contact is someone who may write to the agent over a channel, such as SMS.
    </Empty>
  );
  const list = (
    <>
      <div className="toolbar">
        <Search label="Search contacts" value={text} onChange={(q) => setParameters({ q })} />
      </div>
      <Scroller label="List of contacts">
        <Loaded query={query}>
          {() =>
            contacts.length ? (
              <ul className="list">
                {contacts.map((each) => (
                  <li key={each.id}>
                    <Link
                      href={tabPath("contacts", each.id) + search}
                      aria-current={each.id === id || undefined}
                    >
                      <Summary contact={each} />
                    </Link>
                  </li>
                ))}
              </ul>
            ) : (
              nothing
            )
          }
        </Loaded>
        <MorePages query={query} />
      </Scroller>
    </>
  );
  const detail = id ? (
    <ContactDetail key={id} id={id} />
  ) : (
    contacts.length > 0 && <Empty Icon={MousePointerClick} title="Choose a contact" />
  );
  const back = { title: "All contacts", href: tabPath("contacts") + search };
  return (
    <TabPage tab="contacts" actions={add}>
      <Split list={list} detail={detail} shows={id ? "detail" : "list"} back={back} />
      {isAdding && <AddChannel onClose={() => setAdding(false)} />}
    </TabPage>
  );
}

function Summary({ contact: { displayName, role, channels } }: { contact: Contact }) {
  // The statuses go from the least strict to the most.
  const [mostOpen] = channels.toSorted((a, b) => a.status - b.status);
  return (
    <>
      <span className="row">
        <b className="truncate grow">{visible(displayName)}</b>
        {role === Role.GUARDIAN && <Badge tone="accent">Guardian</Badge>}
        {mostOpen && <StatusBadge channel={mostOpen} />}
      </span>
      <span className="row">
        <small className="truncate">
          {channels.map((each) => `${each.type} ${identityOf(each)}`).join(" · ")}
        </small>
      </span>
    </>
  );
}
