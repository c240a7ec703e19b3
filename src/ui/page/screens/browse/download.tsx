import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { type ApiError, type Input, post, useAction } from "../../api.ts";
import { Dialog, Form } from "../../components/forms.tsx";
import { Icon } from "../../components/icon.tsx";
import { Problem } from "../../components/states.tsx";

/** A button that saves a file, or a folder as tar. It asks first if the cloud charges more than a little. */
export function Download({ at, label }: { at: Input<"link">; label: string }): VNode {
  const [starting, agreeing] = [useAction(), useAction()];
  const [question, setQuestion] = useState<{ cost?: string; error?: ApiError }>();
  const close = (): void => setQuestion(undefined);
  const start = async (agreedCost?: string): Promise<void> => {
    const { url, cost } = await post("link", { ...at, agreedCost });
    setQuestion(url ? undefined : { cost });
    if (url) Object.assign(document.createElement("a"), { href: url, download: "" }).click();
  };
  return (
    <>
      <button
        type="button"
        aria-busy={starting.isBusy}
        onClick={() => starting.run(() => start().catch((error) => setQuestion({ error })))}
      >
        {starting.isBusy ? <span class="spinner" /> : <Icon name="download" />}
        {label}
      </button>
      {question && (
        <Dialog
          title={question.cost ? "This download costs money" : "This cannot be downloaded"}
          onClose={close}
        >
          <Problem error={question.error} />
          {question.cost && (
            <Form
              action={agreeing}
              submit={`Agree to ${question.cost}`}
              onSubmit={() => start(question.cost)}
              onCancel={close}
            >
              <p>Your cloud charges about {question.cost} for it.</p>
            </Form>
          )}
        </Dialog>
      )}
    </>
  );
}
