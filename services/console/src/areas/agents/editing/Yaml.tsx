/** YAML with numbered lines, to read or to edit. */

import { type KeyboardEvent, memo, type Ref } from "react";

const KEY = /^(\s*(?:- )*)([\w.-]+)(:(?: .*)?)$/;
const OPENS_BLOCK = /[:-] [|>][-+\d]*\s*$/;

type Kind = "text" | "comment" | "data";

export function Yaml({ text, wrongLines }: { text: string; wrongLines?: Set<number> }) {
  // Lines that are indented beyond this are a block of text, in which a colon means nothing.
  let blockIndent = Infinity;
  return (
    <div className="yaml">
      {text.split("\n").map((line, index) => {
        const indent = line.search(/\S/);
        const isText = indent < 0 || indent > blockIndent;
        if (!isText)
          blockIndent = OPENS_BLOCK.test(line) ? (KEY.exec(line)?.[1]?.length ?? indent) : Infinity;
        const kind = isText ? "text" : line[indent] === "#" ? "comment" : "data";
        return <Line key={index} text={line} kind={kind} isWrong={wrongLines?.has(index + 1)} />;
      })}
    </div>
  );
}

const Line = memo(({ text, kind, isWrong }: { text: string; kind: Kind; isWrong?: boolean }) => {
  const [, indent, key, rest = text] = (kind === "data" && KEY.exec(text)) || [];
  return (
    <div className={isWrong ? "wrong" : kind}>
      {indent}
      {key && <span>{key}</span>}
      {rest}
    </div>
  );
});

interface InputProps {
  text: string;
  wrongLines: Set<number>;
  onChange: (text: string) => void;
  ref: Ref<HTMLTextAreaElement>;
}

/** The browser's own text area, with clear text, over the coloured lines. */
export function YamlInput({ text, wrongLines, onChange, ref }: InputProps) {
  return (
    <div className="yaml-input">
      <div aria-hidden>
        <Yaml text={text} wrongLines={wrongLines} />
      </div>
      <textarea
        ref={ref}
        aria-label="Definition as YAML"
        aria-invalid={wrongLines.size > 0}
        spellCheck={false}
        autoCapitalize="off"
        autoCorrect="off"
        value={text}
        onChange={(event) => onChange(event.target.value)}
        onKeyDown={keepIndent}
      />
    </div>
  );
}

function keepIndent(event: KeyboardEvent<HTMLTextAreaElement>): void {
  if (event.key !== "Enter" || event.nativeEvent.isComposing) return;
  const { value, selectionStart } = event.currentTarget;
  const before = value.slice(0, selectionStart);
  const indent = /^ */.exec(before.slice(before.lastIndexOf("\n") + 1))?.[0];
  // Nothing else inserts text in a way that can be undone.
  if (indent && document.execCommand("insertText", false, `\n${indent}`)) event.preventDefault();
}

export function selectLine(input: HTMLTextAreaElement, line: number): void {
  const lines = input.value.split("\n");
  const start = lines.slice(0, line - 1).reduce((length, each) => length + each.length + 1, 0);
  input.focus({ preventScroll: true });
  input.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
  input.parentElement?.querySelector(`.yaml > :nth-child(${line})`)?.scrollIntoView({ block: "center" });
}
