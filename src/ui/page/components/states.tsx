// What a screen shows when it is loading, empty or in trouble.
import type { ComponentChildren, VNode } from "preact";
import type { ApiError, Loading } from "../api.ts";
import { Icon, type IconName } from "./icon.tsx";

export type Tone = "good" | "warn" | "bad" | "info";

/** Shows one of firn's messages, with what stands between backticks as code. */
export function Message({ text }: { text: string }): VNode {
  return <>{text.split(/`(firn[^`]*)`/).map((part, at) => at % 2 ? <code key={at}>{part}</code> : part)}</>;
}

export function Banner(
  { tone, title, children, action }: {
    tone: Tone;
    title?: string;
    children?: ComponentChildren;
    action?: ComponentChildren;
  },
): VNode {
  return (
    <div class={`banner ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <Icon name={tone} />
      <div class="grow">
        {title && <strong>{title}</strong>}
        {typeof children === "string"
          ? (
            <p class="message">
              <Message text={children} />
            </p>
          )
          : children}
      </div>
      {action}
    </div>
  );
}

/** Shows nothing without an error. */
export function Problem({ error, retry }: { error?: ApiError; retry?(): void }): VNode | null {
  if (!error) return null;
  return (
    <Banner tone="bad" action={retry && <button type="button" onClick={retry}>Try again</button>}>
      {error.message}
    </Banner>
  );
}

export function Badge({ tone, children }: { tone?: Tone; children: ComponentChildren }): VNode {
  return <span class={`badge ${tone ?? ""}`}>{children}</span>;
}

/** It fades in late, so that a quick answer does not flicker. */
function Spinner({ label = "Loading…" }: { label?: string }): VNode {
  return (
    <p class="loading" role="status">
      <span class="spinner" />
      {label}
    </p>
  );
}

export function Empty(
  { icon, title, children }: { icon: IconName; title: string; children?: ComponentChildren },
): VNode {
  return (
    <div class="empty">
      <Icon name={icon} />
      <h2>{title}</h2>
      {children}
    </div>
  );
}

/** Shows a spinner, then the data or why there is none. */
export function Loaded<Data>(
  { from, label, children }: { from: Loading<Data>; label?: string; children(data: Data): ComponentChildren },
): VNode {
  const { data, error, reload } = from;
  if (data === undefined) return error ? <Problem error={error} retry={reload} /> : <Spinner label={label} />;
  // The shell already tells that firn does not answer.
  return <>{error?.code !== "no-answer" && <Problem error={error} retry={reload} />}{children(data)}</>;
}
