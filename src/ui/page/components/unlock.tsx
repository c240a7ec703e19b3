import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { post, useAction } from "../api.ts";
import { useShared } from "../shared.ts";
import { Field, Form } from "./forms.tsx";

/** Asks for the passphrase of a repository that firn was given none for. */
export function Unlock({ repository }: { repository: string }): VNode {
  const [[passphrase, setPassphrase], { refresh }] = [useState(""), useShared()];
  return (
    <div class="unlock">
      <Form
        action={useAction()}
        submit="Unlock"
        onSubmit={() => post("unlock", { repository, passphrase }).then(refresh)}
      >
        <Field label="Passphrase of the repository" hint="firn keeps it in memory until it stops.">
          <input
            type="password"
            autocomplete="off"
            required
            value={passphrase}
            onInput={(event) => setPassphrase(event.currentTarget.value)}
          />
        </Field>
      </Form>
    </div>
  );
}
