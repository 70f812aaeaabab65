import { type ReactNode, useState } from "react";
import { Link } from "wouter";
import { Button } from "~/ui/controls";
import { Scroller } from "~/ui/Page";

const PAGE_SIZE = 100;

interface Entry {
  href: string;
  title: string;
  details: ReactNode;
  isCurrent: boolean;
}

export function CaseList<T>({ cases, entryOf }: { cases: T[]; entryOf: (each: T) => Entry }) {
  const [shown, setShown] = useState(PAGE_SIZE);
  return (
    <Scroller label="List of cases">
      <ul className="list">
        {cases
          .slice(0, shown)
          .map(entryOf)
          .map(({ href, title, details, isCurrent }) => (
            <li key={href}>
              <Link href={href} aria-current={isCurrent ? "true" : undefined}>
                <p className="truncate">{title}</p>
                <div className="row">{details}</div>
              </Link>
            </li>
          ))}
      </ul>
      {shown < cases.length && (
        <div className="padded">
          <Button onClick={() => setShown(shown + PAGE_SIZE)}>Show more</Button>
        </div>
      )}
    </Scroller>
  );
}
