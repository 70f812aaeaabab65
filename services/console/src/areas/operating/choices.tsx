/** Selects, and the choice between one tenant and all. */

import type { ComponentProps } from "react";
import { useAccount } from "~/api/account";
import { setParameters, useParameters } from "~/ui/address";

interface SelectProps extends Omit<ComponentProps<"select">, "onChange"> {
  /** Each value with its title. */
  options: Record<string, string>;
  onChange: (value: string) => void;
}

export function Select({ options, onChange, ...rest }: SelectProps) {
  return (
    <select {...rest} onChange={(event) => onChange(event.target.value)}>
      {Object.entries(options).map(([value, title]) => (
        <option key={value} value={value}>
          {title}
        </option>
      ))}
    </select>
  );
}

/** A choice that is kept in the address. Unless that names an option, it is `usual`. */
export function useChoice<T extends string>(
  name: string,
  label: string,
  options: Record<T, string>,
  usual: NoInfer<T>,
) {
  const given = useParameters()(name);
  const value = Object.hasOwn(options, given) ? (given as T) : usual;
  const choose = (chosen: string) => setParameters({ [name]: chosen === usual ? "" : chosen });
  return [value, <Select key={name} aria-label={label} {...{ options, value }} onChange={choose} />] as const;
}

/** Whether to show all tenants, and the select for a token that may see either. */
export function useAllTenants(usual: "own" | "all") {
  const { can, tenant } = useAccount();
  const [chosen, select] = useChoice(
    "tenants",
    "Tenants",
    { own: `Only ${tenant}`, all: "All tenants" },
    usual,
  );
  if (can("operator") && can("sessions.read")) return [chosen === "all", select] as const;
  return [can("operator"), null] as const;
}
