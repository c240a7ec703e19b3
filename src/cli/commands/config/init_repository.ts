// The questions of `config init` about where backups go.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { readPassphraseFile } from "../../../api/passphrase.ts";
import { messageOf, UsageError } from "../../../base/errors.ts";
import { mapEach } from "../../../base/stages.ts";
import { formatTable, printable } from "../../../base/text.ts";
import { SECOND } from "../../../base/time.ts";
import { readKeys } from "../../../repository/keys.ts";
import { acceptedRepositories } from "../../../repository/known_locations.ts";
import {
  type Access,
  createRepository,
  findRepository,
  openRepository,
  type StoredConfig,
} from "../../../repository/open.ts";
import type { Written } from "../../../settings/config/add_backups.ts";
import type { Config } from "../../../settings/config/config.ts";
import { replaceFile } from "../../../settings/config/replace_file.ts";
import { choice, location, path } from "../../../settings/config/values.ts";
import { cacheDirectory, stateDirectory } from "../../../settings/directories.ts";
import { listContainers, openStore } from "../../../store/open_store.ts";
import { type Store, type Tier, TIERS } from "../../../store/store.ts";
import type { StoreOptions } from "../../../store/store_options.ts";
import { storeOptions } from "../../access/access.ts";
import { creationNote, DEFAULT_SETTINGS } from "../../access/create_repository.ts";
import { askNewPassphrase, askPassphrase } from "../../access/passphrase.ts";
import type { Session } from "../../session.ts";
import { askUntilValid, here, say } from "./questions.ts";

const RETRY_MS = 5 * SECOND;
const MAX_CONTAINERS = 100;

/** `stored` is absent where the location is empty, and also where it could not be reached. */
interface Place {
  repo: string;
  store: Store;
  stored?: StoredConfig;
  /** It is empty, and this machine has never known a repository there. */
  isNew?: boolean;
}

async function describeContainer(repo: string, options: StoreOptions): Promise<string> {
  try {
    return await findRepository(await openStore(repo, options)) ? "holds a firn repository" : "empty";
  } catch (error) {
    options.signal.throwIfAborted();
    return (error as { code?: string }).code === "not-a-repository" ? "holds other data" : "cannot be read";
  }
}

async function askContainer(session: Session, account: string, options: StoreOptions): Promise<string> {
  const at = (container: string): string => `azure://${account}/${container}`;
  const names = (await listContainers(account, options).catch((error) => {
    session.signal.throwIfAborted();
    say(session, `Its containers cannot be listed. ${messageOf(error).replaceAll("\n", " ")}`);
    return [];
  })).slice(0, MAX_CONTAINERS);
  const states = await Array.fromAsync(mapEach(names, 8, (name) => describeContainer(at(name), options)));
  const rows = names.map((name, index) => [`  ${index + 1}`, name, states[index]]);
  for (const line of formatTable(rows, "rll")) session.output.prompt(`${printable(line)}\n`);
  const question = names.length > 0 ? "Container, by number or name (a new name is fine)" : "Container";
  return await askUntilValid(session, question, "backups", (answer) => {
    const isNumber = /^\d+$/.test(answer) && !names.includes(answer);
    return location(at(isNumber && names[Number(answer) - 1] || answer), here(session));
  });
}

function accessTo({ env }: Session, store: Store, passphrase?: string): Access {
  const askPassphrase = (): Promise<string> => Promise.resolve(passphrase ?? "");
  return {
    store,
    passphrase,
    askPassphrase,
    cacheDirectory: cacheDirectory(env),
    stateDirectory: stateDirectory(env),
  };
}

/** Runs never create a repository. A store that refuses must not cost the answers so far. */
async function create(session: Session, { store }: Place, keys: Written): Promise<void> {
  const file = keys["passphrase-file"] as string | undefined;
  const access = accessTo(session, store, file && readPassphraseFile(file));
  try {
    const dataTier = keys.tier as Tier | undefined ?? DEFAULT_SETTINGS.dataTier;
    const { repository, created } = await createRepository(access, { ...DEFAULT_SETTINGS, dataTier });
    repository.close();
    if (created) say(session, creationNote(repository, file !== undefined));
  } catch (error) {
    session.signal.throwIfAborted();
    say(session, `The repository cannot be created now. ${messageOf(error).replaceAll("\n", " ")}`);
    say(session, "Run `firn init` before the first backup.");
  }
}

