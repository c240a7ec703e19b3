import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Price } from "../../price.ts";
import { useAction } from "../api.ts";
import { capitalized, formatBytes } from "../words.ts";
import { Choices, Form } from "./forms.tsx";

interface Props {
  price: Price;
  onAgree(offer: Price["offers"][number]): Promise<unknown>;
  onCancel(): void;
}

/** Shows the price and the wait of each priority, and asks. */
export function PriceQuestion(
  { price: { offers, subject, archivedBytes, note }, onAgree, onCancel }: Props,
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
