/** Turning what was picked or dropped into named documents, and refusing early what cannot be read. */

export const SUFFIXES = ".md .markdown .mdx .txt .text .rst .html .htm .xhtml .pdf .docx .csv .tsv".split(
  " ",
);
export const FORMATS = "Markdown, text, HTML, PDF, DOCX and CSV";
const MAX_MEBIBYTES = 50;
const CHUNK_BYTES = 2 ** 20;

export interface Upload {
  name: string;
  file: File;
  /** Why it will not be sent; empty if it will. */
  refusal: string;
}

type Named = [name: string, file: File];

export function uploadsOf(files: Named[]): Upload[] {
  const seen = new Set<string>();
  return files.map(([name, file]) => {
    const refusal =
      refusalOf(name, file) || (seen.has(name) ? "Another of these files has the same name." : "");
    if (!refusal) seen.add(name);
    return { name, file, refusal };
  });
}

function refusalOf(name: string, { size }: File): string {
  if (!SUFFIXES.some((suffix) => name.toLowerCase().endsWith(suffix)))
    return `Only ${FORMATS} files are read.`;
  if (size > MAX_MEBIBYTES * 2 ** 20) return `It has over ${MAX_MEBIBYTES} MiB. Split it.`;
  return size ? "" : "It is empty.";
}

/** A file in a folder is named by its path, as `retinue knowledge add` names it. Call it within the drop event. */
export async function droppedFiles({ items }: DataTransfer): Promise<Named[]> {
  const found = [...items].map((item): Named[] | Promise<Named[]> => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    if (entry?.isDirectory) return filesUnder(entry);
    return file ? [[file.name, file]] : [];
  });
  return (await Promise.all(found)).flat();
}

async function filesUnder(entry: FileSystemEntry): Promise<Named[]> {
  if (entry.isFile) {
    const file = await new Promise<File>((resolve, reject) =>
      (entry as FileSystemFileEntry).file(resolve, reject),
    );
    return [[entry.fullPath.slice(1), file]];
  }
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const found: Named[] = [];
  // The browser gives a folder's entries in batches, and then an empty one.
  for (;;) {
    const batch = await new Promise<FileSystemEntry[]>((resolve, reject) =>
      reader.readEntries(resolve, reject),
    );
    if (!batch.length) return found.sort(([one], [other]) => one.localeCompare(other));
    for (const each of batch) if (!each.name.startsWith(".")) found.push(...(await filesUnder(each)));
  }
}

export async function* chunksOf(file: File): AsyncGenerator<{ chunk: Uint8Array }> {
  for (let start = 0; start < file.size; start += CHUNK_BYTES) {
    yield { chunk: new Uint8Array(await file.slice(start, start + CHUNK_BYTES).arrayBuffer()) };
  }
}

export function sizeOf(bytes: number): string {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}
