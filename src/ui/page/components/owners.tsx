import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { type Input, useAction } from "../api.ts";
import { type Choice, Choices, Form } from "./forms.tsx";

type Owners = Input<"jobs/owners">["owners"];

interface Props {
  lines: string[];
  onChoose(owners: Owners): Promise<unknown>;
  onCancel(): void;
}

const CHOICES: Choice<Owners>[] = [
  { value: "name", title: "The user and group of the same name here" },
  { value: "number", title: "The same numbers", hint: "As when you restore a whole system." },
  { value: "none", title: "The user that runs firn" },
];

/** Asks who gets the files, where an owner's name and number disagree with this machine. */
export function OwnersQuestion({ lines, onChoose, onCancel }: Props): VNode {
  const [owners, setOwners] = useState<Owners>("name");
  return (
    <Form action={useAction()} submit="Restore" onSubmit={() => onChoose(owners)} onCancel={onCancel}>
      <p>This machine numbers some owners differently than the snapshot does.</p>
      <ul class="messages">{lines.map((line) => <li key={line}>{line}</li>)}</ul>
      <Choices<Owners> label="Who gets the files?" choices={CHOICES} value={owners} onChange={setOwners} />
    </Form>
  );
}
