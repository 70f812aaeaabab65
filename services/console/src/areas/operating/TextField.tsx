import type { ComponentProps, ReactNode } from "react";
import { Field } from "~/ui/controls";

interface Props extends Omit<ComponentProps<"input">, "onChange"> {
  label: string;
  hint?: ReactNode;
  onChange: (value: string) => void;
}

export function TextField({ label, hint, onChange, ...rest }: Props) {
  return (
    <Field label={label} hint={hint}>
      <input {...rest} onChange={(event) => onChange(event.target.value)} />
    </Field>
  );
}

/** Why something is changed, for the audit log. */
export function ReasonField(props: Pick<Props, "value" | "onChange">) {
  return <TextField label="Reason" placeholder="Optional, for the audit log" maxLength={1000} {...props} />;
}
