// The dialogue of `firn config init`: where backups go, and then one folder after another.
import { existsSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { initRepository } from "../../api/init.ts";
import { type JobContext, withContext } from "../../api/job.ts";
import type { Connection } from "../../api/open.ts";
import { EXIT } from "../../api/outcome.ts";
import { readPassphraseFile } from "../../api/passphrase.ts";
import {
  connectionTo,
  inspectContainers,
  inspectLocation,
  keepPassphrase,
  type LocationState,
} from "../../api/setup.ts";
import { FirnError, messageOf, UsageError } from "../../base/errors.ts";
import { formatTable, printable, wrap } from "../../base/text.ts";
import type { Config } from "../../settings/config/config.ts";
import {
  type NewBackup,
  readConfigOrEmpty,
  replaceFile,
  withBackups,
  type Written,
} from "../../settings/config/edit.ts";
import { parseCron } from "../../settings/config/schedule.ts";
import { BadValue, choice, location, path, type PathBase, plainText } from "../../settings/config/values.ts";
import { canonicalLocation, configPath } from "../../settings/directories.ts";
import { parseCount } from "../../settings/parsers.ts";
import type { ConfigFlags } from "../../settings/table.ts";
import { parentOfContainers } from "../../store/open_store.ts";
import { type Tier, TIERS } from "../../store/tariff.ts";
import type { Session } from "../command.ts";
import { runLocalJob } from "../job.ts";
import { ask, askSecret, canAsk, choosePassphrase, confirm } from "../terminal/prompts.ts";

function say({ output }: Session, text: string): void {
  output.prompt(`${wrap(printable(text)).join("\n")}\n`);
}

/** Asks until `accept` takes the answer. An empty answer stands for `suggestion`. */
async function askUntilValid<Value>(
  session: Session,
  question: string,
  suggestion: string | undefined,
  accept: (answer: string) => Value | Promise<Value>,
): Promise<Value> {
  while (true) {
    const typed = await ask(session, printable(`${question}${suggestion ? ` [${suggestion}]` : ""}: `));
    // File managers put quotes around a path that is dragged into a terminal.
    const answer = typed.replace(/^(["'])(.+)\1$/, "$2") || suggestion;
    try {
      if (answer) return await accept(answer);
    } catch (error) {
      if (!(error instanceof FirnError)) throw error;
      say(session, error.message.replace(/^it /, "It "));
    }
  }
}

/** A path in an answer is relative to where the user stands, not to the config file. */
function here({ env }: Session): PathBase {
  return { directory: ".", env };
}

const CONTENT_WORDS = {
  repository: "holds a firn repository",
  nothing: "empty",
  other: "holds other data",
  unreadable: "cannot be read",
};

type FoundLocation = LocationState & { repo: string };

function runAt<Result>(
  session: Session,
  config: Config,
  repo: string | undefined,
  job: (context: JobContext, connection: Connection) => Promise<Result>,
): Promise<Result> {
  return runLocalJob(
    session,
    (watcher, caller) =>
      withContext(watcher, {}, (context) => job(context, connectionTo(caller, config, repo))),
  );
}

function sayTrouble(session: Session, what: string, error: unknown): void {
  session.signal.throwIfAborted();
  say(session, `${what} ${messageOf(error).replaceAll("\n", " ")}`);
}

async function askContainer(session: Session, config: Config, parent: string): Promise<string> {
  const isBucket = parent === "s3://";
  const containers = await runAt(
    session,
    config,
    undefined,
    (...job) => inspectContainers(...job, { parent }),
  ).catch((error) => {
    sayTrouble(session, `${isBucket ? "The buckets" : "Its containers"} cannot be listed.`, error);
    return [];
  });
  const names = containers.map(({ name }) => name);
  const rows = containers.map(({ name, holds }, index) => [`  ${index + 1}`, name, CONTENT_WORDS[holds]]);
  for (const line of formatTable(rows, "rll")) session.output.prompt(`${printable(line)}\n`);
  const question = (isBucket ? "Bucket" : "Container") +
    (names.length === 0 ? "" : `, by number or name${isBucket ? "" : " (a new name is fine)"}`);
  return await askUntilValid(session, question, isBucket ? undefined : "backups", (answer) => {
    const isNumber = /^\d+$/.test(answer) && !names.includes(answer);
    return location(parent + (isNumber && names[Number(answer) - 1] || answer), here(session));
  });
}

/** Runs never create a repository. A store that refuses must not cost the answers so far. */
async function create(session: Session, config: Config, repo: string, keys: Written): Promise<void> {
  const file = keys["passphrase-file"] as string | undefined;
  const request = { tier: keys.tier as Tier | undefined, passphrase: file !== undefined };
  try {
    const { creationNote } = await runAt(
      session,
      config,
      repo,
      (context, connection) =>
        initRepository(context, connection.withPassphrase(file && readPassphraseFile(file)), request),
    );
    if (creationNote) say(session, creationNote);
  } catch (error) {
    sayTrouble(session, "The repository cannot be created now.", error);
    say(session, "Run `firn init` before the first backup.");
  }
}

async function findLocation(session: Session, config: Config, answer: string): Promise<FoundLocation> {
  const parent = parentOfContainers(answer);
  const repo = parent ? await askContainer(session, config, parent) : location(answer, here(session));
  const state = await runAt(session, config, repo, inspectLocation);
  if (state.holds === "repository") say(session, "A repository is there already.");
  else if (state.holds === "unreadable") {
    sayTrouble(session, "It cannot be opened now.", state.error);
    say(session, "If it holds no repository yet, run `firn init` before the first backup.");
  } else if (state.wasKnown) {
    say(
      session,
      "It is empty, but this machine knew a repository there. Mount its disk, or run `firn init`.",
    );
  } else say(session, "It is empty, so a repository will be created there.");
  return { ...state, repo };
}

async function askPassphraseKeys(session: Session, config: Config, place: FoundLocation): Promise<Written> {
  const exists = place.holds === "repository";
  if (exists && !place.needsPassphrase) {
    say(session, "It has no passphrase.");
    return { "no-passphrase": true };
  }
  say(
    session,
    `Runs read the passphrase from a private file.${exists ? "" : ' Answer "none" to go without.'}`,
  );
  const suggestion = config.defaults.settings["passphrase-file"] ?? join(config.directory, "passphrase");
  return await askUntilValid<Written>(session, "Passphrase file", suggestion, async (answer) => {
    if (!exists && answer.toLowerCase() === "none") return { "no-passphrase": true };
    const file = path(answer, here(session));
    const typed = existsSync(file)
      ? readPassphraseFile(file)
      : await (exists ? askSecret(session, "Passphrase: ") : choosePassphrase(session));
    await runAt(session, config, place.repo, (...job) => keepPassphrase(...job, { ...place, typed, file }));
    return { "passphrase-file": file };
  });
}

async function askRepository(session: Session, config: Config): Promise<Written> {
  const { settings } = config.defaults;
  say(
    session,
    "Backups go to a folder, azure://ACCOUNT/CONTAINER, s3://BUCKET or sftp://HOST/PATH. Give only " +
      "azure://ACCOUNT to list its containers, or s3:// to list your buckets.",
  );
  const known = settings.repo && canonicalLocation(settings.repo, session.env);
  const place = await askUntilValid(
    session,
    "Repository",
    known,
    (answer) => answer === known ? undefined : findLocation(session, config, answer),
  );
  if (!place) return { repo: settings.repo };
  const keys: Written = { repo: place.repo, ...await askPassphraseKeys(session, config, place) };
  if (place.hasTiers && place.holds !== "repository") {
    say(
      session,
      "The Archive tier is the cheapest to keep, but a restore from it takes hours and costs money.",
    );
    const question = `Tier (${TIERS.join(", ")})`;
    keys.tier = await askUntilValid(
      session,
      question,
      "archive",
      (answer) => choice(TIERS)(answer, here(session)),
    );
  }
  if (place.holds === "nothing" && !place.wasKnown) await create(session, config, place.repo, keys);
  return keys;
}

const NO_TERMINAL =
  `This command asks questions, so it needs a terminal. Without one, write the file yourself:
  [backup.photos]
  path = "/srv/photos"
  repo = "azure://ACCOUNT/CONTAINER"
  passphrase-file = "/etc/firn/passphrase"`;

/** A time of day such as `3:00` or `11pm`, or a cron expression. Undefined for "never". */
function parseWhen(answer: string): string | undefined {
  if (/^(never|no|none)$/i.test(answer)) return undefined;
  const match = /^([01]?\d|2[0-3])(?:[:.]([0-5]\d))?\s*(?:([ap])m)?$/i.exec(answer);
  if (!match && /^\s*\d\S*$/.test(answer)) {
    throw new BadValue(`"${answer}" is not a time of day, such as 23:30.`);
  }
  if (!match) return parseCron(answer);
  const [, hour, minute = 0, half] = match;
  return `${Number(minute)} ${half ? Number(hour) % 12 + (/p/i.test(half) ? 12 : 0) : Number(hour)} * * *`;
}

async function askBackup(session: Session, config: Config): Promise<NewBackup> {
  session.output.prompt("\n");
  const folder = await askUntilValid(session, "Folder to back up", undefined, (answer) => {
    const folder = path(answer, here(session));
    try {
      if (statSync(folder).isDirectory()) return folder;
    } catch {
      // Reported below.
    }
    throw new BadValue(`There is no folder at ${folder}.`);
  });
  const suggestion = basename(folder).toLowerCase().replace(/[^\p{L}\d_]+/gu, "-").replace(/^-|-$/g, "");
  const name = await askUntilValid(session, "Its name", suggestion || "all", (answer) => {
    if (!config.backups.has(answer) && !config.groups.has(answer)) return plainText(answer);
    throw new BadValue(`The name "${answer}" is taken.`);
  });
  const { settings } = config.defaults;
  const cron = settings.schedule
    ? undefined
    : await askUntilValid(session, 'Time each day, a cron expression, or "never"', "03:00", parseWhen);
  // Where [defaults] has retention, "all" would not be true.
  const keep = Object.keys(settings).some((key) => key.startsWith("keep-")) ? undefined : await askUntilValid(
    session,
    "How many snapshots to keep",
    "all",
    (answer) => answer.toLowerCase() === "all" ? undefined : parseCount(answer, 1),
  );
  const retention = keep === undefined ? {} : { "keep-last": keep, "prune": true };
  return { name, keys: { path: folder, schedule: cron && { archive: cron }, ...retention } };
}

export async function initConfig(session: Session, flags: ConfigFlags): Promise<number> {
  const { env, output } = session;
  if (!canAsk()) throw new UsageError("no-terminal", NO_TERMINAL);
  let config = readConfigOrEmpty(configPath(flags.config, env), env);
  say(session, `This ${config.text ? "adds to" : "writes"} ${config.path}.`);
  output.prompt("\n");
  const repository = await askRepository(session, config);
  const added: string[] = [];
  do {
    const backup = await askBackup(session, config);
    config = withBackups(config, repository, [backup], env);
    replaceFile(config.path, config.text);
    added.push(backup.name);
  } while (await confirm(session, "Saved. Add another folder?"));
  const where = flags.config === undefined ? "" : ` --config ${flags.config}`;
  const names = added.map((name) => /^[\p{L}\w-]+$/u.test(name) ? name : JSON.stringify(name)).join(" ");
  const isScheduled = added.some((name) => config.backups.get(name)?.settings.schedule);
  output.summary({ status: "written", path: config.path, added }, [
    "",
    "Next:",
    ...formatTable([
      [`  firn run ${names}${where}`, "back up now"],
      ...isScheduled ? [[`  firn schedule run${where}`, "leave running, to back up at the set times"]] : [],
    ], "ll"),
  ]);
  return EXIT.ok;
}
