// Tells webhooks how a run went. This file sends the messages, message.ts words them, and restore_notice.ts
// sends those of a restore.
import { setTimeout as sleep } from "node:timers/promises";
import type { Watcher } from "../../api/job.ts";
import type { Caller } from "../../api/open.ts";
import { messageOf, UsageError } from "../../base/errors.ts";
import { SECOND } from "../../base/time.ts";
import { type Backup, backupsNamed, type Config } from "../../settings/config/config.ts";
import { environmentOf } from "../../settings/config/env_file.ts";
import { type Message, requestFor, type Webhook } from "../../settings/config/webhook.ts";
import { Http, type HttpOptions } from "../../store/net/http.ts";
import { testMessage } from "./message.ts";

const ANSWER_MS = 5 * SECOND;
/** How long a message waits for the one before it, so that "success" does not overtake "start". */
const ORDER_MS = SECOND;

/** The runtime's own words may repeat the URL, so only a recognised cause is passed on. */
const CAUSES: [RegExp, string][] = [
  [/^the proxy .* answered 407/, "the proxy wants another user name or password"],
  [/^the proxy /, "the proxy did not connect to it"],
  [/ECONNREFUSED/, "connection refused"],
  [/ECONNRESET|EPIPE|hang up/, "connection reset"],
  [/ENOTFOUND|EAI_/, "its name was not found"],
  [/UNREACH/, "unreachable"],
  [/certificate/i, "its certificate is not trusted"],
];

/** Where the proxy and the certificate authorities come from. */
type WebhookRoute = Pick<HttpOptions, "env" | "caFile">;

/** Undefined if the message was taken, and else the reason. Of the answer, only the headers are read. */
export async function deliver(
  webhook: Webhook,
  message: Message,
  network: WebhookRoute,
): Promise<string | undefined> {
  const signal = AbortSignal.timeout(ANSWER_MS);
  try {
    const request = requestFor(webhook, message);
    const { status } = await new Http({ ...network, signal }).send({
      method: request.method,
      url: request.url,
      headers: Object.fromEntries(request.headers),
      body: request.body ? await request.text() : undefined,
      stallMs: 2 * ANSWER_MS,
    });
    return status < 300 ? undefined : `it answered with HTTP ${status}`;
  } catch (error) {
    if (signal.aborted) return `no answer in ${ANSWER_MS / SECOND} s`;
    if (!(error instanceof UsageError)) {
      return CAUSES.find(([pattern]) => pattern.test(messageOf(error)))?.[1] ?? "the request failed";
    }
    // A CA file that has gone fails the backup, and that is what this message must tell.
    if (network.caFile !== undefined) return await deliver(webhook, message, { env: network.env });
    return error.message.replace(/^Cannot/, "cannot").replace(/\.$/, "");
  }
}

/** Sends messages in the background, so that no backup waits for a webhook. */
export class Notifier {
  readonly #pending = new Set<Promise<void>>();
  readonly #latest = new WeakMap<Webhook, Promise<void>>();

  send(
    webhooks: readonly Webhook[],
    message: Message,
    warn: (text: string) => void,
    network: WebhookRoute,
  ): void {
    for (const webhook of webhooks) {
      if (!webhook.on.some((one) => one === message.event)) continue;
      if (!webhook.commands.some((one) => one === message.command)) continue;
      const sent = Promise.race([this.#latest.get(webhook), sleep(ORDER_MS, undefined, { ref: false })])
        .then(() => deliver(webhook, message, network))
        .then((reason) => {
          this.#pending.delete(sent);
          if (reason) warn(`Cannot send "${message.event}" to the webhook at ${webhook.host}: ${reason}.`);
        });
      this.#pending.add(sent);
      this.#latest.set(webhook, sent);
    }
  }

  /** Waits, a few seconds at most, for what is still on its way. */
  async settle(): Promise<void> {
    await Promise.all(this.#pending);
  }
}

/** Sends one message to each webhook of these backups, or of all, whichever events it listens for. */
export async function testWebhooks(
  { signal }: Watcher,
  { env }: Caller,
  { config, names }: { config: Config; names: readonly string[] },
): Promise<{ name: string; host: string; problem: string | null }[]> {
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
  const results = [];
  for (const [webhook, { name, settings }] of owners) {
    signal.throwIfAborted();
    const network = { env: environmentOf(settings, env), caFile: settings["ca-file"] };
    results.push({
      name,
      host: webhook.host,
      problem: await deliver(webhook, testMessage(name), network) ?? null,
    });
  }
  return results;
}
