import { type BackupExplanation, explainBackup, importBackups, probeConfig } from "../../api/config.ts";
import { EXIT, EXIT_CODES } from "../../api/outcome.ts";
import { plural, printable, wrap } from "../../base/text.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { loadConfig } from "../../settings/config/config.ts";
import { formatValue } from "../../settings/config/edit_toml.ts";
import type { ConfigFlags } from "../../settings/table.ts";
import { testWebhooks } from "../../unattended/notify/notifier.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runLocalJob } from "../job.ts";
import { canAsk, confirm } from "../terminal/prompts.ts";
import { initConfig } from "./config_init.ts";

const VALUE_COLUMNS = 52;

function check(session: Session, flags: ConfigFlags): number {
  const { output } = session;
  const config = loadConfig(session, flags);
  const findings = probeConfig(session, config);
  const { error: errors = [], note: notes = [] } = Object.groupBy(findings, ({ level }) => level);
  for (const { message } of notes) output.note(`note: ${message}`);
  for (const { message } of errors) output.error(message);
  const { backups, groups, path } = config;
  const verdict = errors.length > 0
    ? {
      status: "failed",
      error: { code: "bad-config", message: errors.map(({ message }) => message).join("\n") },
    }
    : { status: "ok" };
  output.summary({
    ...verdict,
    path,
    backups: [...backups.keys()],
    groups: [...groups.keys()],
    findings,
  }, [
    errors.length > 0
      ? `${path} has ${plural(errors.length, "error")}.`
      : `${path} is valid: ${plural(backups.size, "backup")}, ${plural(groups.size, "group")}.`,
  ]);
  return errors.length > 0 ? EXIT.usage : EXIT.ok;
}

function retentionText({ retention }: BackupExplanation): string {
  if (retention === "none") return "No retention: every snapshot is kept.";
  if (retention === "own") return "";
  const inherited = "Retention is inherited from [defaults].";
  if ("problem" in retention) {
    return `${inherited} What the next run would forget is not known. ${
      retention.problem.replaceAll("\n", " ")
    }`;
  }
  const count = `${retention.mayKeepMore ? "up to " : ""}${retention.wouldForget}`;
  return `${inherited} The next run would forget ${count} of ${
    plural(retention.snapshots, "snapshot")
  }, if it finds a change.`;
}

async function show(session: Session, flags: ConfigFlags, name: string): Promise<number> {
  const config = loadConfig(session, flags);
  const explained = await runLocalJob(
    session,
    (context, caller) => explainBackup(context, caller, { config, name }),
  );
  const { values, retention } = explained;
  const assignments = values.map(({ key, value }) => `${key} = ${formatValue(value)}`);
  const width = Math.min(VALUE_COLUMNS, Math.max(...assignments.map(({ length }) => length)));
  session.output.summary({
    status: "ok",
    path: config.path,
    name,
    values: Object.fromEntries(values.map(({ key, ...rest }) => [key, rest])),
    wouldForget: typeof retention === "object" && "wouldForget" in retention
      ? retention.wouldForget
      : undefined,
  }, [
    `# ${name} in ${config.path}`,
    ...values.map(({ from, line }, at) =>
      `${assignments[at].padEnd(width)}  # ${from}${line ? `, line ${line}` : ""}`
    ),
    "",
    ...wrap(`All other keys have their built-in defaults. ${retentionText(explained)}`.trim()),
  ]);
  return EXIT.ok;
}

async function testNotify(session: Session, flags: ConfigFlags, names: string[]): Promise<number> {
  const { output } = session;
  const config = loadConfig(session, flags);
  const webhooks = await runLocalJob(
    session,
    (context, caller) => testWebhooks(context, caller, { config, names }),
  );
  for (const { name, host, problem } of webhooks) {
    if (problem) {
      output.error(`Cannot send a test message for ${name} to the webhook at ${host}: ${problem}.`);
    }
  }
  const sent = webhooks.filter(({ problem }) => !problem);
  const verdict = sent.length === webhooks.length ? { status: "ok" } : {
    status: "failed",
    error: { code: "webhook-failed", message: "A webhook did not accept the test message." },
  };
  output.summary(
    { ...verdict, webhooks },
    sent.map(({ name, host }) => `Sent a test message for ${name} to ${host}.`),
  );
  return verdict.error ? EXIT.failed : EXIT.ok;
}

async function importAll(session: Session, flags: SettingsOf<"config import">): Promise<number> {
  const { output } = session;
  const { dryRun, yes } = flags;
  async function approve(text: string): Promise<boolean> {
    const asks = !dryRun && !yes && canAsk();
    for (const line of [...text.split(/\r?\n/), ""]) {
      if (!output.flags.json && !output.flags.quiet) output.line(line);
      else if (asks) output.prompt(`${printable(line)}\n`);
    }
    output.flush();
    return !asks || await confirm(session, "Add this to the config file?");
  }
  const { outcome, path, imported, present, addedText } = await runLocalJob(
    session,
    (context, caller) => importBackups(context, caller, { ...flags, approve }),
  );
  const added = `${plural(imported.length, "entry", "entries")} ${
    dryRun ? "would be added" : "added"
  } to ${path}.`;
  session.output.summary({
    status: imported.length > 0 ? "imported" : "unchanged",
    path,
    imported,
    present,
    dryRun,
    addedText,
  }, [
    ...present.map((name) => `"${name}" is there already.`),
    ...wrap(
      `${added} Snapshots do not record credentials, hooks or webhooks. Add those to the file yourself.`,
    ),
  ]);
  return EXIT_CODES[outcome];
}

export const define: Define = (command, session) => {
  command.description("Write, check and explain the config file, which names backups and their settings.");

  const init = command.command("init").description("answer a few questions to add backups");
  setAction<ConfigFlags>(addFlags(init, "config init"), session, [
    "firn config init",
  ], (flags) => initConfig(session, flags));

  const checkCommand = command.command("check").description(
    "look for mistakes in the file, and check the paths that it names",
  );
  setAction<ConfigFlags>(addFlags(checkCommand, "config check"), session, [
    "firn config check --config /etc/firn/config.toml",
  ], (flags) => check(session, flags));

  const showCommand = command.command("show").description(
    "print a backup's settings, and where each comes from",
  )
    .argument("<name>", "a backup");
  setAction<ConfigFlags>(addFlags(showCommand, "config show"), session, [
    "firn config show photos",
  ], (flags, [name]) => show(session, flags, name));

  const test = command.command("test-notify").description("send a test message to each webhook")
    .argument("[names...]", "only the webhooks of these backups or groups");
  setAction<ConfigFlags>(addFlags(test, "config test-notify"), session, [
    "firn config test-notify photos",
  ], (flags, names) => testNotify(session, flags, names));

  const imports = command.command("import").description(
    "bring back the paths, rules, retention and schedule of a repository's backups",
  );
  setAction<SettingsOf<"config import">>(addFlags(imports, "config import"), session, [
    "firn config import --repo azure://acme/backups --passphrase-file ~/.firn-pass",
  ], (flags) => importAll(session, flags));
};
