import { Ellipsis, FileUp, Trash2, Upload as UploadIcon } from "lucide-react";
import { type DragEvent, type ReactNode, useRef, useState } from "react";
import { useLocation } from "wouter";
import { useAccount } from "~/api/account";
import { orNull, useAction, usePages } from "~/api/queries";
import { setParameters, useParameters } from "~/ui/address";
import { Badge, Button, Search } from "~/ui/controls";
import { Dialog } from "~/ui/Dialog";
import { Menu } from "~/ui/Menu";
import { Page, Scroller } from "~/ui/Page";
import { Empty, Loaded, MorePages } from "~/ui/states";
import { Documents } from "./Documents";
import { droppedFiles, FORMATS, SUFFIXES, type Upload, uploadsOf } from "./files";
import { Passages } from "./Passages";
import type { Target } from "./paths";
import { UploadDialog } from "./UploadDialog";

const ALL_COLLECTIONS = { title: "Knowledge", href: "/knowledge" };

export function CollectionPage({ name, onlyInstallations }: { name: string; onlyInstallations: boolean }) {
  const { can } = useAccount();
  const text = useParameters()("q");
  const picker = useRef<HTMLInputElement>(null);
  const [uploads, setUploads] = useState<Upload[]>([]);
  const [status, setStatus] = useState("");
  const [isRemoving, setRemoving] = useState(false);
  const query = usePages(
    ["knowledge", "documents", name, onlyInstallations],
    async (client, pageToken) => {
      const request = { collection: name, installationWide: onlyInstallations, pageToken };
      const page = await orNull(client.knowledge.listDocuments(request));
      return {
        documents: [],
        nextPageToken: "",
        installationWide: onlyInstallations,
        ...page,
        exists: Boolean(page),
      };
    },
    2,
  );
  const first = query.data?.pages[0];
  const documents = query.data?.pages.flatMap((page) => page.documents) ?? [];
  const target = { collection: name, installationWide: first?.installationWide ?? onlyInstallations };
  const mayChange = Boolean(first) && can("memory.write") && (!target.installationWide || can("operator"));

  const actions = mayChange && (
    <>
      <input
        ref={picker}
        type="file"
        hidden
        multiple
        accept={SUFFIXES.join()}
        onChange={({ target: input }) => {
          setUploads(uploadsOf([...(input.files ?? [])].map((file) => [file.name, file])));
          input.value = "";
        }}
      />
      <Button look="primary" Icon={UploadIcon} onClick={() => picker.current?.click()}>
        Upload
      </Button>
      <Menu
        items={
          first?.exists
            ? [{ label: "Remove the collection", Icon: Trash2, onSelect: () => setRemoving(true) }]
            : []
        }
      >
        <Button look="quiet" Icon={Ellipsis} aria-label="More actions" />
      </Menu>
    </>
  );
  function content() {
    if (!documents.length) {
      return (
        <Empty Icon={FileUp} title={first?.exists ? "No documents" : "This collection does not exist yet"}>
          {mayChange && `Drop files or folders here, or choose Upload. ${FORMATS} are read.`}
        </Empty>
      );
    }
    if (text.trim()) return <Passages target={target} text={text} />;
    return (
      <>
        <Documents target={target} documents={documents} mayChange={mayChange} />
        <MorePages query={query} />
      </>
    );
  }
  return (
    <Page
      title={name}
      trail={[ALL_COLLECTIONS]}
      badges={target.installationWide && <Badge tone="accent">Every tenant's</Badge>}
      actions={actions}
    >
      <div className="toolbar">
        <Search label="Try a search" value={text} onChange={(q) => setParameters({ q })} />
        <small role="status">{status}</small>
      </div>
      <DropZone isOn={mayChange} onDrop={setUploads} onFailure={setStatus}>
        <Scroller label={text.trim() ? "Search results" : "List of documents"}>
          <Loaded query={query}>{content}</Loaded>
        </Scroller>
      </DropZone>
      {uploads.length > 0 && (
        <UploadDialog
          target={target}
          uploads={uploads}
          existing={new Set(documents.map((each) => each.name))}
          onSent={(summary) => {
            setStatus(summary);
            setUploads([]);
            setParameters({ q: "" });
          }}
          onClose={() => setUploads([])}
        />
      )}
      {isRemoving && <RemoveDialog target={target} onClose={() => setRemoving(false)} />}
    </Page>
  );
}

interface DropZoneProps {
  isOn: boolean;
  onDrop: (uploads: Upload[]) => void;
  onFailure: (message: string) => void;
  children: ReactNode;
}

function DropZone({ isOn, onDrop, onFailure, children }: DropZoneProps) {
  const [isOver, setOver] = useState(false);
  function onDragOver(event: DragEvent) {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    setOver(true);
  }
  function take(event: DragEvent) {
    event.preventDefault();
    setOver(false);
    droppedFiles(event.dataTransfer).then(
      (files) => (files.length ? onDrop(uploadsOf(files)) : onFailure("What was dropped holds no files.")),
      (error: Error) => onFailure(`What was dropped cannot be read. ${error.message}`),
    );
  }
  const handlers = isOn && { onDragOver, onDragLeave: () => setOver(false), onDrop: take };
  return (
    <div className="drop-zone" data-over={isOver || undefined} {...handlers}>
      {children}
    </div>
  );
}

function RemoveDialog({ target, onClose }: { target: Target; onClose: () => void }) {
  const [, navigate] = useLocation();
  const remove = useAction(
    (client) => client.knowledge.removeCollection(target),
    () => navigate(ALL_COLLECTIONS.href, { replace: true }),
  );
  return (
    <Dialog
      title={`Remove ${target.collection}`}
      description={`All its documents are deleted${target.installationWide ? ", for every tenant" : ""}, and agents that list it no longer find them. This cannot be undone.`}
      confirm="Remove"
      isDangerous
      action={remove}
      onClose={onClose}
    />
  );
}
