import { EXIT } from "../../../api/outcome.ts";
import { UsageError } from "../../../base/errors.ts";
import { type Backup, backupsNamed, loadConfig } from "../../../settings/config/config.ts";
import { environmentOf } from "../../../settings/config/env_file.ts";
import type { Webhook } from "../../../settings/config/webhook.ts";
import type { ConfigFlags } from "../../../settings/table.ts";
import { testMessage } from "../../../unattended/notify/message.ts";
import { deliver } from "../../../unattended/notify/notifier.ts";
import type { Session } from "../../session.ts";

/** Sends one message to each webhook of these backups, or of all, whichever events it listens for. */
export async function testWebhooks(session: Session, flags: ConfigFlags, names: string[]): Promise<number> {
  const { output, signal } = session;
  const config = loadConfig(session, flags);
  const owners = new Map<Webhook, Backup>();
  for (const backup of backupsNamed(config, names.length > 0 ? names : [...config.backups.keys()])) {
    for (const webhook of backup.settings.notify ?? []) owners.getOrInsert(webhook, backup);
  }
  if (owners.size === 0) {
    throw new UsageError(
      "no-webhook",
      `There is no webhook to test. Add one to ${config.path}: notify = [{ url = "https://example.com/hook" }]`,
    );
  }
  const webhooks: { name: string; host: string; problem: string | null }[] = [];
  for (const [webhook, { name, settings }] of owners) {
    signal.throwIfAborted();
    const { host } = webhook;
    const network = { env: environmentOf(settings, session.env), caFile: settings["ca-file"] };
    const problem = await deliver(webhook, testMessage(name), network) ?? null;
    if (problem) {
      output.error(`Cannot send a test message for ${name} to the webhook at ${host}: ${problem}.`);
    }
    webhooks.push({ name, host, problem });
  }
  const sent = webhooks.filter(({ problem }) => !problem);
  const verdict = sent.length === webhooks.length
    ? { status: "ok" }
    : { status: "failed", error: { code: "webhook-failed", message: "A webhook did not take its message." } };
  output.summary(
    { ...verdict, webhooks },
    sent.map(({ name, host }) => `Sent a test message for ${name} to ${host}.`),
  );
  return verdict.error ? EXIT.failed : EXIT.ok;
}
