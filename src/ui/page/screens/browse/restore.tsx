// The question of where to restore to. The price, if there is one, is asked on the Jobs screen.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { goTo } from "../../address.ts";
import { type Input, post, useAction } from "../../api.ts";
import { FolderField } from "../../components/folder_field.tsx";
import { Choices, Dialog, Form, type RadioChoice } from "../../components/forms.tsx";
import { Icon } from "../../components/icon.tsx";
import { useShared } from "../../shared.ts";
import { dateAndTime, formatCount } from "../../words.ts";
import type { BrowsePlace } from "./place.ts";

interface RestoreProps {
  place: BrowsePlace;
  paths: string[];
  onStarted?(): void;
}

const NAMED_PATHS = 3;

const CONFLICTS: RadioChoice<Input<"restore">["conflict"]>[] = [
  { value: "skip", title: "Leave it as it is" },
  { value: "keep-both", title: "Keep both", hint: "The restored file gets another name." },
  { value: "overwrite", title: "Replace it", hint: "What the file holds now is lost." },
];

function RestoreDialog(
  { place: { repository, backup, snapshot }, paths, onStarted, onClose }: RestoreProps & { onClose(): void },
): VNode {
  const [{ session: { host }, refresh }, action] = [useShared(), useAction()];
  const isFromHere = backup.host.toLowerCase() === host.toLowerCase();
  const [where, setWhere] = useState<"back" | "other">(snapshot.source && isFromHere ? "back" : "other");
  const [target, setTarget] = useState("");
  const [conflict, setConflict] = useState(CONFLICTS[0].value);
  const start = async (): Promise<void> => {
    await post("restore", {
      repository,
      snapshot: snapshot.id,
      paths,
      conflict,
      target: where === "back" ? undefined : target,
    });
    onStarted?.();
    refresh();
    goTo("jobs");
  };
  const more = paths.length > NAMED_PATHS ? ` and ${formatCount(paths.length - NAMED_PATHS)} more` : "";
  const example = paths[0] === "." ? undefined : `${target.trim().replace(/\/$/, "")}/${paths[0]}`;
  return (
    <Dialog title="Restore" onClose={onClose}>
      <Form action={action} submit="Restore" onSubmit={start} onCancel={onClose}>
        <p>
          <strong>{example ? paths.slice(0, NAMED_PATHS).join(", ") + more : `All of ${backup.name}`}</strong>
          <small>From the snapshot of {dateAndTime(snapshot.time)}</small>
        </p>
        {snapshot.source && (
          <Choices
            label="Where to"
            value={where}
            onChange={(value) => setWhere(value)}
            choices={[
              {
                value: "back",
                title: "Where it was",
                hint: isFromHere
                  ? snapshot.source
                  : `${snapshot.source} on ${host}. The snapshot was made on ${backup.host}.`,
              },
              { value: "other", title: "Another folder" },
            ]}
          />
        )}
        {where === "other" && (
          <FolderField
            label={`Folder on ${host}`}
            hint={`firn makes it if need be.${example && target ? ` You get ${example}` : ""}`}
            value={target}
            onChange={setTarget}
          />
        )}
        <Choices
          label="If a different file of that name is there"
          value={conflict}
          onChange={(value) => setConflict(value)}
          choices={CONFLICTS}
        />
      </Form>
    </Dialog>
  );
}

export function RestoreButton(
  { label, isPrimary, ...props }: RestoreProps & { label: string; isPrimary?: boolean },
): VNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <button type="button" class={isPrimary ? "primary" : undefined} onClick={() => setOpen(true)}>
        <Icon name="restore" />
        {label}
      </button>
      {isOpen && <RestoreDialog {...props} onClose={() => setOpen(false)} />}
    </>
  );
}
