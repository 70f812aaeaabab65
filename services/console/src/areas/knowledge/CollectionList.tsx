import type { Collection } from "@retinue/client/api/memory/v1/knowledge_pb.js";
import { Library, Plus } from "lucide-react";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import { useAccount } from "~/api/account";
import { usePages } from "~/api/queries";
import { Badge, Button, Checkbox, Field } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { count } from "~/ui/format";
import { Page, Scroller } from "~/ui/Page";
import { Empty, Loaded, MorePages, Notice } from "~/ui/states";
import { collectionPath } from "./paths";

const NAME = /^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$/;

export function CollectionList() {
  const { can } = useAccount();
  const [isNaming, setNaming] = useState(false);
  const query = usePages(
    ["knowledge"],
    (client, pageToken) => client.knowledge.listCollections({ pageToken }),
    4,
  );
  const collections = query.data?.pages.flatMap((page) => page.collections) ?? [];
  const create = can("memory.write") && (
    <Button look="primary" Icon={Plus} onClick={() => setNaming(true)}>
      New collection
    </Button>
  );
  return (
    <Page title="Knowledge" actions={create}>
      <Scroller label="List of collections">
        <Loaded query={query}>
          {() =>
            collections.length ? (
              <table className="table collections">
                <thead>
                  <tr>
                    <th>Collection</th>
                    <th>State</th>
                    <th className="number">Documents</th>
                    <th className="number wide-only">Passages</th>
                  </tr>
                </thead>
                <tbody>
                  {collections.map((each) => (
                    <Row key={`${each.name} ${each.installationWide}`} collection={each} />
                  ))}
                </tbody>
              </table>
            ) : (
              <Empty Icon={Library} title="No collections yet">
                A collection holds documents. An agent that lists it answers from them, with citations.
              </Empty>
            )
          }
        </Loaded>
        <MorePages query={query} />
      </Scroller>
      {isNaming && <NameDialog existing={collections} onClose={() => setNaming(false)} />}
    </Page>
  );
}

function Row({ collection }: { collection: Collection }) {
  const { name, installationWide, documents, passages, pendingDocuments, failedDocuments } = collection;
  return (
    <tr>
      <td>
        <Link href={collectionPath(name, { installationWide })} className="row-link truncate">
          {name}
        </Link>
        {installationWide && <small>Shared by every tenant</small>}
      </td>
      <td>
        <div className="row wrap">
          {pendingDocuments > 0 && <Badge tone="accent">{count(pendingDocuments)} indexing</Badge>}
          {failedDocuments > 0 && <Badge tone="danger">{count(failedDocuments)} failed</Badge>}
          {!pendingDocuments &&
            !failedDocuments &&
            (documents ? <Badge tone="success">Ready</Badge> : <Badge>Empty</Badge>)}
        </div>
      </td>
      <td className="number muted">{count(documents)}</td>
      <td className="number muted wide-only">{count(passages)}</td>
    </tr>
  );
}

/** A collection is made by its first upload, so this only leads to its page. */
function NameDialog({ existing, onClose }: { existing: Collection[]; onClose: () => void }) {
  const { can } = useAccount();
  const [, navigate] = useLocation();
  const [typed, setTyped] = useState("");
  const [installationWide, setInstallationWide] = useState(false);
  const name = typed.trim();
  const isTaken = existing.some((each) => each.name === name && (each.installationWide || !installationWide));
  return (
    <Dialog
      title="New collection"
      description="It is made when you upload its first document."
      confirm="Continue"
      action={{
        mutate: () => navigate(collectionPath(name, { installationWide })),
        isPending: false,
        error: null,
      }}
      isDisabled={isTaken || !NAME.test(name)}
      onClose={onClose}
    >
      <Field label="Name">
        <input value={typed} onChange={(event) => setTyped(event.target.value)} />
      </Field>
      {isTaken && <Notice tone="danger">There is already a collection of this name.</Notice>}
      {name && !NAME.test(name) && (
        <Notice tone="danger">
          A name has up to 64 ASCII letters, digits, dots, underscores and hyphens, and begins with a letter
          or a digit.
        </Notice>
      )}
      {can("operator") && (
        <Checkbox checked={installationWide} onChange={(event) => setInstallationWide(event.target.checked)}>
          Share it with every tenant
        </Checkbox>
      )}
    </Dialog>
  );
}
