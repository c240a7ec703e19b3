// The parts of a form, and the dialog that holds one.
import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import type { ActionState } from "../api.ts";
import { Icon } from "./icon.tsx";
import { Problem } from "./states.tsx";

/** A label around one control. */
export function Field(
  { label, hint, children }: { label: string; hint?: ComponentChildren; children: ComponentChildren },
): VNode {
  return (
    <div class="field">
      <label>
        <span>{label}</span>
        {children}
      </label>
      {hint && <small>{hint}</small>}
    </div>
  );
}

export interface RadioChoice<Value> {
  value: Value;
  title: ComponentChildren;
  hint?: ComponentChildren;
}

/** Radio buttons, each with room for a hint. */
export function Choices<Value extends string>(
  { label, choices, value, onChange }: {
    label: string;
    choices: RadioChoice<Value>[];
    value: Value;
    onChange(value: Value): void;
  },
): VNode {
  const name = useId();
  return (
    <fieldset class="choices">
      <legend>{label}</legend>
      {choices.map((choice) => (
        <label key={choice.value}>
          <input
            type="radio"
            name={name}
            checked={choice.value === value}
            onChange={() => onChange(choice.value)}
          />
          <span>{choice.title}{choice.hint && <small>{choice.hint}</small>}</span>
        </label>
      ))}
    </fieldset>
  );
}

interface FormProps {
  action: ActionState;
  /** The text of the button that sends it. */
  submit: string;
  onSubmit(): Promise<unknown>;
  onCancel?(): void;
  cancel?: string;
  children?: ComponentChildren;
}

/** Sends on Enter, shows that it is busy, and shows the error if that fails. */
export function Form({ action, submit, onSubmit, onCancel, cancel = "Cancel", children }: FormProps): VNode {
  const send = (event: Event): void => {
    event.preventDefault();
    action.run(onSubmit);
  };
  return (
    <form class="stack" onSubmit={send}>
      {children}
      <Problem error={action.error} />
      <div class="row end">
        {onCancel && <button type="button" onClick={onCancel}>{cancel}</button>}
        <button type="submit" class="primary" aria-busy={action.isBusy}>
          {action.isBusy && <span class="spinner" />}
          {submit}
        </button>
      </div>
    </form>
  );
}

/** It is open for as long as it is rendered. Escape closes it, and the focus goes back to where it was. */
export function Dialog(
  { title, isWide, onClose, children }: {
    title: string;
    isWide?: boolean;
    onClose(): void;
    children: ComponentChildren;
  },
): VNode {
  const [ref, id] = [useRef<HTMLDialogElement>(null), useId()];
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    ref.current!.showModal();
    return () => void setTimeout(() => opener?.focus({ preventScroll: true }));
  }, []);
  // The browser tells of a close only later, and a click that came meanwhile would be undone.
  const onCancel = (event: Event): void => {
    if (!event.cancelable) return;
    event.preventDefault();
    onClose();
  };
  return (
    <dialog
      ref={ref}
      class={isWide ? "wide" : undefined}
      aria-labelledby={id}
      onCancel={onCancel}
      onClose={onClose}
    >
      <header class="row">
        <h2 id={id} class="grow">{title}</h2>
        <button type="button" class="quiet" aria-label="Close" onClick={onClose}>
          <Icon name="close" />
        </button>
      </header>
      {children}
    </dialog>
  );
}
