// What saving a backup's form would lead to, shown before it is saved.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { type Result, useAction } from "../../api.ts";
import { Dialog, Form } from "../../components/forms.tsx";
import { Banner } from "../../components/states.tsx";
import { formatCount, plural } from "../../words.ts";

type Forecast = Result<"setup/forecast">;

/** How a guard that can be overridden ends its message. */
const FORCE_ADVICE = /\s*If [^.\n]*, pass --force( once)?\.$/;

export function isWorthAsking({ retention, source, problems }: Forecast): boolean {
  return Boolean(retention?.wouldForget || source || problems.length > 0);
}

export function ForecastDialog({ forecast: { retention, source, problems }, onSave, onClose }: {
  forecast: Forecast;
  /** With `force`, a run follows at once that overrides the guard. */
  onSave(force: boolean): Promise<void>;
  onClose(): void;
}): VNode {
  const isRisky = Boolean(retention?.wouldForget) || source?.isAccepted === false || problems.length > 0;
  const [force, setForce] = useState(false);
  return (
    <Dialog title="Before you save" onClose={onClose}>
      <Form
        action={useAction()}
        submit={isRisky ? "Save anyway" : "Save"}
        onSubmit={() => onSave(force)}
        cancel="Back"
        onCancel={onClose}
      >
        {retention && retention.wouldForget > 0 && (
          <Banner
            tone="warn"
            title={`These rules would forget ${formatCount(retention.wouldForget)} of ${
              plural(retention.snapshots, "snapshot")
            }`}
          >
            {"They go when the backup next makes a snapshot, and cannot be brought back. " +
              `The rules so far would forget ${retention.already ? formatCount(retention.already) : "none"}.`}
          </Banner>
        )}
        {source && (
          <Banner
            tone={source.isAccepted ? "good" : "warn"}
            title={source.isAccepted ? "It looks like the same folder" : "Its runs would be skipped"}
          >
            {source.message.replace(FORCE_ADVICE, "")}
          </Banner>
        )}
        {source && FORCE_ADVICE.test(source.message) && (
          <label class="row">
            <input type="checkbox" checked={force} onChange={() => setForce(!force)} />
            This is what I want. Back it up now, as the new state of this backup.
          </label>
        )}
        {problems.map((problem) => <Banner key={problem} tone="bad">{problem}</Banner>)}
      </Form>
    </Dialog>
  );
}