async function findPlace(session: Session, answer: string): Promise<Place> {
  const options = storeOptions(session, { retryFor: RETRY_MS });
  const account = /^azure:\/\/([^/?]+)\/?$/i.exec(answer)?.[1];
  const repo = account ? await askContainer(session, account, options) : location(answer, here(session));
  const store = await openStore(repo, options);
  try {
    const stored = await findRepository(store);
    const isNew = !stored && acceptedRepositories(accessTo(session, store)).size === 0;
    if (stored) say(session, "A repository is there already.");
    else if (isNew) say(session, "It is empty, so a repository will be created there.");
    else {say(
        session,
        "It is empty, but this machine knew a repository there. Mount its disk, or run `firn init`.",
      );}
    return { repo, store, stored, isNew };
  } catch (error) {
    if (session.signal.aborted || (error as { code?: string }).code === "not-a-repository") throw error;
    say(session, `It cannot be opened now. ${messageOf(error).replaceAll("\n", " ")}`);
    say(session, "If it holds no repository yet, run `firn init` before the first backup.");
    return { repo, store };
  }
}

async function keepPassphrase(session: Session, { store, stored }: Place, file: string): Promise<void> {
  const isSaved = existsSync(file);
  const passphrase = isSaved
    ? readPassphraseFile(file)
    : stored
    ? await askPassphrase(session, store.location)
    : await askNewPassphrase(session, "");
  if (stored) {
    const access = { ...accessTo(session, store, passphrase), acceptsAny: true };
    const repository = await openRepository(access, stored).catch((error) => {
      if (error.code !== "wrong-passphrase") throw error;
      throw new UsageError(
        error.code,
        `${isSaved ? "The passphrase in that file" : "That"} does not open it.`,
      );
    });
    repository.close();
  }
  if (!isSaved) replaceFile(file, `${passphrase}\n`);
}

async function askPassphraseKeys(session: Session, config: Config, place: Place): Promise<Written> {
  const keys = place.stored && await readKeys(place.store, place.stored.config.id);
  if (keys?.some(({ file }) => file && !file.kdf)) {
    say(session, "It has no passphrase.");
    return { "no-passphrase": true };
  }
  say(session, `Runs read the passphrase from a private file.${keys ? "" : ' Answer "none" to go without.'}`);
  const suggestion = config.defaults.settings["passphrase-file"] ?? join(config.directory, "passphrase");
  return await askUntilValid<Written>(session, "Passphrase file", suggestion, async (answer) => {
    if (!keys && answer.toLowerCase() === "none") return { "no-passphrase": true };
    const file = path(answer, here(session));
    await keepPassphrase(session, place, file);
    return { "passphrase-file": file };
  });
}

export async function askRepository(session: Session, config: Config): Promise<Written> {
  const { settings } = config.defaults;
  say(
    session,
    "Backups go to a folder, or to azure://ACCOUNT/CONTAINER. Give only azure://ACCOUNT to list its containers.",
  );
  const known = settings.repo && (await openStore(settings.repo, storeOptions(session, {}))).location;
  const place = await askUntilValid(
    session,
    "Repository",
    known,
    (answer) => answer === known ? undefined : findPlace(session, answer),
  );
  if (!place) return { repo: settings.repo };
  const keys: Written = { repo: place.repo, ...await askPassphraseKeys(session, config, place) };
  if (place.store.hasTiers && !place.stored) {
    say(session, "The archive tier costs least to keep, but a restore from it takes hours and has a price.");
    const question = `Tier (${TIERS.join(", ")})`;
    keys.tier = await askUntilValid(
      session,
      question,
      "archive",
      (answer) => choice(TIERS)(answer, here(session)),
    );
  }
  if (place.isNew) await create(session, place, keys);
  return keys;
}
