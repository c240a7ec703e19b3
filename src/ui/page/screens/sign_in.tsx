import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { post, setToken, useAction } from "../api.ts";
import { Field, Form } from "../components/forms.tsx";

export function SignIn({ hasPassword, onDone }: { hasPassword: boolean; onDone(): void }): VNode {
  const [[password, setPassword], action] = [useState(""), useAction()];
  const signIn = async (): Promise<void> => {
    setToken((await post("sign-in", { password })).token);
    onDone();
  };
  return (
    <main class="alone">
      <div class="card stack">
        <h1 class="brand">
          <img src="icon.svg" alt="" />firn
        </h1>
        {hasPassword
          ? (
            <Form action={action} submit="Sign in" onSubmit={signIn}>
              <Field label="Password">
                <input
                  type="password"
                  autocomplete="current-password"
                  autofocus
                  required
                  value={password}
                  onInput={(event) => setPassword(event.currentTarget.value)}
                />
              </Field>
            </Form>
          )
          : (
            <>
              <h2>Open the address that firn printed</h2>
              <p class="muted">
                <code>firn ui</code>{" "}
                prints an address that ends in a token, which lets you in. The token changes each time firn
                starts.
              </p>
            </>
          )}
      </div>
    </main>
  );
}
