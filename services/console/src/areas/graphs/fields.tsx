/** The inspector's inputs. Each shows its own problems below it. */

import { type ComponentProps, createContext, useContext, useState } from "react";
import { Field } from "~/ui/controls";
import { sentence } from "~/ui/format";
import type { GraphProblem } from "./problems";

/** The problems of what is selected. */
export const FieldProblems = createContext<GraphProblem[]>([]);

export function Messages({ problems }: { problems: GraphProblem[] }) {
  return problems.map(({ message, tone }, index) => (
    <span key={index} className={`field-problem ${tone}`}>
      {sentence(message)}
    </span>
  ));
}

function useMessages(field: string | undefined) {
  const problems = useContext(FieldProblems).filter((each) => field && each.field === field);
  return problems.length ? <Messages problems={problems} /> : undefined;
}

interface TextProps
  extends Pick<ComponentProps<"input">, "list" | "placeholder" | "inputMode" | "maxLength"> {
  label: string;
  /** Its key in YAML. */
  field: string;
  value: string;
  onChange: (value: string) => void;
  /** For a value that is not typed just as it is stored. */
  form?: { read: (typed: string) => string; show: (value: string) => string };
  onFinish?: () => void;
  rows?: number;
}

export function TextField({ label, field, value, onChange, form, onFinish, rows, ...rest }: TextProps) {
  const messages = useMessages(field);
  const [typed, setTyped] = useState<string>();
  const props = {
    "aria-label": label,
    "aria-invalid": Boolean(messages),
    spellCheck: false,
    // What was typed stays as it is for as long as it means the stored value.
    value: !form ? value : typed !== undefined && form.read(typed) === value ? typed : form.show(value),
    onChange: ({ target }: { target: { value: string } }) => {
      setTyped(target.value);
      onChange(form ? form.read(target.value) : target.value);
    },
    ...rest,
  };
  return (
    <Field label={label} hint={messages}>
      {rows ? (
        <textarea {...props} rows={rows} />
      ) : (
        <input {...props} onBlur={onFinish} onKeyDown={(event) => event.key === "Enter" && onFinish?.()} />
      )}
    </Field>
  );
}

interface ChoiceProps<T> {
  label: string;
  field?: string;
  options: (readonly [T, string])[];
  /** Without one, it is a menu of actions. */
  value?: T;
  onChange: (value: T) => void;
}

export function Choice<T>({ label, field, options, value, onChange }: ChoiceProps<T>) {
  const chosen = options.findIndex(([each]) => each === value);
  return (
    <Field label={label} hint={useMessages(field)}>
      <select
        aria-label={label}
        value={chosen}
        onChange={({ target }) => {
          const option = options[Number(target.value)];
          if (option) onChange(option[0]);
        }}
      >
        {chosen < 0 && <option value={-1}>Choose…</option>}
        {options.map(([, text], index) => (
          <option key={index} value={index}>
            {text}
          </option>
        ))}
      </select>
    </Field>
  );
}
