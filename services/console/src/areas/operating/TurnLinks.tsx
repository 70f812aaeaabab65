import { SquareArrowOutUpRight } from "lucide-react";
import { Link } from "wouter";
import { useAccount } from "~/api/account";
import { installation } from "~/api/installation";
import { sessionPath, turnPath } from "~/conversation/sessions";
import { ExternalLink } from "~/ui/content";

/** An operator sees that another tenant has a turn, but not what is said in it. */
export function useMayRead(tenant: string): boolean {
  const account = useAccount();
  return tenant === account.tenant && account.can("sessions.read");
}

export function TurnLinks({ tenant, session, turn }: { tenant: string; session: string; turn: number }) {
  const { workflowsUrl } = installation;
  return (
    <>
      {useMayRead(tenant) && (
        <>
          <Link className="button" href={turnPath(session, turn)}>
            Inspect turn
          </Link>
          <Link className="button" href={sessionPath(session)}>
            Conversation
          </Link>
        </>
      )}
      {workflowsUrl && (
        <ExternalLink className="button" href={workflowsUrl + encodeURIComponent(`turn/${session}/${turn}`)}>
          Temporal history <SquareArrowOutUpRight />
        </ExternalLink>
      )}
    </>
  );
}
