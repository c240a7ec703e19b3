// The questions at which a job stops: its price, and who gets the files of a restore.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { OwnersChoice } from "../../jobs.ts";
import type { Price } from "../../price.ts";
import { useAction } from "../api.ts";
import { capitalized, formatBytes } from "../words.ts";
import { Choices, Form, type RadioChoice } from "./forms.tsx";

interface PriceProps {
  price: Price;
  onAgree(offer: Price["offers"][number]): Promise<unknown>;
  onCancel(): void;
}

/** Shows the price and the wait of each priority, and asks. */
export function PriceQuestion(
  { price: { offers, subject, archivedBytes, note }, onAgree, onCancel }: PriceProps,
): VNode {
  const [priority, setPriority] = useState(offers[0].priority);
  const chosen = offers.find((offer) => offer.priority === priority) ?? offers[0];
  const choices = offers.map(({ priority, total, wait }) => ({
    value: priority,
    title: `${wait ? capitalized(priority) : "Download"}: about ${total}`,
    hint: wait ? `Ready in about ${wait}` : "Starts at once",
  }));
  return (
    <Form
      action={useAction()}
      submit={`Agree to ${chosen.total}`}
      onSubmit={() => onAgree(chosen)}
      onCancel={onCancel}
    >
      <p>
        {archivedBytes > 0
          ? `${formatBytes(archivedBytes)}${
            subject === "metadata" ? " of metadata" : ""
          } must first come back from the Archive tier. That takes time and costs money.`
          : "Your cloud charges for this download."}
      </p>
      <Choices label="Price" choices={choices} value={chosen.priority} onChange={setPriority} />
      <small>
        firn asks again before it would spend more than{" "}
        {chosen.limit ?? chosen.total}. You can close this page meanwhile. {note}
      </small>
    </Form>
  );
}

interface OwnersProps {
  lines: string[];
  onChoose(owners: OwnersChoice): Promise<unknown>;
  onCancel(): void;
}

const OWNERS: RadioChoice<OwnersChoice>[] = [
  { value: "name", title: "The user and group of the same name here" },
  { value: "number", title: "The same numbers", hint: "As when you restore a whole system." },
  { value: "none", title: "The user that runs firn" },
];

/** Asks who gets the files, where an owner's name and number disagree with this machine. */
export function OwnersQuestion({ lines, onChoose, onCancel }: OwnersProps): VNode {
  const [owners, setOwners] = useState<OwnersChoice>("name");
  return (
    <Form action={useAction()} submit="Restore" onSubmit={() => onChoose(owners)} onCancel={onCancel}>
      <p>This machine numbers some owners differently than the snapshot does.</p>
      <ul class="messages">{lines.map((line) => <li key={line}>{line}</li>)}</ul>
      <Choices<OwnersChoice>
        label="Who gets the files?"
        choices={OWNERS}
        value={owners}
        onChange={setOwners}
      />
    </Form>
  );
}
