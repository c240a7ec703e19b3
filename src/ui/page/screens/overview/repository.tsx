// One repository's card, with its check and its prune.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { RepositoryCard } from "../../../routes/overview.ts";
import { goTo } from "../../address.ts";
import { post, useAction } from "../../api.ts";
import { ArchivedMetadata, isMetadataArchived } from "../../components/archived_metadata.tsx";
import { Choices, Dialog, Form } from "../../components/forms.tsx";
import { Icon } from "../../components/icon.tsx";
import { Badge, Banner } from "../../components/states.tsx";
import { Unlock } from "../../components/unlock.tsx";
import { useShared } from "../../shared.ts";
import { capitalized, dateAndTime, formatBytes, fromNow, plural } from "../../words.ts";

export function isLocked({ error }: RepositoryCard): boolean {
  return error?.code === "no-passphrase";
}

function UpkeepDialog(
  { command, repository, onClose }: { command: "check" | "prune"; repository: string; onClose(): void },
): VNode {
  const [[depth, setDepth], { refresh }, action] = [
    useState<"quick" | "all">("quick"),
    useShared(),
    useAction(),
  ];
  const start = async (): Promise<void> => {
    await (command === "check"
      ? post("check", { repository, readsData: depth === "all" })
      : post("prune", { repository }));
    refresh();
    goTo("jobs");
  };
  return (
    <Dialog title={`${capitalized(command)} the repository`} onClose={onClose}>
      <Form action={action} submit={capitalized(command)} onSubmit={start} onCancel={onClose}>
        <p class="muted">{repository}</p>
        {command === "check"
          ? (
            <Choices
              label="How thoroughly"
              value={depth}
              onChange={(value) => setDepth(value)}
              choices={[
                {
                  value: "quick",
                  title: "Quick",
                  hint: "Makes sure that everything the snapshots need is there.",
                },
                {
                  value: "all",
                  title: "Read all data",
                  hint:
                    "Also finds damage inside files. It downloads everything, and asks first if that costs money.",
                },
              ]}
            />
          )
          : (
            <p>
              A prune frees space. It deletes only data that no snapshot needs any more, and it removes no
              snapshot.
            </p>
          )}
      </Form>
    </Dialog>
  );
}

function Tiers({ cost: { tiers, note } }: { cost: NonNullable<RepositoryCard["cost"]> }): VNode {
  const most = Math.max(1, ...tiers.map(({ bytes }) => bytes));
  return (
    <>
      <table class="tiers" aria-label="Cost by tier">
        <tbody>
          {tiers.map(({ tier, bytes, monthly }) => (
            <tr key={tier}>
              <th scope="row">{capitalized(tier)}</th>
              <td>
                <progress aria-hidden="true" value={bytes / most} />
              </td>
              <td>{formatBytes(bytes)}</td>
              <td>{monthly}</td>
            </tr>
          ))}
        </tbody>
      </table>
      <small>{note}</small>
    </>
  );
}

export function Repository({ repository }: { repository: RepositoryCard }): VNode {
  const { location, error, storedBytes = 0, lastCheck, damagedSnapshots, cost } = repository;
  const [command, setCommand] = useState<"check" | "prune">();
  return (
    <article class="card stack" aria-label={location}>
      <header class="row top">
        <Icon name={isLocked(repository) ? "lock" : "store"} />
        <h3 class="grow">{location || "No repository is given"}</h3>
        {(lastCheck?.damaged || damagedSnapshots > 0) && <Badge tone="bad">Damaged</Badge>}
      </header>
      {isLocked(repository)
        ? <Unlock repository={location} />
        : isMetadataArchived(error)
        ? <ArchivedMetadata repository={location} />
        : error
        ? <Banner tone="bad">{error.message}</Banner>
        : (
          <>
            {damagedSnapshots > 0 && (
              <Banner tone="bad">
                {`It has ${plural(damagedSnapshots, "damaged or missing snapshot")}. A check tells more.`}
              </Banner>
            )}
            <dl class="facts">
              <div>
                <dt>Stored</dt>
                <dd>{formatBytes(storedBytes)}</dd>
              </div>
              {cost && (
                <div>
                  <dt>A month</dt>
                  <dd>{cost.monthly}</dd>
                </div>
              )}
              <div>
                <dt>Last check</dt>
                <dd title={lastCheck && dateAndTime(lastCheck.time)}>
                  {lastCheck ? fromNow(lastCheck.time) : "never"}
                </dd>
              </div>
            </dl>
            {cost && <Tiers cost={cost} />}
            <footer class="row">
              <button type="button" onClick={() => setCommand("check")}>Check…</button>
              <button type="button" onClick={() => setCommand("prune")}>Prune…</button>
            </footer>
          </>
        )}
      {command && (
        <UpkeepDialog
          command={command}
          repository={location}
          onClose={() => setCommand(undefined)}
        />
      )}
    </article>
  );
}
