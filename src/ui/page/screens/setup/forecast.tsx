// What saving a backup's form would lead to, shown before it is saved.
import type { VNode } from "preact";
import { type Result, useAction } from "../../api.ts";
import { Dialog, Form } from "../../components/forms.tsx";
import { Banner } from "../../components/states.tsx";
import { formatCount, plural } from "../../words.ts";

type Forecast = Result<"setup/forecast">;

export function isWorthAsking({ retention, source, problems }: Forecast): boolean {
  return Boolean(retention?.wouldForget || source || problems.length > 0);
}

export function ForecastDialog({ name, forecast: { retention, source, problems }, onSave, onClose }: {
  name: string;
  forecast: Forecast;
  onSave(): Promise<void>;
  onClose(): void;
}): VNode {
  const isRisky = Boolean(retention?.wouldForget) || source?.isAccepted === false || problems.length > 0;
  const typedName = /^[\w.-]+$/.test(name) ? name : `'${name.replaceAll("'", `'\\''`)}'`;
  return (
    <Dialog title="Before you save" onClose={onClose}>
      <Form
        action={useAction()}
        submit={isRisky ? "Save anyway" : "Save"}
        onSubmit={onSave}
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
            {`The rules so far would forget ${
              retention.already ? formatCount(retention.already) : "none"
            }. ` +
              "They go when the backup next makes a snapshot, and cannot be brought back."}
          </Banner>
        )}
        {source && (
          <Banner
            tone={source.isAccepted ? "good" : "warn"}
            title={source.isAccepted ? "It looks like the same folder" : "Its runs would be skipped"}
          >
            {source.message.replace(
              /pass --force( once)?/,
              () => `run \`firn run ${typedName} --force\` once`,
            )}
          </Banner>
        )}
        {problems.map((problem) => <Banner key={problem} tone="bad">{problem}</Banner>)}
      </Form>
    </Dialog>
  );
}
